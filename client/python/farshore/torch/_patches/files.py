"""Pickling and the legacy file format, whose C++ reads a storage through its data pointer."""

from typing import Any

import torch

from farshore.torch import _extension


def apply() -> None:
    storage: Any = torch.UntypedStorage
    write, read = storage._write_file, storage._set_from_file

    def write_file(self: Any, *rest: Any) -> Any:
        return write(self.cpu() if self.device.type == _extension.NAME else self, *rest)

    def set_from_file(self: Any, *rest: Any) -> Any:
        if self.device.type != _extension.NAME:
            return read(self, *rest)
        return self.copy_(read(storage(self.nbytes()), *rest))

    storage._write_file, storage._set_from_file = write_file, set_from_file
