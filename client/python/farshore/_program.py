"""Turns a caller's source into the operation that compiles it."""

import os
import pathlib
import re
from collections.abc import Callable, Iterable, Mapping

import numpy as np

from farshore import _blobs, _errors, _rpc, _source_files
from farshore.v1 import device_pb2, ops_pb2

Source = _source_files.Source
# By name, or by a constant's id.
Defines = Mapping[str, object] | Mapping[int, object] | Mapping[str | int, object]

# Once a program's sources total this much, the rest travel as blobs.
_MAX_INLINE_BYTES = 2 * _rpc.MIB
_LANGUAGES = ["cuda", "ptx", "cubin", "wgsl", "glsl", "spirv"]
_APIS = {
    None: device_pb2.API_UNSPECIFIED,
    "cuda": device_pb2.API_CUDA,
    "vulkan": device_pb2.API_VULKAN,
}
_SPIRV_MAGIC = b"\x03\x02\x23\x07"


def _language(name: str | None, code: bytes, api: int) -> str:
    if name is not None:
        if name.lower() not in _LANGUAGES:
            raise _errors.ArgumentError(f"{name!r} is none of the languages {_LANGUAGES}")
        return name.upper()
    if code.startswith(b"\x7fELF"):
        return "CUBIN"
    if code[:4] in (_SPIRV_MAGIC, _SPIRV_MAGIC[::-1]):
        return "SPIRV"
    if re.search(rb"@\s*compute\b", code):
        return "WGSL"
    if re.search(rb"#[ \t]*version\s+\d", code):
        return "GLSL"
    if re.search(rb"^[ \t]*\.version\s+\d", code, re.MULTILINE):
        return "PTX"
    cuda = api == device_pb2.API_CUDA or b"__global__" in code
    return "CUDA" if cuda else "WGSL"


def api_named(name: str | None) -> device_pb2.Api:
    if name not in _APIS:
        raise _errors.ArgumentError(f"api is {name!r}, not 'cuda' or 'vulkan'")
    return _APIS[name]


def inline_or_uploaded(
    scheduler: _rpc.Scheduler, uploaded: list[_blobs.Blob]
) -> Callable[[bytes], ops_pb2.Content]:
    """Returns a function that wraps one program's sources. It adds large ones to `uploaded`."""
    room = _MAX_INLINE_BYTES

    def content(data: bytes) -> ops_pb2.Content:
        nonlocal room
        if len(data) > room:
            uploaded.append(_blobs.upload(scheduler, memoryview(data), None))
            return uploaded[-1].content()
        room -= len(data)
        return ops_pb2.Content(data=data)

    return content


def describe(
    content: Callable[[bytes], ops_pb2.Content],
    api: int,
    source: Source,
    *,
    language: str | None,
    options: Iterable[str],
    defines: Defines,
    headers: Mapping[str, Source],
) -> ops_pb2.ProgramAlloc:
    """Leaves the number and the entry point to the caller."""
    if path := _source_files.path_of(source):
        source, language = path, language or _source_files.LANGUAGES.get(path.suffix.lower())
    code = _encoded(source)
    language = _language(language, code, api)
    options = [options] if isinstance(options, str) else list(options)
    if path and language in ("CUDA", "GLSL"):
        code, included = _source_files.with_includes(path, options, given=headers)
        headers = {**included, **headers}
    return ops_pb2.ProgramAlloc(
        language=f"LANGUAGE_{language}",
        content=content(code),
        options=options,
        defines={str(name): _define(name, value) for name, value in defines.items()},
        headers={name: content(_encoded(text)) for name, text in headers.items()},
    )


def _define(name: str | int, value: object) -> str:
    # To a preprocessor, "True" and "None" are unknown names, which `#if` takes for 0.
    if value is None:
        raise _errors.ArgumentError(f"the define {name} is None; give it a value, or leave it out")
    return str(int(value) if isinstance(value, bool | np.bool_) else value)


def _encoded(text: Source) -> bytes:
    if isinstance(text, os.PathLike):
        return pathlib.Path(text).read_bytes()
    return text.encode() if isinstance(text, str) else text
