"""Gives FARSHORE to the Python processes that a script starts, and imports nothing yet."""

import contextlib
import importlib
import os
import sys
import types


class _Device(types.ModuleType):
    def __dir__(self) -> list[str]:
        return ["FarshoreDevice"]

    def __getattr__(self, name: str) -> object:
        if name not in dir(self):
            raise AttributeError(name)
        return getattr(importlib.import_module("farshore.tinygrad"), name)


sys.modules["tinygrad.runtime.ops_farshore"] = _Device("tinygrad.runtime.ops_farshore")

# This file shadows any other sitecustomize module, so import that one too.
sys.path.remove(os.path.dirname(__file__))
_this = sys.modules.pop(__name__)
with contextlib.suppress(ModuleNotFoundError):
    importlib.import_module(__name__)
sys.modules.setdefault(__name__, _this)
