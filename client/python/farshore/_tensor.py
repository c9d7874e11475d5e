"""Tensors, and the operations that the worker runs on them by name."""

import dataclasses
import math
import operator
import weakref
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import numpy.typing as npt

from farshore import (
    _array,
    _assignment,
    _awaitable,
    _bulk,
    _dtypes,
    _errors,
    _handles,
    _indexing,
    _object,
    _printing,
    _slicing,
    _variance,
)
from farshore.v1 import ops_pb2, tensor_pb2

Axes = int | Iterable[int] | None

_INT64 = range(-(1 << 63), 1 << 63)
_COMPARISONS = {"Equal", "NotEqual", "Less", "LessEqual", "Greater", "GreaterEqual"}
_SHARES_MEMORY = {"EnsureShape", "ExpandDims", "Identity", "Reshape", "Squeeze"}


@dataclasses.dataclass(frozen=True, slots=True)
class _Origin:
    """The tensor that an index or a transpose copied from, which assignments need to know."""

    source: "weakref.ref[Tensor]"
    # NumPy would have made a view, so an assignment to the copy is meant for `source`.
    view: bool
    # The type of the right operand, if an operator such as += has been applied since.
    operand: type | None = None
    # It comes from a loop over `source`, so no assignment follows an operator such as +=.
    iterated: bool = False


def as_attr(value: Any) -> tensor_pb2.Attr:
    if isinstance(value, tensor_pb2.Attr):
        return value
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, bool):
        return tensor_pb2.Attr(b=value)
    if isinstance(value, int):
        if int(value) not in _INT64:
            raise _errors.ArgumentError(f"the number {value} does not fit int64")
        return tensor_pb2.Attr(i=value)
    if isinstance(value, float):
        return tensor_pb2.Attr(f=value)
    if isinstance(value, str):
        return tensor_pb2.Attr(s=value)
    if isinstance(value, type | np.dtype):
        return tensor_pb2.Attr(dtype=_dtypes.to_proto(value))
    if not isinstance(value, Iterable):
        raise TypeError(f"an attribute cannot be {value!r}")
    return _as_list(list(value))


def _as_list(values: list[Any]) -> tensor_pb2.Attr:
    """Nested lists of integers are flattened."""
    items = [as_attr(each) for each in values]
    kinds = {each.WhichOneof("value") for each in items}
    attr = tensor_pb2.Attr()
    if kinds <= {"i", "ints"}:
        attr.ints.SetInParent()
        for each in items:
            attr.ints.values.extend([each.i] if each.HasField("i") else each.ints.values)
    elif kinds <= {"i", "f"}:
        attr.floats.values.extend(values)
    elif kinds == {"b"}:
        attr.bools.values.extend(each.b for each in items)
    elif kinds == {"s"}:
        attr.strings.values.extend(values)
    elif kinds == {"dtype"}:
        attr.dtypes.values.extend(each.dtype for each in items)
    else:
        raise TypeError(f"an attribute cannot be {values!r}")
    return attr


def create(owner: _object.Owner, host: npt.NDArray[Any]) -> "Tensor":
    dtype = _dtypes.to_proto(host.dtype)
    data = _dtypes.encode(host)
    if len(data) > _bulk.MAX_INLINE_BYTES and dtype != tensor_pb2.DTYPE_STRING:
        staged = _array.allocate(owner, host.shape, host.dtype, wait=False, uninitialized=True)
        staged.set(host)
        return view(staged, dtype)
    content = ops_pb2.Content(data=bytes(data))
    described = ops_pb2.TensorCreate(dtype=dtype, shape=host.shape, content=content)
    handle = owner._queue.make("tensor", ops_pb2.Op(tensor_create=described))
    return Tensor(owner, handle, tensor_pb2.TensorInfo(dtype=dtype, shape=host.shape))


def view(array: _array.Array, dtype: "tensor_pb2.Dtype") -> "Tensor":
    described = tensor_pb2.TensorView(
        dtype=dtype, shape=array.shape, buffer=array._number_in(array._queue), offset=array.offset
    )
    handle = array._queue.make("tensor", ops_pb2.Op(tensor_view=described))
    return Tensor(array._owner, handle, tensor_pb2.TensorInfo(dtype=dtype, shape=array.shape))


def as_tensor(owner: _object.Owner, values: Any) -> "Tensor":
    if isinstance(values, Tensor):
        return values
    if isinstance(values, _array.Array):
        return view(values, _dtypes.to_proto(values.dtype))
    return create(owner, _dtypes.on_host(values))


def apply(
    owner: _object.Owner, name: str, inputs: Iterable[Any], attrs: Mapping[str, Any], count: int
) -> list["Tensor"]:
    tensors = [as_tensor(owner, each) for each in inputs]
    try:
        numbers = [each._number_in(owner._queue) for each in tensors]
    except _errors.ArgumentError as error:
        listed = ", ".join(map(_printing.summary, tensors))
        raise _errors.ArgumentError(f"{name} of [{listed}]: {error}") from None
    attrs = dict(attrs)
    op = tensor_pb2.TensorOp(
        name=name,
        on_tensorflow=attrs.pop("on_tensorflow", False),
        inputs=numbers,
        attrs={key: as_attr(value) for key, value in attrs.items() if value is not None},
    )

    def numbered(numbers: list[int]) -> ops_pb2.Op:
        op.outputs.extend(numbers)
        return ops_pb2.Op(tensor_op=op)

    made = [Tensor(owner, handle) for handle in owner._queue.make_many("tensor", count, numbered)]
    if name in _SHARES_MEMORY and made and tensors:
        made[0]._origin = tensors[0]._origin
    return made


def _unary(name: str) -> Callable[["Tensor"], "Tensor"]:
    return lambda self: self.op(name)


def _operand(name: str, other: Any, tensor: "Tensor") -> Any:
    """Converts `other` to a form that the contract has. Waits if that needs the tensor's dtype."""
    if type(other) is int and other not in _INT64:
        if name == "RealDiv" or "float" in tensor.dtype or "complex" in tensor.dtype:
            return float(other)
        if name in _COMPARISONS:
            return math.inf if other > 0 else -math.inf
    if isinstance(other, complex):
        return np.complex64(other)
    if isinstance(other, list | tuple) and (host := np.asarray(other)).dtype == np.float64:
        with np.errstate(over="ignore"):
            rounds = not np.array_equal(host.astype(np.float32), host, equal_nan=True)
        if rounds and tensor.dtype == "float64":
            return host
    return other


def _binary(name: str, *, reflected: bool = False) -> Callable[["Tensor", Any], "Tensor"]:
    def method(self: "Tensor", other: Any) -> "Tensor":
        other = _operand(name, other, self)
        if type(other) in (bool, int, float):
            return self.op(name, **{"x" if reflected else "y": other})
        return apply(self._owner, name, [other, self] if reflected else [self, other], {}, 1)[0]

    return method


def _augmented(name: str) -> Callable[["Tensor", Any], "Tensor"]:
    compute = _binary(name)

    def method(self: "Tensor", other: Any) -> "Tensor":
        if self._origin and self._origin.iterated:
            raise _errors.ArgumentError(
                "the rows of a loop over a tensor are copies, so an operator such as += would not"
                " change that tensor; write x[i] += 1, or row = row + 1"
            )
        result = compute(self, other)
        if self._origin:
            result._origin = dataclasses.replace(self._origin, operand=type(other))
        return result

    return method


def _refuse_out(name: str, out: None) -> None:
    if out is not None:
        raise _errors.ArgumentError(f"{name} makes a new tensor, and takes no out")


def _check_sort_options(kind: str | None, order: None, stable: bool | None) -> None:
    """Every kind is served by a stable sort, so NumPy only has to accept them."""
    np.empty(0).sort(kind=kind, order=order)  # type: ignore[arg-type]
    if kind is not None and stable is not None:
        raise _errors.ArgumentError("a sort takes kind or stable, but not both")


def _spread(*, root: bool) -> Callable[..., "Tensor"]:
    def method(
        self: "Tensor",
        axis: Axes = None,
        dtype: _dtypes.Dtype | None = None,
        out: None = None,
        ddof: float = 0,
        keepdims: bool = False,
    ) -> "Tensor":
        _refuse_out("std" if root else "var", out)
        return _variance.variance(self, axis, dtype, ddof, keepdims, root=root)

    return method


def _reduction(name: str) -> Callable[..., "Tensor"]:
    # NumPy's functions, such as np.sum, pass the last two.
    def method(
        self: "Tensor",
        axis: Axes = None,
        *,
        keepdims: bool = False,
        dtype: _dtypes.Dtype | None = None,
        out: None = None,
    ) -> "Tensor":
        _refuse_out(name, out)
        if name.startswith("Arg") and axis is not None:
            axis = operator.index(axis)  # type: ignore[arg-type]
        wanted = None if dtype is None else _dtypes.name_of(_dtypes.to_proto(dtype))
        return self.op(name, axis=axis, keep_dims=keepdims, dtype=wanted)

    return method


class Tensor(_object.Object):
    """An array on a device that operations work on. Make one with Session.tensor.

    Operations only queue their work. The worker works out the results' shapes and dtypes,
    so the first look at either waits.
    """

    # Makes NumPy hand `array + tensor` to the tensor's operator.
    __array_priority__ = 100

    def __init__(
        self,
        owner: _object.Owner,
        handle: _handles.Handle,
        info: tensor_pb2.TensorInfo | None = None,
    ) -> None:
        super().__init__(owner, handle)
        self._info = info
        self._array: _array.Array | None = None
        self._origin: _Origin | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._described().shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def dtype(self) -> str:
        """Such as "float32"."""
        return _dtypes.name_of(self._described().dtype)

    def numpy(self) -> npt.NDArray[Any]:
        """Waits, and returns the values. Bfloat16 comes as float32, and strings as bytes."""
        info, data = self._read(_bulk.MAX_INLINE_BYTES)
        raw = np.frombuffer(bytearray(data), np.uint8)
        if len(data) != info.size:
            raw = self._bytes(info.size).get()
        return _dtypes.decode(raw, info.dtype).reshape(tuple(info.shape))

    async def numpy_async(self) -> npt.NDArray[Any]:
        """Like `numpy`, but lets the event loop run meanwhile."""
        return await _awaitable.run(self._queue, self.numpy)

    get_async = numpy_async

    def tolist(self) -> Any:
        return self.numpy().tolist()

    def item(self, *index: Any) -> Any:
        """The only element, or the one at a flat position or at coordinates, as a Python number."""
        if len(index) == 1 and isinstance(index[0], tuple):
            index = index[0]
        if not index:
            if self.size != 1:
                raise _errors.ArgumentError(f"a tensor of {self.size} elements is not one number")
            return self.numpy().item()
        if len(index) not in (1, self.ndim):
            raise _errors.ArgumentError(f"{index} is no position in the shape {self.shape}")
        shape = (self.size,) if len(index) == 1 else self.shape
        source = self.reshape(shape)._known_as(self.dtype, shape)
        return source[tuple(map(operator.index, index))].numpy().item()

    def array(self) -> _array.Array:
        """The same memory, for a kernel. Bfloat16 comes as uint16."""
        info = self._described()
        dtype = _dtypes.stored_as(info.dtype)
        return self._bytes(self.size * dtype.itemsize)._as_typed(self.shape, dtype, info.dtype)

    def free(self) -> None:
        self._array = None
        super().free()

    def op(self, name: str, *others: Any, **attrs: Any) -> "Tensor":
        """Session.op, with this as the first input."""
        return apply(self._owner, name, [self, *others], attrs, 1)[0]

    def astype(self, dtype: _dtypes.Dtype) -> "Tensor":
        return self.op("Cast", dtype=_dtypes.name_of(_dtypes.to_proto(dtype)))

    def reshape(self, *shape: Any) -> "Tensor":
        """Shares the memory."""
        return self.op("Reshape", shape=shape)

    def copy(self) -> "Tensor":
        return self.op("Linear")

    def flatten(self) -> "Tensor":
        """A copy with one axis."""
        return self.copy().reshape(-1)

    def transpose(self, *axes: Any) -> "Tensor":
        result = self.op("Transpose", perm=axes or None)
        result._origin = _Origin(weakref.ref(self), view=True)
        return result

    @property
    def T(self) -> "Tensor":
        return self.transpose()

    def __getitem__(self, index: Any) -> "Tensor":
        """Takes any of NumPy's indices, and makes a copy."""
        entries = _slicing.entries_of(index, self)
        result = _indexing.read(self, entries)
        result._origin = _Origin(weakref.ref(self), view=not any(map(_slicing.is_array, entries)))
        return result

    def __setitem__(self, index: Any, values: Any) -> None:
        """Writes in place, so reshapes, arrays and kernels that share the memory see it."""
        self._check_writable()
        origin = values._origin if isinstance(values, Tensor) else None
        if origin and origin.operand and origin.source() is self:
            _assignment.check_augmented(values, self, origin.operand)
        _assignment.write(self, _slicing.entries_of(index, self), values)

    def sort(
        self,
        axis: int = -1,
        kind: str | None = None,
        order: None = None,
        *,
        stable: bool | None = None,
    ) -> None:
        """Sorts in place. `op("Sort", axis=axis)` makes a sorted copy."""
        self._check_writable()
        _check_sort_options(kind, order, stable)
        self[...] = self.op("Sort", axis=operator.index(axis))

    def argsort(
        self,
        axis: int | None = -1,
        kind: str | None = None,
        order: None = None,
        *,
        stable: bool | None = None,
    ) -> "Tensor":
        """Equal elements stay in order."""
        _check_sort_options(kind, order, stable)
        if axis is None:
            return self.reshape(-1).op("ArgSort")
        return self.op("ArgSort", axis=operator.index(axis))

    def clip(self, min: Any = None, max: Any = None, out: None = None) -> "Tensor":
        _refuse_out("clip", out)
        # As in NumPy, a bound beyond an integer dtype's range does nothing. All hold 0 to 127.
        if type(min) is int and min < 0 and "int" in self.dtype:
            min = min if min > np.iinfo(self.dtype).min else None
        if type(max) is int and max > 127 and "int" in self.dtype:
            max = max if max < np.iinfo(self.dtype).max else None
        if max is None:
            return self.copy() if min is None else _binary("Maximum")(self, min)
        return _binary("Minimum")(self if min is None else _binary("Maximum")(self, min), max)

    def softmax(self, axis: int = -1) -> "Tensor":
        return self.op("Softmax", axis=axis)

    sum, prod, mean = _reduction("Sum"), _reduction("Prod"), _reduction("Mean")
    min, max, any, all = _reduction("Min"), _reduction("Max"), _reduction("Any"), _reduction("All")
    argmin, argmax = _reduction("ArgMin"), _reduction("ArgMax")
    var, std = _spread(root=False), _spread(root=True)
    exp, log, sqrt, tanh = _unary("Exp"), _unary("Log"), _unary("Sqrt"), _unary("Tanh")
    relu, sigmoid = _unary("Relu"), _unary("Sigmoid")

    __neg__, __abs__, __invert__ = _unary("Neg"), _unary("Abs"), _unary("BitwiseNot")
    __add__, __radd__ = _binary("Add"), _binary("Add", reflected=True)
    __sub__, __rsub__ = _binary("Sub"), _binary("Sub", reflected=True)
    __mul__, __rmul__ = _binary("Mul"), _binary("Mul", reflected=True)
    __truediv__, __rtruediv__ = _binary("RealDiv"), _binary("RealDiv", reflected=True)
    __floordiv__, __rfloordiv__ = _binary("FloorDiv"), _binary("FloorDiv", reflected=True)
    __mod__, __rmod__ = _binary("FloorMod"), _binary("FloorMod", reflected=True)
    __pow__, __rpow__ = _binary("Pow"), _binary("Pow", reflected=True)
    __matmul__, __rmatmul__ = _binary("MatMul"), _binary("MatMul", reflected=True)
    __and__ = __rand__ = _binary("BitwiseAnd")
    __or__ = __ror__ = _binary("BitwiseOr")
    __xor__ = __rxor__ = _binary("BitwiseXor")
    __lshift__, __rlshift__ = _binary("LeftShift"), _binary("LeftShift", reflected=True)
    __rshift__, __rrshift__ = _binary("RightShift"), _binary("RightShift", reflected=True)
    __iadd__, __isub__, __imul__ = _augmented("Add"), _augmented("Sub"), _augmented("Mul")
    __itruediv__, __ifloordiv__ = _augmented("RealDiv"), _augmented("FloorDiv")
    __imod__, __ipow__ = _augmented("FloorMod"), _augmented("Pow")
    __iand__, __ior__ = _augmented("BitwiseAnd"), _augmented("BitwiseOr")
    __ixor__, __imatmul__ = _augmented("BitwiseXor"), _augmented("MatMul")
    __ilshift__, __irshift__ = _augmented("LeftShift"), _augmented("RightShift")
    __lt__, __le__ = _binary("Less"), _binary("LessEqual")
    __gt__, __ge__ = _binary("Greater"), _binary("GreaterEqual")
    __eq__, __ne__ = _binary("Equal"), _binary("NotEqual")  # type: ignore[assignment]
    __hash__ = _object.Object.__hash__

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a zero-dimensional tensor has no length")
        return self.shape[0]

    def __contains__(self, value: Any) -> bool:
        return bool((self == value).any())

    def __iter__(self) -> Any:
        return map(self._row, range(len(self)))

    def __bool__(self) -> bool:
        return bool(self.numpy())

    def __int__(self) -> int:
        return int(self.numpy())

    def __index__(self) -> int:
        if self.shape:
            raise TypeError(f"a tensor of the shape {self.shape} is not one integer")
        return operator.index(self.numpy())

    def __float__(self) -> float:
        return float(self.numpy())

    def __copy__(self) -> "Tensor":
        return self.copy()

    def __deepcopy__(self, memo: object) -> "Tensor":
        return self.copy()

    def __array__(
        self, dtype: npt.DTypeLike | None = None, copy: bool | None = None
    ) -> npt.NDArray[Any]:
        if copy is False:
            raise _errors.ArgumentError("a tensor reaches NumPy only as a copy")
        return np.asarray(self.numpy(), dtype)

    def __repr__(self) -> str:
        return _printing.as_repr(self)

    def __str__(self) -> str:
        return _printing.as_str(self)

    def __format__(self, spec: str) -> str:
        return _printing.formatted(self, spec)

    def _row(self, index: int) -> "Tensor":
        row = self[index]
        # With one axis, NumPy gives scalars, which += does not change in place either.
        row._origin = _Origin(weakref.ref(self), view=True, iterated=self.ndim > 1)
        return row

    @property
    def _stands_for_view(self) -> bool:
        return bool(self._origin and self._origin.view)

    def _check_writable(self) -> None:
        if self._stands_for_view:
            raise _errors.ArgumentError(
                "a slice or a transpose of a tensor is a copy, so writing to it would not change"
                " that tensor; use one index, as in x[0, 1] = 5, or write to its copy()"
            )

    def _as_tensor(self, values: Any) -> "Tensor":
        return as_tensor(self._owner, values)

    def _generate(self, name: str, **attrs: Any) -> "Tensor":
        """Runs an operation that has no inputs, in this tensor's session."""
        return apply(self._owner, name, [], attrs, 1)[0]

    def _view_of(self, part: _array.Array) -> "Tensor":
        """A part of `_shared_array`, as a tensor."""
        return view(part, self._described().dtype)

    def _known_as(self, dtype: str, shape: tuple[int, ...]) -> "Tensor":
        """Saves the wait for a description that the caller has worked out."""
        self._info = tensor_pb2.TensorInfo(dtype=_dtypes.to_proto(dtype), shape=shape)
        return self

    def _shared_array(self) -> _array.Array:
        """As `array`, but made once, and alive as long as the tensor."""
        if self._array is None:
            self._array = self.array()
        return self._array

    def _described(self) -> tensor_pb2.TensorInfo:
        return self._info or self._read(0)[0]

    def _read(self, max_size: int) -> tuple[tensor_pb2.TensorInfo, bytes]:
        read = tensor_pb2.TensorRead(tensor=self._number_in(self._queue), max_size=max_size)
        result = self._queue.wait(ops_pb2.Op(tensor_read=read))
        # Copy the message: a reference to a submessage would keep the whole reply alive.
        self._info = tensor_pb2.TensorInfo.FromString(result.tensors[0].SerializeToString())
        return self._info, result.data

    def _bytes(self, size: int) -> _array.Array:
        shared = tensor_pb2.TensorBuffer(tensor=self._number_in(self._queue))
        handle = self._queue.make("buffer", ops_pb2.Op(tensor_buffer=shared))
        return _array.Array(self._owner, handle, (size,), np.dtype(np.uint8))
