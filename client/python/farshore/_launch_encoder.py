"""Serialises the usual launches from cached parts, which is several times faster than protobuf.

It decides nothing by itself. Any launch that it is not sure of goes through Kernel._op, which
takes every kind of argument, and words the errors.
"""

import dataclasses
import functools
import math
import struct
import sys
from collections.abc import Container, Mapping
from typing import Any

import numpy as np

from farshore import _array, _handles, _signature, _wire
from farshore.v1 import batch_pb2, ops_pb2, tensor_pb2

_ARGS = ops_pb2.ProgramExec.ARGS_FIELD_NUMBER
_RAW = ops_pb2.Arg.RAW_FIELD_NUMBER
_INTEGER_TAG = _wire.varint_tag(ops_pb2.Arg.INTEGER_FIELD_NUMBER)
# By the size of the varint that follows.
_INTEGER_HEADERS = [_wire.header(_ARGS, 1 + size) + _INTEGER_TAG for size in range(11)]
_NUMBER_HEADER = _wire.header(_ARGS, 9) + _wire.fixed64_tag(ops_pb2.Arg.NUMBER_FIELD_NUMBER)
_UNSET = object()
_pack_double = struct.Struct("<d").pack
# Their memory goes as it is, so it has to be in the devices' order.
_NUMPY_SCALARS = [np.dtype(code) for code in "?bBhHiIlLqQefd" if sys.byteorder == "little"]


@dataclasses.dataclass(frozen=True, slots=True)
class _Accepted:
    """Arguments that are sure to fit one parameter."""

    array_dtypes: Container[int]
    # What precedes the bytes of each type of NumPy scalar.
    scalar_headers: Mapping[type, bytes]
    raw_sizes: range
    # Both ends are included.
    min_integer: int = 1
    max_integer: int = 0
    min_float: float = math.inf
    max_float: float = -math.inf


def _scalar_header(dtype: np.dtype[Any]) -> bytes:
    fields = ops_pb2.Arg(dtype=_array.contract_dtype(dtype)).SerializeToString()
    fields += _wire.header(_RAW, dtype.itemsize)
    return _wire.header(_ARGS, len(fields) + dtype.itemsize) + fields


_ANYTHING = _Accepted(
    frozenset(tensor_pb2.Dtype.values()),
    {dtype.type: _scalar_header(dtype) for dtype in _NUMPY_SCALARS},
    range(sys.maxsize),
    min_integer=-(1 << 63),
    max_integer=(1 << 63) - 1,
    min_float=-math.inf,
    max_float=math.inf,
)


@functools.lru_cache(maxsize=256)
def _accepted_by(parameter: _signature.KernelParameter) -> _Accepted:
    def fits(**arg: Any) -> bool:
        return parameter.mismatch(arg) is None

    accepted = _Accepted(
        frozenset(dtype for dtype in tensor_pb2.Dtype.values() if fits(buffer=1, dtype=dtype)),
        {
            dtype.type: _ANYTHING.scalar_headers[dtype.type]
            for dtype in _NUMPY_SCALARS
            if fits(raw=bytes(dtype.itemsize), dtype=_array.contract_dtype(dtype))
        },
        parameter.sizes,
    )
    if not parameter.numbers:
        return accepted
    least, limit, whole = parameter.numbers
    if not whole:
        below_limit = math.nextafter(limit, -math.inf)
        accepted = dataclasses.replace(accepted, min_float=least, max_float=below_limit)
    return dataclasses.replace(
        accepted,
        min_integer=math.ceil(max(least, _ANYTHING.min_integer)),
        max_integer=math.ceil(min(limit, _ANYTHING.max_integer + 1)) - 1,
    )


def _require_integers(*values: object) -> None:
    """Only what cannot change may be the key of a cache."""
    if not all(isinstance(value, int | np.integer) for value in values):
        raise TypeError


# The caches are `typed`, or a size of 1.0 would pass once a size of 1 has.
@functools.lru_cache(maxsize=1024, typed=True)
def _groups(*sizes: int) -> bytes:
    _require_integers(*sizes)
    return ops_pb2.ProgramExec(groups=map(int, sizes)).SerializeToString()


@functools.lru_cache(maxsize=1024, typed=True)
def _threads(declared: tuple[int, ...], *sizes: int) -> bytes:
    _require_integers(*sizes)
    if not _signature.block_fits(sizes, declared):
        raise ValueError
    return ops_pb2.ProgramExec(threads=map(int, sizes)).SerializeToString()


@functools.lru_cache(maxsize=1024, typed=True)
def _options(*, shared_memory: int = 0, cooperative: bool = False) -> bytes:
    _require_integers(shared_memory, cooperative)
    launch = ops_pb2.ProgramExec(shared_memory=int(shared_memory), cooperative=bool(cooperative))
    return launch.SerializeToString()


@functools.lru_cache(maxsize=4096)
def _range_arg(buffer: int, offset: int, size: int, dtype: "tensor_pb2.Dtype") -> bytes:
    arg = ops_pb2.Arg(buffer=buffer, offset=offset, size=size, dtype=dtype)
    return _wire.field(_ARGS, arg.SerializeToString())


@functools.lru_cache(maxsize=1024)
def _launch_header(size: int) -> bytes:
    """Makes a SubmitRequest of a ProgramExec of `size` bytes."""
    inner = _wire.header(ops_pb2.Op.PROGRAM_EXEC_FIELD_NUMBER, size)
    return _wire.header(batch_pb2.SubmitRequest.OPS_FIELD_NUMBER, len(inner) + size) + inner


class LaunchEncoder:
    """For one kernel. Thread-safe."""

    def __init__(
        self,
        program: _handles.Handle,
        numbers: _handles.NumberPool,
        signature: _signature.Signature | None,
    ) -> None:
        self._program, self._numbers = program, numbers
        self._program_field = ops_pb2.ProgramExec(
            program=program.number_in(numbers)
        ).SerializeToString()
        self._declared_threads = signature.threads if signature else ()
        # The latest grid and block, and the fields for them and the program. Loops repeat them.
        self._latest: tuple[object, object, bytes] = (_UNSET, _UNSET, b"")
        self._parameters = tuple(map(_accepted_by, signature.parameters)) if signature else None

    def encode(
        self, grid: Any, block: Any, args: tuple[Any, ...], options: Mapping[str, Any]
    ) -> bytes | None:
        """Returns a SubmitRequest of the launch, or None to leave the launch to Kernel._op."""
        numbers, parameters = self._numbers, self._parameters
        if parameters is None:
            parameters = (_ANYTHING,) * len(args)
        if len(args) != len(parameters) or self._program.pool is not numbers:
            return None
        latest_grid, latest_block, start = self._latest
        try:
            if grid is not latest_grid or block is not latest_block:
                start = self._start(grid, block)
            parts = [start, _options(**options)] if options else [start]
        except (TypeError, ValueError):
            return None
        # All in one loop: a call for each argument would double a launch's cost.
        for index, value in enumerate(args):
            accepted, kind = parameters[index], type(value)
            if kind is _array.Array:
                dtype = value._declared_dtype
                if value._handle.pool is not numbers or dtype not in accepted.array_dtypes:
                    return None
                if not value._as_arg:
                    buffer = value._handle.number_in(numbers)
                    value._as_arg = _range_arg(buffer, value.offset, value.nbytes, dtype)
                parts.append(value._as_arg)
            elif kind is int and accepted.min_integer <= value <= accepted.max_integer:
                zigzag = _wire.varint(value << 1 ^ value >> 63)
                parts += _INTEGER_HEADERS[len(zigzag)], zigzag
            elif kind is float and accepted.min_float <= value <= accepted.max_float:
                parts += _NUMBER_HEADER, _pack_double(value)
            elif kind in accepted.scalar_headers:
                parts += accepted.scalar_headers[kind], value
            elif kind is bytes and len(value) in accepted.raw_sizes:
                parts.append(_wire.field(_ARGS, _wire.field(_RAW, value)))
            else:
                return None
        launch = b"".join(parts)
        return _launch_header(len(launch)) + launch

    def _start(self, grid: Any, block: Any) -> bytes:
        groups = _groups(*grid) if type(grid) is tuple else _groups(grid)
        sizes = block if type(block) is tuple else (block,)
        start = self._program_field + groups + _threads(self._declared_threads, *sizes)
        self._latest = grid, block, start
        return start
