"""Compiles C++ against the installed PyTorch, and caches the library.

A worker uses this file too, in a Python that has no Farshore. So it needs only the standard
library, and does not import torch, which takes seconds.
"""

import dataclasses
import fcntl
import hashlib
import importlib.util
import os
import pathlib
import runpy
import shlex
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Sequence

_OLDEST = (2, 11)


class BuildError(RuntimeError):
    """There is no PyTorch that Farshore supports, no compiler, or the compiler failed."""


@dataclasses.dataclass(frozen=True)
class Torch:
    folder: pathlib.Path
    version: str
    cuda: bool

    @property
    def libraries(self) -> pathlib.Path:
        """conda keeps them, and the headers, in its prefix, and only links to them from here."""
        return next(self.folder.glob("lib/libc10.*")).resolve().parent

    def compiler_flags(self) -> list[str]:
        folders = [self.folder / "include", self.libraries.parent / "include"]
        return ["-std=c++20", *(f"-isystem{folder}" for folder in dict.fromkeys(folders))]


@dataclasses.dataclass(frozen=True)
class Recipe:
    # For messages, and for the library's name.
    title: str
    # What the sources' includes are relative to.
    root: pathlib.Path
    sources: Sequence[pathlib.Path]
    flags: Sequence[str] = ()
    # Besides c10 and torch_cpu.
    libraries: Sequence[str] = ()


def find_torch() -> Torch:
    spec = importlib.util.find_spec("torch")
    if not spec or not spec.origin:
        raise BuildError(f"{sys.executable} has no PyTorch")
    folder = pathlib.Path(spec.origin).parent
    facts = runpy.run_path(str(folder / "version.py"))
    version = facts["__version__"]
    if tuple(int(part) for part in version.split(".")[:2]) < _OLDEST:
        raise BuildError(f"Farshore needs PyTorch 2.11 or later, and this is {version}")
    return Torch(folder, version, facts["cuda"] is not None)


def build(torch: Torch, recipe: Recipe) -> pathlib.Path:
    """Returns the library. CXX names the compiler, and CXXFLAGS adds to its flags."""
    digest = hashlib.sha256(f"{torch} {sysconfig.get_platform()} {recipe.flags}".encode())
    digest.update(os.environ.get("CXXFLAGS", "").encode())
    for folder in sorted({source.parent for source in recipe.sources}):
        for path in sorted([*folder.glob("*.cc"), *folder.glob("*.h")]):
            digest.update(path.read_bytes())
    library = _cache() / f"{recipe.title.replace(' ', '-')}-{digest.hexdigest()[:16]}.so"
    if library.exists():
        return library
    try:
        library.parent.mkdir(parents=True, exist_ok=True)
        with library.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not library.exists():
                _compile(torch, recipe, library)
    except OSError as error:
        raise BuildError(f"cannot build the {recipe.title}: {error}; set FARSHORE_CACHE") from None
    return library


def _cache() -> pathlib.Path:
    caches = os.environ.get("XDG_CACHE_HOME") or pathlib.Path.home() / ".cache"
    return pathlib.Path(os.environ.get("FARSHORE_CACHE") or f"{caches}/farshore", "torch")


def _compile(torch: Torch, recipe: Recipe, library: pathlib.Path) -> None:
    compiler = shlex.split(os.environ.get("CXX") or "c++")
    if not shutil.which(compiler[0]):
        raise BuildError(
            f"the {recipe.title} needs a C++20 compiler, and there is no {compiler[0]!r}; install"
            " g++, or on macOS run `xcode-select --install`, or set CXX"
        )
    print(
        f"farshore: building the {recipe.title} for PyTorch {torch.version}, once;"
        " this takes about a minute",
        file=sys.stderr,
        flush=True,
    )
    partial, lib = library.with_suffix(".part"), torch.libraries
    command = [
        *compiler,
        *("-O2", "-DNDEBUG", "-shared", "-fPIC", "-fvisibility=hidden", "-w", f"-I{recipe.root}"),
        *torch.compiler_flags(),
        *recipe.flags,
        *shlex.split(os.environ.get("CXXFLAGS", "")),
        *("-xc++", "-", "-o", str(partial), f"-L{lib}", f"-Wl,-rpath,{lib}"),
        *(f"-l{name}" for name in (*recipe.libraries, "torch_cpu", "c10")),
    ]
    # PyTorch's headers take most of the time, so all sources are one translation unit.
    unit = "".join(f'#include "{source}"\n' for source in sorted(recipe.sources))
    run = subprocess.run(command, input=unit, capture_output=True, text=True, check=False)
    if run.returncode != 0:
        raise BuildError(f"{compiler[0]} could not build the {recipe.title}:\n{run.stderr[:8000]}")
    partial.replace(library)
