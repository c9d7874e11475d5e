"""Prints a tensor from one read. PyTorch would read each element twice."""

from typing import Any

import torch
from torch import Tensor

from farshore.torch import _extension

_printer: Any = torch._tensor_str


def _edges(tensor: Tensor) -> Tensor:
    """Keeps what a summary shows, and one more element in place of those that it leaves out."""
    edge = _printer.PRINT_OPTS.edgeitems
    for dim, size in enumerate(tensor.shape):
        if size > 2 * edge + 1:
            parts = tensor.narrow(dim, 0, edge + 1), tensor.narrow(dim, size - edge, edge)
            tensor = torch.cat(parts, dim)
    return tensor


def apply() -> None:
    original = _printer._tensor_str

    def tensor_str(tensor: Tensor, indent: int) -> Any:
        if tensor.device.type != _extension.NAME:
            return original(tensor, indent)
        if tensor.numel() <= _printer.PRINT_OPTS.threshold:
            return original(tensor.cpu(), indent)
        edges = _edges(tensor).cpu()
        with _printer.printoptions(threshold=0):
            return original(edges, indent)

    _printer._tensor_str = tensor_str
