"""Builds the module for this Python's PyTorch, unless it is cached. A worker runs this.

Prints a TorchEnvironment of executor.proto as JSON, or else the problem, and exits with 1.
"""

import json
import os
import pathlib
import sys

import _compiler

HERE = pathlib.Path(__file__).resolve().parent


def cuda_headers(torch: _compiler.Torch) -> list[pathlib.Path]:
    """The first folder that has all of the CUDA runtime's headers. NVIDIA's wheels lack some."""
    packages = torch.folder.parent
    folders = [
        packages / "triton/backends/nvidia/include",
        *sorted(packages.glob("nvidia/*/include")),
        *sorted(pathlib.Path(sys.prefix).glob("targets/*/include")),
        pathlib.Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "include"),
    ]
    for folder in folders:
        if all((folder / name).exists() for name in ("cuda_runtime.h", "crt/host_defines.h")):
            return [folder]
    raise _compiler.BuildError("there are no CUDA headers; install triton, or set CUDA_HOME")


def recipe(torch: _compiler.Torch) -> _compiler.Recipe:
    sources = [path for path in HERE.glob("*.cc") if torch.cuda or "cuda" not in path.name]
    flags = [f'-DFARSHORE_TORCH_VERSION="{torch.version}"']
    libraries = []
    if torch.cuda:
        flags += ["-DFARSHORE_TORCH_CUDA", *(f"-isystem{path}" for path in cuda_headers(torch))]
        libraries = ["c10_cuda", "torch_cuda"]
    return _compiler.Recipe("worker module", HERE.parents[2], sources, flags, libraries)


def main() -> int:
    try:
        torch = _compiler.find_torch()
        module = _compiler.build(torch, recipe(torch))
    except _compiler.BuildError as error:
        print(error, end="")
        return 1
    nvidia = sorted(torch.folder.parent.glob("nvidia/*/lib"))
    answer = {
        "version": torch.version,
        "cuda": torch.cuda,
        "module": str(module),
        "folders": sorted(str(path.resolve()) for path in {module, torch.libraries, *nvidia}),
        "libraryPath": [str(path) for path in nvidia],
    }
    json.dump(answer, sys.stdout)
    return 0


if __name__ == "__main__":
    sys.exit(main())
