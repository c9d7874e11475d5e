"""nn.DataParallel, whose copies between devices are in CUDA's part of PyTorch's C++."""

import sys
from collections.abc import Sequence
from typing import Any

import torch
import torch.cuda.nccl
from torch import Tensor

from farshore.torch import _extension


def _on(tensor: Tensor, index: int) -> Tensor:
    return tensor.to(torch.device(_extension.NAME, index) if index >= 0 else "cpu")


def _scatter(
    tensor: Tensor, devices: Sequence[int], sizes: Sequence[int] | None, dim: int, _: Any
) -> list[Tensor]:
    chunks = tensor.split_with_sizes(sizes, dim) if sizes else tensor.chunk(len(devices), dim)
    return list(map(_on, chunks, devices))


def _gather(tensors: Sequence[Tensor], dim: int, destination: int) -> Tensor:
    return torch.cat([_on(each, destination) for each in tensors], dim)


def _broadcast(tensors: Sequence[Tensor], devices: Sequence[int], _: int) -> list[list[Tensor]]:
    return [[_on(each, index) for each in tensors] for index in devices]


def redirect() -> None:
    vars(torch._C).update(_scatter=_scatter, _gather=_gather, _broadcast_coalesced=_broadcast)
    vars(torch.cuda.nccl)["is_available"] = lambda _: False
    module = sys.modules[torch.nn.DataParallel.__module__]
    vars(module)["_get_available_device_type"] = lambda: _extension.NAME
