"""Compiled kernels, and the arguments of a launch."""

import dataclasses
import math
import operator
import statistics
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypedDict, Unpack

import numpy as np

from farshore import (
    _array,
    _errors,
    _handles,
    _launch_encoder,
    _object,
    _queue,
    _signature,
    _tensor,
    _texture,
)
from farshore.v1 import device_pb2, kernel_pb2, ops_pb2, tensor_pb2, texture_pb2

if TYPE_CHECKING:
    from farshore._task import TaskArray


class TorchTensor(Protocol):
    """A tensor of farshore.torch, named without importing PyTorch."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def data_ptr(self) -> int: ...


Scalar = np.generic | int | float | bytes
Memory = _array.Array | _tensor.Tensor | TorchTensor


@dataclasses.dataclass(frozen=True)
class TensorMap:
    """Passes `memory` to a parameter of the type CUtensorMap, for TMA copies of tiles.

    `box` is a tile's shape, outermost first as `memory`'s own is. `swizzle` is 0, 32, 64 or
    128 bytes. What lies outside `memory` reads as 0, or with `nan_fill` as NaN.
    """

    memory: "Memory | TaskArray"
    box: _array.Shape
    swizzle: int = 0
    nan_fill: bool = False

    def _described(self, dtype: "tensor_pb2.Dtype") -> kernel_pb2.TensorMap:
        return kernel_pb2.TensorMap(
            dtype=dtype,
            shape=self.memory.shape,
            box=as_sizes(self.box),
            swizzle=self.swizzle,
            nan_fill=self.nan_fill,
        )


Argument = Memory | TensorMap | _texture.Texture | Scalar


class LaunchOptions(TypedDict, total=False):
    """What a CUDA launch may ask for."""

    # Bytes of dynamic shared memory.
    shared_memory: int
    # All blocks run at once, so that the kernel may call `this_grid().sync()`.
    cooperative: bool
    # The blocks in one cluster.
    cluster: _array.Shape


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


_OPTIONS: dict[str, Callable[[Any], Any]] = {
    "shared_memory": operator.index,
    "cooperative": bool,
    "cluster": as_sizes,
}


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
    if isinstance(value, _tensor.Tensor):
        if value._stands_for_view:
            raise _errors.ArgumentError(
                "a slice or a transpose of a tensor is a copy, so a kernel's writes would not reach"
                " that tensor; pass x.array()[0], which shares its memory, or x[0].copy()"
            )
        return as_arg(value._shared_array(), queue)
    if isinstance(value, TensorMap):
        return _mapped(value, queue)
    return (queue.locate and queue.locate(value)) or as_scalar(value)


def _mapped(value: TensorMap, queue: _queue.OpQueue) -> _signature.Arg:
    memory: Any = value.memory
    arg = as_arg(memory, queue)
    if "buffer" not in arg or not hasattr(memory, "shape"):
        raise TypeError(f"a TensorMap is of an array or a tensor, not {type(memory).__name__}")
    # An array that is a view declares no dtype, and neither do bytes.
    own = _array.contract_dtype(memory.dtype) if isinstance(memory, _array.Array) else None
    return arg | {"tensor_map": value._described(arg["dtype"] or own or tensor_pb2.DTYPE_UINT8)}


def describe_launch(
    grid: _array.Shape, block: _array.Shape, options: LaunchOptions
) -> dict[str, Any]:
    """The fields of a ProgramExec, apart from its program and its arguments."""
    launch: dict[str, Any] = {"groups": as_sizes(grid), "threads": as_sizes(block)}
    for name, value in options.items():
        if name not in _OPTIONS:
            raise TypeError(f"a launch has no option {name!r}")
        launch[name] = _OPTIONS[name](value)
    return launch


def as_scalar(value: Any) -> _signature.Arg:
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
    if value is None:
        advice = "a null pointer is 0"
    elif hasattr(value, "data_ptr"):
        advice = (
            "for a number pass its item(), and for its memory move the tensor to the device"
            " of farshore.torch.session(), and compile the kernel there"
        )
    else:
        advice = "Session.array puts an array on the device"
    raise TypeError(
        "a kernel takes its session's arrays, tensors and textures, scalars and bytes,"
        f" not {type(value).__name__}; {advice}"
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
        self._encoder = _launch_encoder.LaunchEncoder(handle, self._queue.numbers, signature)

    def __call__(
        self,
        grid: _array.Shape,
        block: _array.Shape = (),
        args: Iterable[Argument] = (),
        **options: Unpack[LaunchOptions],
    ) -> None:
        """Queues a launch of `grid` workgroups. A shader needs no `block`.

        A Python number becomes its parameter's type. Raises ArgumentError if one does
        not fit, or if a NumPy scalar's or an array's dtype contradicts its parameter.
        """
        # The arrays have to live until the launch is queued.
        args = tuple(args)
        queue = self._queue
        if not queue.locate and (launch := self._encoder.encode(grid, block, args, options)):
            queue.add_serialized(launch)
            return
        op = self._op(grid, block, args, options)
        if queue.locate:
            op.program_exec.poison_on_error = True
        queue.add(op)

    def time(
        self,
        grid: _array.Shape,
        block: _array.Shape = (),
        args: Iterable[Argument] = (),
        *,
        warm_up: int = 3,
        repeats: int = 10,
        exclusive: bool = True,
        flush_cache: bool = False,
        timeout: float | None = None,
        **options: Unpack[LaunchOptions],
    ) -> float:
        """Launches `warm_up` times, and returns the median seconds of `repeats` more launches.

        The clock is the device's. With `exclusive`, its other sessions pause meanwhile.
        `timeout` is for all the launches together.
        """
        args = tuple(args)
        op = self._op(grid, block, args, options)
        op.program_exec.timed = True
        op.program_exec.flush_cache = flush_cache
        return median_seconds(
            self._queue, op, warm_up=warm_up, repeats=repeats, exclusive=exclusive, timeout=timeout
        )

    def info(self, block: _array.Shape = 0, *, shared_memory: int = 0) -> kernel_pb2.KernelInfo:
        """Waits, and returns the kernel's registers, shared and local memory, and occupancy.

        The occupancy is for this `block` and dynamic `shared_memory`. Without a block, it is for
        the size that gives the best, which is the result's `threads`.
        """
        return self._inspect(threads=math.prod(as_sizes(block)), shared_memory=shared_memory)

    def code(self, language: Literal["ptx", "cubin", "spirv"]) -> bytes:
        """Waits, and returns what the kernel was compiled to."""
        if language not in ("ptx", "cubin", "spirv"):
            raise _errors.ArgumentError(f"{language!r} is not 'ptx', 'cubin' or 'spirv'")
        wanted, code = device_pb2.Language.Value(f"LANGUAGE_{language.upper()}"), b""
        while True:
            part = self._inspect(code=wanted, offset=len(code))
            code += part.code
            if len(code) >= part.code_size:
                return code

    def _inspect(self, **fields: Any) -> kernel_pb2.KernelInfo:
        inspect = ops_pb2.ProgramInspect(program=self._number_in(self._queue), **fields)
        return self._queue.wait(ops_pb2.Op(program_inspect=inspect)).kernel

    def _op(
        self, grid: _array.Shape, block: _array.Shape, args: Iterable[Any], options: LaunchOptions
    ) -> ops_pb2.Op:
        launch = describe_launch(grid, block, options)
        launch["program"] = self._number_in(self._queue)
        launch["args"] = [as_arg(value, self._queue) for value in args]
        if self._signature:
            self._signature.check(launch["threads"], launch["args"])
        return ops_pb2.Op(program_exec=launch)

    def _parameters_of(self, args: Iterable[Any]) -> dict[int, _signature.KernelParameter]:
        """Returns each argument's kernel parameter, where that is known, by index."""
        fields = [as_arg(value, self._queue) for value in args]
        return self._signature.match(fields) if self._signature else {}
