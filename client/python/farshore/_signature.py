"""Checks a launch on the client, so that its own call raises what the server would refuse.

The rules all come from the server, in the kernel's KernelSignature.
"""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

from farshore import _dtypes, _errors
from farshore.v1 import kernel_pb2

# The fields of an Arg, which are quicker to read than the message.
Arg = dict[str, Any]

_TENSOR_MAP_BYTES = 128


@dataclasses.dataclass(frozen=True, slots=True)
class KernelParameter:
    """Mirrors the contract's message. Two parameters are equal if they take the same arguments."""

    # The start of an error message about this parameter.
    wanted: str = dataclasses.field(compare=False)
    takes_buffer: bool
    buffer_dtypes: frozenset[int]
    scalar_dtypes: frozenset[int]
    sizes: range
    # If the parameter starts a uniform block: the sizes of a `raw` that fills the whole block.
    block_sizes: range
    # The plain numbers that fit: the minimum, the limit, and whether they must be whole.
    numbers: tuple[float, float, bool] | None

    @classmethod
    def of(cls, kernel: str, told: kernel_pb2.KernelParameter) -> "KernelParameter":
        numbers, block = told.numbers, told.block
        return cls(
            f'kernel "{kernel}" takes {told.type}' + (f' for "{told.name}"' if told.name else ""),
            told.takes_buffer,
            frozenset(told.buffer_dtypes),
            frozenset(told.scalar_dtypes),
            range(told.size, told.padded_size + 1),
            range(block.size, block.padded_size + 1) if block.members else range(0),
            (numbers.least, numbers.limit, numbers.whole) if told.HasField("numbers") else None,
        )

    def mismatch(self, arg: Arg) -> str | None:
        """Returns a description of the argument if it does not fit."""
        dtype = arg.get("dtype")
        if "buffer" in arg:
            if "tensor_map" in arg:
                return None if _TENSOR_MAP_BYTES in self.sizes else "a tensor map"
            if not self.takes_buffer:
                return "an array"
            if dtype and self.buffer_dtypes and dtype not in self.buffer_dtypes:
                return (
                    f"an array of {_dtypes.name_of(dtype)}; convert it, or pass a view of its bytes"
                )
            return None
        if "raw" in arg:
            size = len(arg["raw"])
            if size not in self.sizes and (dtype or size not in self.block_sizes):
                kind = _dtypes.name_of(dtype) if dtype else "raw"
                return f"{kind}, of {size} bytes, where it takes {self.sizes.start} bytes"
            if dtype and self.scalar_dtypes and dtype not in self.scalar_dtypes:
                return _dtypes.name_of(dtype)
            return None
        if "texture" in arg:
            return "a texture"
        [number] = arg.values()
        if not self.numbers:
            return f"the number {number}; pass a NumPy scalar, or bytes"
        least, limit, whole = self.numbers
        if least <= number < limit:
            fits = not whole or number % 1 == 0
        else:
            fits = not whole and not math.isfinite(number)
        return None if fits else f"the number {number}, which does not fit"


def block_fits(block: tuple[int, ...], declared: tuple[int, ...]) -> bool:
    """`declared` is a shader's own workgroup size, or empty."""
    return not block or not declared or (*block, 1, 1)[:3] == declared


class Signature:
    """What one kernel takes."""

    def __init__(self, told: kernel_pb2.KernelSignature) -> None:
        self._told = told
        self.parameters = [KernelParameter.of(told.name, each) for each in told.parameters]
        self._bindings = told.bindings
        self.threads = tuple(told.threads)

    def check(self, block: tuple[int, ...], args: Sequence[Arg]) -> None:
        if not block_fits(block, self.threads):
            raise _errors.ArgumentError(
                f'kernel "{self._told.name}" declares workgroups of {list(self.threads)},'
                f" and the launch asks for {list(block)}; a shader needs no block size"
            )
        # Most launches are right, and in the parameters' own order.
        if len(args) == len(self.parameters) and not any(
            map(KernelParameter.mismatch, self.parameters, args)
        ):
            return
        for index, parameter in self.match(args).items():
            if given := parameter.mismatch(args[index]):
                raise _errors.ArgumentError(f"{parameter.wanted}, and argument {index} is {given}")

    def match(self, args: Sequence[Arg]) -> dict[int, KernelParameter]:
        """Each argument's parameter. Stops at an argument that may fill several."""
        parameters, matched = self.parameters, {}
        binding, value = 0, self._bindings
        for index, arg in enumerate(args):
            if binding < self._bindings and "buffer" in arg:
                matched[index] = parameters[binding]
                binding += 1
            elif "texture" in arg:
                if not self.threads:
                    return matched
            elif value == len(parameters):
                raise self._wrong_count(args)
            elif (
                "raw" in arg
                and not arg.get("dtype")
                and len(arg["raw"]) in parameters[value].block_sizes
            ):
                return matched
            else:
                matched[index] = parameters[value]
                value += 1
        if len(matched) < len(parameters):
            raise self._wrong_count(args)
        return matched

    def _wrong_count(self, args: Sequence[Arg]) -> _errors.ArgumentError:
        wanted = [f"{p.name}: {p.type}" if p.name else p.type for p in self._told.parameters]
        arrays = sum("buffer" in arg for arg in args)
        return _errors.ArgumentError(
            f'kernel "{self._told.name}" takes {len(wanted)} arguments ({", ".join(wanted)}),'
            f" and the launch has {len(args)}, of which {arrays}"
            f" {'is an array' if arrays == 1 else 'are arrays'}"
        )
