"""Reads a program from its file, with the headers beside it."""

import functools
import os
import pathlib
import re
from collections.abc import Container, Iterable

Source = str | bytes | os.PathLike[str]

# By a file's ending.
LANGUAGES = {
    ".cu": "cuda",
    ".cuh": "cuda",
    ".ptx": "ptx",
    ".cubin": "cubin",
    ".wgsl": "wgsl",
    ".glsl": "glsl",
    ".comp": "glsl",
    ".spv": "spirv",
}
_INCLUDE = re.compile(
    rb'^(?P<start>(?:\xef\xbb\xbf)?[ \t]*#[ \t]*include[ \t]*")(?P<name>[^"\r\n]+)"', re.MULTILINE
)


def path_of(source: Source) -> pathlib.Path | None:
    """A string is a path if it has one of the endings, and nothing that code would have."""
    if isinstance(source, os.PathLike):
        return pathlib.Path(source)
    if isinstance(source, str) and source.lower().endswith(tuple(LANGUAGES)) and "{" not in source:
        return pathlib.Path(source)
    return None


def with_includes(
    path: pathlib.Path, options: Iterable[str], given: Container[str]
) -> tuple[bytes, dict[str, bytes]]:
    """Returns the text of `path`, and those of the files that it includes, directly or not.

    A compiler tells headers apart by name alone, so each #include is rewritten to its file's path
    from `path`'s folder. A name that is `given`, or that is not found, is left as it is.
    """
    folders = [path.parent, *(pathlib.Path(each[2:]) for each in options if each.startswith("-I"))]
    files: dict[str, pathlib.Path] = {}
    unread: list[str] = []

    def renamed(includer: pathlib.Path, include: re.Match[bytes]) -> bytes:
        written = os.fsdecode(include["name"])
        places = (folder / written for folder in (includer.parent, *folders))
        if written in given or not (file := next(filter(pathlib.Path.is_file, places), None)):
            return include[0]
        name = os.path.relpath(file.resolve(), path.parent.resolve())
        if name not in files:
            files[name] = file
            unread.append(name)
        return include["start"] + os.fsencode(name) + b'"'

    def text_of(file: pathlib.Path) -> bytes:
        return _INCLUDE.sub(functools.partial(renamed, file), file.read_bytes())

    source, headers = text_of(path), {}
    while unread:
        name = unread.pop()
        headers[name] = text_of(files[name])
    return source, headers


def naming(source: Source, log: str) -> str:
    """Puts a file's own name into its compiler's log."""
    path = path_of(source)
    return re.sub(r"\bprogram\.(cu|comp|glsl|wgsl)\b", lambda _: str(path), log) if path else log
