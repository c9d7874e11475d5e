from farshore.v1 import tensor_pb2 as _tensor_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class KernelSignature(_message.Message):
    __slots__ = ("name", "parameters", "bindings", "threads")
    NAME_FIELD_NUMBER: _ClassVar[int]
    PARAMETERS_FIELD_NUMBER: _ClassVar[int]
    BINDINGS_FIELD_NUMBER: _ClassVar[int]
    THREADS_FIELD_NUMBER: _ClassVar[int]
    name: str
    parameters: _containers.RepeatedCompositeFieldContainer[KernelParameter]
    bindings: int
    threads: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, name: _Optional[str] = ..., parameters: _Optional[_Iterable[_Union[KernelParameter, _Mapping]]] = ..., bindings: _Optional[int] = ..., threads: _Optional[_Iterable[int]] = ...) -> None: ...

class KernelParameter(_message.Message):
    __slots__ = ("name", "type", "takes_buffer", "buffer_dtypes", "size", "padded_size", "scalar_dtypes", "numbers", "dtype", "block")
    class Numbers(_message.Message):
        __slots__ = ("least", "limit", "whole")
        LEAST_FIELD_NUMBER: _ClassVar[int]
        LIMIT_FIELD_NUMBER: _ClassVar[int]
        WHOLE_FIELD_NUMBER: _ClassVar[int]
        least: float
        limit: float
        whole: bool
        def __init__(self, least: _Optional[float] = ..., limit: _Optional[float] = ..., whole: bool = ...) -> None: ...
    class Block(_message.Message):
        __slots__ = ("members", "size", "padded_size")
        MEMBERS_FIELD_NUMBER: _ClassVar[int]
        SIZE_FIELD_NUMBER: _ClassVar[int]
        PADDED_SIZE_FIELD_NUMBER: _ClassVar[int]
        members: int
        size: int
        padded_size: int
        def __init__(self, members: _Optional[int] = ..., size: _Optional[int] = ..., padded_size: _Optional[int] = ...) -> None: ...
    NAME_FIELD_NUMBER: _ClassVar[int]
    TYPE_FIELD_NUMBER: _ClassVar[int]
    TAKES_BUFFER_FIELD_NUMBER: _ClassVar[int]
    BUFFER_DTYPES_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    PADDED_SIZE_FIELD_NUMBER: _ClassVar[int]
    SCALAR_DTYPES_FIELD_NUMBER: _ClassVar[int]
    NUMBERS_FIELD_NUMBER: _ClassVar[int]
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    BLOCK_FIELD_NUMBER: _ClassVar[int]
    name: str
    type: str
    takes_buffer: bool
    buffer_dtypes: _containers.RepeatedScalarFieldContainer[_tensor_pb2.Dtype]
    size: int
    padded_size: int
    scalar_dtypes: _containers.RepeatedScalarFieldContainer[_tensor_pb2.Dtype]
    numbers: KernelParameter.Numbers
    dtype: _tensor_pb2.Dtype
    block: KernelParameter.Block
    def __init__(self, name: _Optional[str] = ..., type: _Optional[str] = ..., takes_buffer: bool = ..., buffer_dtypes: _Optional[_Iterable[_Union[_tensor_pb2.Dtype, str]]] = ..., size: _Optional[int] = ..., padded_size: _Optional[int] = ..., scalar_dtypes: _Optional[_Iterable[_Union[_tensor_pb2.Dtype, str]]] = ..., numbers: _Optional[_Union[KernelParameter.Numbers, _Mapping]] = ..., dtype: _Optional[_Union[_tensor_pb2.Dtype, str]] = ..., block: _Optional[_Union[KernelParameter.Block, _Mapping]] = ...) -> None: ...
