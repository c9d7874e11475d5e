"""Arrays in device memory."""

import functools
import math
import operator
from collections.abc import Iterable
from typing import Any, SupportsIndex

import numpy as np
import numpy.typing as npt

from farshore import (
    _awaitable,
    _blobs,
    _bulk,
    _casting,
    _errors,
    _handles,
    _object,
    _progress,
    _queue,
    _rpc,
)
from farshore.v1 import ops_pb2, tensor_pb2

Shape = SupportsIndex | Iterable[SupportsIndex]

# From this size on, an allocation waits by default, so that it raises its own error.
_LARGE_BYTES = 16 * _rpc.MIB
_BYTE = np.dtype(np.uint8)


def as_shape(shape: Shape) -> tuple[int, ...]:
    if isinstance(shape, (tuple, list)):
        return tuple(map(operator.index, shape))
    try:
        return (operator.index(shape),)  # type: ignore[arg-type]
    except TypeError:
        if not isinstance(shape, Iterable):
            raise TypeError(f"a size is a whole number, not {shape!r}") from None
        return tuple(map(operator.index, shape))


def device_dtype(dtype: npt.DTypeLike) -> np.dtype[Any]:
    """Returns the little-endian form of `dtype`, as devices store it."""
    dtype = np.dtype(dtype)
    if dtype.hasobject or dtype.shape:
        raise _errors.ArgumentError(f"a device cannot hold the dtype {dtype}")
    little = dtype.newbyteorder("<")
    return dtype if dtype == little else little


@functools.cache
def contract_dtype(dtype: np.dtype[Any]) -> "tensor_pb2.Dtype":
    """Returns DTYPE_UNSPECIFIED for a dtype that the contract lacks, such as a record."""
    found: tensor_pb2.Dtype = getattr(
        tensor_pb2, f"DTYPE_{dtype.name.upper()}", tensor_pb2.DTYPE_UNSPECIFIED
    )
    return found


def declared_dtype(dtype: np.dtype[Any]) -> "tensor_pb2.Dtype":
    """The dtype that a launch declares for an array. For raw bytes (uint8) it is unspecified."""
    found = contract_dtype(dtype)
    return tensor_pb2.DTYPE_UNSPECIFIED if found == tensor_pb2.DTYPE_UINT8 else found


def count_in(size: int, dtype: np.dtype[Any]) -> int:
    count, rest = divmod(size, dtype.itemsize)
    if rest:
        raise _errors.ArgumentError(f"{size} bytes are no whole number of {dtype}")
    return count


def bytes_of(array: npt.NDArray[Any]) -> memoryview:
    """The memory of a C-contiguous array, or else of a copy that is."""
    if array.flags.c_contiguous:
        return np.ndarray(array.nbytes, _BYTE, array).data
    return bytes_of(np.ascontiguousarray(array))


def address_of(queue: _queue.OpQueue, buffer: int) -> int:
    ask = ops_pb2.Op(buffer_address=ops_pb2.BufferAddress(buffer=buffer))
    return int.from_bytes(queue.wait(ask).data, "little")


def allocate(
    owner: _object.Owner, shape: Shape, dtype: npt.DTypeLike, *, wait: bool, **options: Any
) -> "Array":
    """`options` are those of BufferAlloc."""
    sizes, item = as_shape(shape), device_dtype(dtype)
    if any(size < 0 for size in sizes):
        raise _errors.ArgumentError(f"the shape {sizes} has a negative size")
    size = min(math.prod(sizes) * item.itemsize, (1 << 64) - 1)
    op, queue = ops_pb2.Op(buffer_alloc=ops_pb2.BufferAlloc(size=size, **options)), owner._queue
    if size < _LARGE_BYTES:
        return Array(owner, queue.make("buffer", op), sizes, item)
    # A bulk copy is likely to follow.
    queue.route.check()
    queue.route.path.server.connect_bulk()
    handle = queue.make_and_wait("buffer", op)[0] if wait else queue.make("buffer", op)
    return Array(owner, handle, sizes, item)


class Array(_object.Object):
    """A C-contiguous array on a device. Make one with Session.array or zeros.

    Slices, `reshape` and `view` share its memory, and `free` frees it for all.
    """

    def __init__(
        self,
        owner: _object.Owner,
        handle: _handles.Handle,
        shape: tuple[int, ...],
        dtype: np.dtype[Any],
        offset: int = 0,
    ) -> None:
        super().__init__(owner, handle)
        self.shape = shape
        self.dtype = dtype
        # In bytes, from the start of the allocation.
        self.offset = offset
        self.size = math.prod(shape)
        self.nbytes = self.size * dtype.itemsize
        # Launches check this against the kernel's parameter. Unspecified fits any parameter.
        self._declared_dtype = declared_dtype(dtype)
        # The array as a launch's argument, once _launch_encoder.py has serialised it.
        self._as_arg = b""

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def get(
        self, out: npt.NDArray[Any] | None = None, *, progress: _progress.Progress | None = None
    ) -> npt.NDArray[Any]:
        """Waits for the work that is queued, and returns the values."""
        if out is None:
            out = np.empty(self.shape, self.dtype)
        elif out.shape != self.shape:
            raise _errors.ArgumentError(f"out has the shape {out.shape}, not {self.shape}")
        elif out.dtype != self.dtype or not out.flags.carray:
            np.copyto(out, _casting.without_loss(self.get(progress=progress), out.dtype))
            return out
        queue = self._queue
        _bulk.read(
            queue, self._handle.number_in(queue.numbers), self.offset, bytes_of(out), progress
        )
        return out

    async def get_async(self) -> npt.NDArray[Any]:
        """Like `get`, but lets the event loop run meanwhile."""
        return await _awaitable.run(self._queue, self.get)

    def set(
        self, values: "npt.ArrayLike | Array", *, progress: _progress.Progress | None = None
    ) -> None:
        """Takes values that fit its dtype from the host, or an array of any session."""
        if isinstance(values, Array):
            self._copy_from(values)
            return
        host = _casting.without_loss(values, self.dtype)
        if host.shape != self.shape:
            raise _errors.ArgumentError(f"the values have the shape {host.shape}, not {self.shape}")
        copy = ops_pb2.CopyIn(buffer=self._number_in(self._queue), offset=self.offset)
        _bulk.write(self._queue, copy, bytes_of(host), progress)

    def fill(self, value: Any) -> None:
        pattern = self._pattern(value)
        if len(pattern) in (1, 2, 4):
            self._queue.add(self._fill_op(pattern))
        elif self.size:
            flat = self.reshape(-1)
            flat[:1].set(np.frombuffer(pattern, self.dtype))
            for done in (1 << i for i in range((self.size - 1).bit_length())):
                rest = flat[done : 2 * done]
                rest.set(flat[: rest.size])

    def address(self) -> int:
        """Waits, and returns the address at which kernels see the array, for a table of pointers.

        On a device without the feature "fixed_addresses", this pins the session.
        """
        return address_of(self._queue, self._number_in(self._queue)) + self.offset

    def store(self) -> _blobs.Blob:
        """Puts the bytes into the cluster's blob store."""
        copy = ops_pb2.CopyOut(**self._range(self._queue), to_blob=True)
        return _blobs.Blob.of(self._queue.wait(ops_pb2.Op(copy_out=copy)).content)

    def load(self, blob: _blobs.Blob) -> None:
        """Writes a blob's bytes at the array's start, and waits."""
        # A view, so that the server refuses a blob that is longer than a slice.
        parent = self._number_in(self._queue)
        whole = ops_pb2.BufferView(parent=parent, offset=self.offset, size=self.nbytes)
        view = self._queue.make("buffer", ops_pb2.Op(buffer_view=whole))
        number = view.number_in(self._queue.numbers)
        copy = ops_pb2.CopyIn(buffer=number, content=blob.content())
        self._queue.wait(ops_pb2.Op(copy_in=copy), blobs=[blob])

    def reshape(self, *shape: Any) -> "Array":
        return self._alias(self._shape_only().reshape(*shape).shape)

    def view(self, dtype: npt.DTypeLike) -> "Array":
        """The same bytes as a flat array of another dtype, which binds to any parameter."""
        dtype = device_dtype(dtype)
        count = count_in(self.nbytes, dtype)
        return self._as_typed((count,), dtype, tensor_pb2.DTYPE_UNSPECIFIED)

    def __getitem__(self, index: SupportsIndex | slice) -> "Array":
        """One row, or adjacent rows."""
        if not isinstance(index, SupportsIndex | slice):
            raise TypeError(f"a device array takes one index or one slice, not {index!r}")
        rows = range(len(self))[index]
        row_bytes = math.prod(self.shape[1:]) * self.dtype.itemsize
        if isinstance(rows, int):
            return self._alias(self.shape[1:], rows * row_bytes)
        if rows.step != 1:
            raise _errors.ArgumentError("a slice of a device array cannot have a step")
        return self._alias((len(rows), *self.shape[1:]), rows.start * row_bytes)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a zero-dimensional array has no length")
        return self.shape[0]

    def __bool__(self) -> bool:
        return bool(self.get())

    def __array__(
        self, dtype: npt.DTypeLike | None = None, copy: bool | None = None
    ) -> npt.NDArray[Any]:
        if copy is False:
            raise _errors.ArgumentError("a device array reaches NumPy only as a copy")
        return np.asarray(self.get(), dtype)

    def __repr__(self) -> str:
        return f"farshore.Array(shape={self.shape}, dtype={self.dtype})"

    def _alias(self, shape: tuple[int, ...], skip: int = 0) -> "Array":
        return self._as_typed(shape, self.dtype, self._declared_dtype, skip)

    def _as_typed(
        self,
        shape: tuple[int, ...],
        dtype: np.dtype[Any],
        declared: "tensor_pb2.Dtype",
        skip: int = 0,
    ) -> "Array":
        """The same memory. `declared` can differ from `dtype`, as NumPy has no bfloat16."""
        alias = Array(self._owner, self._handle, shape, dtype, self.offset + skip)
        if dtype != np.uint8:
            alias._declared_dtype = declared
        return alias

    def _shape_only(self) -> npt.NDArray[Any]:
        """An array of this shape that takes no memory."""
        return np.broadcast_to(np.False_, self.shape)

    def _range(self, queue: _queue.OpQueue) -> dict[str, Any]:
        return {"buffer": self._number_in(queue), "offset": self.offset, "size": self.nbytes}

    def _pattern(self, value: Any) -> bytes:
        """The shortest bytes that repeat to give `value` everywhere."""
        item = _casting.without_loss(value, self.dtype).reshape(()).tobytes()
        units = (item[:size] for size in (1, 2, 4))
        return next((u for u in units if u * (len(item) // len(u)) == item), item)

    def _fill_op(self, pattern: bytes) -> ops_pb2.Op:
        fill = ops_pb2.BufferFill(**self._range(self._queue), pattern=pattern)
        return ops_pb2.Op(buffer_fill=fill)

    def _copy_op(self, source: "Array") -> ops_pb2.Op:
        self._check_like(source)
        copy = ops_pb2.BufferCopy(
            destination=self._number_in(self._queue),
            destination_offset=self.offset,
            source=source._number_in(self._queue),
            source_offset=source.offset,
            size=self.nbytes,
        )
        return ops_pb2.Op(buffer_copy=copy)

    def _starts_with(self, other: "Array") -> bool:
        same_buffer = other._number_in(self._queue) == self._number_in(self._queue)
        return same_buffer and other.offset == self.offset

    def _check_like(self, other: "Array") -> None:
        if (other.shape, other.dtype) != (self.shape, self.dtype):
            raise _errors.ArgumentError(f"cannot put {other} in the place of {self}")

    def _copy_from(self, source: "Array") -> None:
        self._check_like(source)
        if source._queue is self._queue:
            if not self._starts_with(source):
                self._queue.add(self._copy_op(source))
            return
        arrival = ops_pb2.BufferImport(buffer=self._number_in(self._queue), offset=self.offset)
        export = ops_pb2.BufferExport(**source._range(source._queue))
        _bulk.transfer(self._queue, arrival, source._queue, export)
