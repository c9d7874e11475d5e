"""Runs the fenced blocks of the README and the manual, on lavapipe, or says why not.

A page's blocks of one language run in order, and each goes on from those before it. Where a
line ends in the comment `prints TEXT`, the output must have that text. C++ is only compiled.
"""

import os
import pathlib
import re
import shutil
import subprocess
import sys
import typing

import pytest
from terminal import PATIENCE, Terminal

ROOT = pathlib.Path(__file__).parents[2]
FENCE = re.compile(r"^ *```(\w*)[^\n]*\n(.*?)^ *```$", re.DOTALL | re.MULTILINE)

# For each reason, the blocks that do not run here: a page, and text that only that block has.
LEFT_OUT = {
    "is not code": [
        ("README", '"deviceTime"'),
        ("architecture", "│ scheduler │"),
        ("other-languages", "the sum is"),
    ],
    "starts a build": [
        ("README", "./dev test"),
        ("README", "./dev build\n"),
        ("performance", "./dev build"),
    ],
    "needs a GPU": [
        ("README", "__global__"),
        ("README", "~/venv"),
        ("performance", "bench/python/overhead.py"),
        ("performance", "bench/python/pytorch.py"),
        ("performance", "bench/python/triton_kernels.py"),
        ("testing", "torch_samples.py"),
        ("testing", "Gpu/Conformance"),
        ("testing", "FARSHORE_TEST_DEVICES"),
    ],
    "client/python/tests/test_triton.py runs it on a GPU": [
        ("kernels", "source = "),
        ("kernels", "verbose = "),
        ("kernels", "blocking=True"),
        ("kernels", "scale.info"),
        ("kernels", "torch.empty_like"),
        ("kernels", "@triton.jit"),
    ],
    "needs a fuzzer's crash": [("testing", "crash-*")],
    "needs Kubernetes, or PostgreSQL and S3": [
        ("cluster", "--catalog"),
        ("operations", "bundle --full"),
        ("operations", "Dockerfile.torch"),
        ("operations", "rollout status"),
        ("operations", "example-job.yaml"),
        ("operations", "port-forward"),
        ("operations", "kubectl drain"),
    ],
    "needs a registry": [
        ("models", "micromamba"),
        ("pytorch", "client/python[torch]"),
        ("pytorch", "python3 -m venv"),
        ("tfjs", "npm install"),
        ("tinygrad", "pip install"),
    ],
    "tests/cluster/command_line_test.cc runs it": [("README", "call OpenSession")],
    "tests/clients/test_proxies.py runs it": [("networks", "grpc_pass")],
    "tests/deploy runs it": [
        ("monitoring", "scrape_configs"),
        ("one-box", "farshore credentials"),
        ("one-box", "farshore devices"),
        ("one-box", "import farshore"),
        ("one-box", "farshore-worker.service"),
    ],
    "tests/go runs the same": [("other-languages", "examples/go generate")],
    "tests/install runs it, or the same": [
        ("install", "find_package"),
        ("install", "FetchContent"),
        ("install", "cmake --build"),
        ("install", "pip install"),
        ("python", "pip install"),
    ],
    "client/typescript/test/package.test.ts runs the same": [("typescript", "npm install")],
}

# What docs/cpp.md says that the samples take from examples/cpp/scale.cc.
CPP_PRELUDE = """
#include <iostream>
#include "absl/status/status_macros.h"
#include "client/cpp/client.h"
#include "protocol/errors.h"
using namespace farshore::client;
namespace v1 = farshore::v1;
Source KernelFor(const v1::Device&);
extern const std::string address;
extern const Client client;
extern Session gpu;
extern const Program scale;
extern const Buffer x;
struct AnyResult { AnyResult(auto&&) {} };
"""


class Block(typing.NamedTuple):
    path: pathlib.Path
    line: int
    language: str
    text: str


def blocks_of(path):
    page = path.read_text()
    fences = list(FENCE.finditer(page))
    assert 2 * len(fences) == len(re.findall("```+|~~~+", page)), f"{path} has an odd fence"
    return [Block(path, page.count("\n", 0, f.start(2)) + 1, f[1], f[2]) for f in fences]


def named(page, text):
    return [block for block in BLOCKS if block.path.stem == page and text in block.text]


BLOCKS = [
    b for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] for b in blocks_of(path)
]
NAMES = [name for names in LEFT_OUT.values() for name in names]
TO_RUN = [block for block in BLOCKS if not any(block in named(*name) for name in NAMES)]


def for_each_page(language):
    pages = {}
    for block in TO_RUN:
        if block.language == language:
            pages.setdefault(block.path.stem, []).append(block.text)
    assert pages, f"found no block of {language}"
    return pytest.mark.parametrize("blocks", pages.values(), ids=pages.keys())


def check_printed(code, output):
    for text in re.findall(r"(?:#|//) prints (.*)", code):
        assert text in output


@pytest.fixture
def terminal(tmp_path, monkeypatch, blocks):
    """In a folder that has the parts of a clone that the samples name."""
    if "torch" in "".join(blocks):
        monkeypatch.setenv("FARSHORE_TORCH", sys.prefix)  # As `./dev exec` does.
    for part in ("examples", "tests/models"):
        shutil.copytree(ROOT / part, tmp_path / part)
    with Terminal(tmp_path) as opened:
        yield opened


def test_every_block_is_run_or_left_out():
    assert [name for name in NAMES if len(named(*name)) != 1] == []
    assert [b for b in TO_RUN if b.language not in ("sh", "python", "js", "yaml", "cpp")] == []


@for_each_page("sh")
def test_commands(terminal, blocks):
    text = "".join(blocks)
    # That example is for tinygrad 0.10, which has an environment of its own.
    text = re.sub(r"python(?= \S*_over_cloud\.py)", '"$FARSHORE_CLOUD_PYTHON"', text)
    check_printed(text, terminal.type(text))


@for_each_page("python")
def test_python(terminal, blocks):
    code = "".join(blocks)
    (terminal.folder / "page.py").write_text(code)
    check_printed(code, terminal.type("python page.py"))


@for_each_page("js")
def test_javascript(terminal, blocks):
    package, modules = ROOT / "client/typescript", terminal.folder / "node_modules"
    modules.mkdir()
    (modules / "farshore").symlink_to(package)
    (modules / "@tensorflow").symlink_to(package / "node_modules/@tensorflow")
    # The checkout has the parts of TensorFlow.js, and not the package that joins them.
    code = "".join(blocks).replace('"@tensorflow/tfjs"', '"@tensorflow/tfjs-core"')
    (terminal.folder / "page.mjs").write_text(code)
    check_printed(code, terminal.type("NO_COLOR=1 node page.mjs"))


@for_each_page("yaml")
def test_job_files(terminal, blocks):
    for job in blocks:
        (terminal.folder / "examples/scale/page.yaml").write_text(job)
        terminal.type("cd examples/scale; farshore run page.yaml")


def test_cpp_compiles():
    functions = [
        f'AnyResult Sample{number}() {{\n#line {block.line} "{block.path}"\n{block.text}return 0;}}'
        for number, block in enumerate(TO_RUN)
        if block.language == "cpp"
    ]
    assert functions
    build = os.environ.get("FARSHORE_BUILD", ROOT / "build")
    includes = [ROOT, f"{build}/generated", f"{os.environ['FARSHORE_TOOLCHAIN']}/include"]
    compiler = ["x86_64-conda-linux-gnu-g++", "-std=c++20", "-fsyntax-only", "-xc++", "-"]
    subprocess.run(
        [*compiler, *(f"-I{folder}" for folder in includes)],
        input="\n".join([CPP_PRELUDE, *functions]),
        text=True,
        check=True,
        timeout=PATIENCE,
    )
