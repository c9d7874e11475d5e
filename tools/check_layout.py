"""Checks the C++ tree's layout, which docs/architecture.md describes.

Usage: check_layout.py [ROOT]
"""

import collections
import pathlib
import re
import sys
from collections.abc import Iterator

# A folder includes only from lower rows. Generated headers are below all of them.
ROWS = [
    {"common"},
    {"protocol"},
    {"rpc", "storage"},
    {"client", "scheduler", "worker"},
    {"services"},
    {"bench"},
    {"cli"},
]
ROW_OF = {folder: row for row, folders in enumerate(ROWS) for folder in folders}
MAY_USE_GRPC = {"rpc", "client", "services", "bench", "cli"}

INCLUDE = re.compile(r'^\s*#\s*include\s*["<]([^">]+)[">]', re.MULTILINE)
GRPC_HEADER = re.compile(r"^(grpc|grpcpp|rpc)/|\.grpc\.pb\.h$")
NAMESPACE = re.compile(r"^namespace ([\w:]+) \{", re.MULTILINE)
# clang-format starts a definition in the first column, and a call further in.
METHOD = re.compile(
    r"^(?=\w)(?:[^=\n]*?[ *&])??([A-Z]\w*)::(?:\w+::)*(?:~?\w+|operator.*?)\(", re.MULTILINE
)


def wrong_includes(folder: str, text: str) -> Iterator[str]:
    for header in INCLUDE.findall(text):
        target = header.split("/")[0]
        if target in {"..", "tests"}:
            yield f"{header} is no path from the root of the product"
        elif target != folder and ROW_OF.get(target, -1) >= ROW_OF[folder]:
            yield f"{folder}/ may include only from lower rows, and not {header}"
        elif GRPC_HEADER.search(header) and folder not in MAY_USE_GRPC:
            yield f"{folder}/ may not use gRPC, and so not {header}"


def problems(root: pathlib.Path) -> Iterator[str]:
    files_of_class = collections.defaultdict(set)
    for folder in ROW_OF:
        for path in sorted((root / folder).rglob("*")):
            if path.suffix not in {".cc", ".h"} or "node_modules" in path.parts:
                continue
            name, text = path.relative_to(root), path.read_text()
            yield from (f"{name}: {problem}" for problem in wrong_includes(folder, text))
            if path.suffix == ".cc":
                namespace = "::".join(dict.fromkeys(NAMESPACE.findall(text)))
                for class_name in METHOD.findall(text):
                    files_of_class[f"{namespace}::{class_name}"].add(str(name))
    for class_name, files in files_of_class.items():
        if len(files) > 1:
            yield f"{class_name} has methods in {', '.join(sorted(files))}: split the class"


if __name__ == "__main__":
    sys.exit("\n".join(problems(pathlib.Path(*sys.argv[1:]))) or None)
