"""Tensors as the arguments of users' own kernels. Their `data_ptr()`s are made up."""

from typing import Any

import torch

from farshore import _errors, _queue, _signature
from farshore.torch import _extension
from farshore.v1 import tensor_pb2

ADVICE = (
    "\nIf the kernel followed a data_ptr() that was stored in a tensor or a struct: that works only"
    " as an argument, and farshore.torch.address(tensor) gives the address on the device."
)


@_extension.untraced
def locate(index: int, queue: _queue.OpQueue, value: Any) -> _signature.Arg | None:
    """Describes a tensor of device `index`, or a pointer into one. None for any other value."""
    if type(value) is int and value >> 62 == 1:
        return _range_at(value, index, queue)
    if not isinstance(value, torch.Tensor) or value.device.type != _extension.NAME:
        return None
    # A gradient is often a broadcast, which a kernel would misread without any sign.
    if not value.is_contiguous() or value.is_conj() or value.is_neg():
        raise _errors.ArgumentError(
            f"a kernel takes contiguous tensors, and this has the strides {value.stride()};"
            " pass tensor.contiguous(), or tensor.data_ptr() to a kernel that follows strides"
        )
    # An empty tensor has no data pointer of its own.
    pointer = value.data_ptr() if value.numel() else value.untyped_storage().data_ptr()
    arg = _range_at(pointer, index, queue)
    assert arg
    name = str(value.dtype).removeprefix("torch.").upper()
    dtype = 0 if value.dtype == torch.uint8 else getattr(tensor_pb2, f"DTYPE_{name}", 0)
    return arg | {"size": value.nbytes, "dtype": dtype}


def _range_at(pointer: int, index: int, queue: _queue.OpQueue) -> _signature.Arg | None:
    if not (found := _extension.ops.locate(pointer)):
        return None
    device, buffer, offset = found
    if device != index:
        raise _errors.ArgumentError(
            f"the kernel is on farshore:{index}, and an argument on farshore:{device}"
        )
    queue.address_advice = ADVICE
    return {"buffer": buffer, "offset": offset}
