"""Compiled kernels, and the arguments of a launch."""

import operator
import statistics
from collections.abc import Iterable
from typing import Any

import numpy as np

from farshore import _array, _errors, _handles, _object, _queue, _signature, _texture
from farshore.v1 import ops_pb2, texture_pb2

Scalar = np.generic | int | float | bytes
Argument = _array.Array | _texture.Texture | Scalar


def as_sizes(sizes: _array.Shape) -> tuple[int, ...]:
    if type(sizes) is int and 0 <= sizes < 1 << 32:
        return (sizes,)
    try:
        checked = _array.as_shape(sizes)
    except TypeError:
        raise TypeError(
            f"a grid or a block has whole numbers, not {sizes!r};"
            " without a block, pass a kernel's arguments as args=(...)"
        ) from None
    if checked and (min(checked) < 0 or max(checked) >= 1 << 32):
        raise _errors.ArgumentError(f"{checked} is no size of a grid or a block")
    return checked


def as_arg(value: Argument, queue: _queue.OpQueue) -> _signature.Arg:
    if isinstance(value, _array.Array):
        arg = value._range(queue)
        arg["dtype"] = value._declared_dtype
        return arg
    if isinstance(value, _texture.Texture):
        texture = texture_pb2.TextureArg(
            texture=value._described(queue), writable=value.writable, linear=value.linear
        )
        return {"texture": texture}
    return as_scalar(value)


def as_scalar(value: Scalar) -> _signature.Arg:
    if isinstance(value, int):
        return {"integer": int(value)} if -(1 << 63) <= value < 1 << 63 else _wide_integer(value)
    # NumPy's float64 is a Python float too, so test for NumPy's scalars first.
    if isinstance(value, np.generic):
        dtype = _array.device_dtype(value.dtype)
        return {"raw": np.asarray(value, dtype).tobytes(), "dtype": _array.contract_dtype(dtype)}
    if isinstance(value, float):
        return {"number": value}
    if isinstance(value, bytes):
        return {"raw": value}
    raise TypeError(
        f"a kernel takes device arrays, textures, scalars and bytes, not {type(value).__name__};"
        " Session.array puts an array on the device, and Tensor.array gives a tensor's"
    )


def _wide_integer(value: int) -> _signature.Arg:
    try:
        rounded = float(value)
    except OverflowError:
        raise _errors.ArgumentError(
            f"no type holds an integer of {value.bit_length()} bits"
        ) from None
    # An integer of over 64 bits can only be for a float parameter, which is rounded anyway.
    if rounded == value or not -(1 << 63) <= rounded <= 1 << 64:
        return {"number": rounded}
    if 0 < value < 1 << 64:
        return {"u64": value}
    raise _errors.ArgumentError(f"{value} fits no integer type; for a float, pass a float")


def median_seconds(
    queue: _queue.OpQueue,
    timed: ops_pb2.Op,
    *,
    warm_up: int,
    repeats: int,
    exclusive: bool,
    timeout: float | None,
) -> float:
    if warm_up < 0 or repeats < 1:
        raise _errors.ArgumentError(
            f"a timing needs warm_up >= 0 and repeats >= 1, not {warm_up} and {repeats}"
        )
    results = queue.repeat(timed, warm_up + repeats, exclusive=exclusive, timeout=timeout)
    return statistics.median(each.device_time.ToNanoseconds() for each in results[-repeats:]) / 1e9


class Kernel(_object.Object):
    """A program's entry point. Make one with Session.compile."""

    def __init__(
        self,
        owner: _object.Owner,
        handle: _handles.Handle,
        signature: _signature.Signature | None = None,
    ) -> None:
        super().__init__(owner, handle)
        # Without a signature, only the server checks launches.
        self._signature = signature

    def __call__(
        self,
        grid: _array.Shape,
        block: _array.Shape = (),
        args: Iterable[Argument] = (),
        *,
        shared_memory: int = 0,
    ) -> None:
        """Queues a launch of `grid` workgroups. A shader needs no `block`.

        A Python number becomes its parameter's type. Raises ArgumentError if one does
        not fit, or if a NumPy scalar's or an array's dtype contradicts its parameter.
        """
        # The arrays have to live until the launch is queued.
        args = tuple(args)
        self._queue.add(self._op(grid, block, args, shared_memory))

    def time(
        self,
        grid: _array.Shape,
        block: _array.Shape = (),
        args: Iterable[Argument] = (),
        *,
        shared_memory: int = 0,
        warm_up: int = 3,
        repeats: int = 10,
        exclusive: bool = True,
        flush_cache: bool = False,
        timeout: float | None = None,
    ) -> float:
        """Launches `warm_up` times, and returns the median seconds of `repeats` more launches.

        The clock is the device's. With `exclusive`, its other sessions pause meanwhile.
        `timeout` is for all the launches together.
        """
        args = tuple(args)
        op = self._op(grid, block, args, shared_memory)
        op.program_exec.timed = True
        op.program_exec.flush_cache = flush_cache
        return median_seconds(
            self._queue, op, warm_up=warm_up, repeats=repeats, exclusive=exclusive, timeout=timeout
        )

    def _op(
        self, grid: _array.Shape, block: _array.Shape, args: Iterable[Any], shared_memory: int
    ) -> ops_pb2.Op:
        program, threads = self._number_in(self._queue), as_sizes(block)
        fields = [as_arg(value, self._queue) for value in args]
        if self._signature:
            self._signature.check(threads, fields)
        launch = {"program": program, "groups": as_sizes(grid), "threads": threads, "args": fields}
        if shared_memory:
            launch["shared_memory"] = operator.index(shared_memory)
        return ops_pb2.Op(program_exec=launch)

    def _parameters_of(self, args: Iterable[Any]) -> dict[int, _signature.KernelParameter]:
        """Returns each argument's kernel parameter, where that is known, by index."""
        fields = [as_arg(value, self._queue) for value in args]
        return self._signature.match(fields) if self._signature else {}
