from farshore.v1 import device_pb2 as _device_pb2
from farshore.v1 import tensor_pb2 as _tensor_pb2
from google.protobuf import timestamp_pb2 as _timestamp_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Checkpoint(_message.Message):
    __slots__ = ("name", "create_time", "api", "architecture", "memory", "objects", "highest_buffer", "highest_program", "highest_graph", "highest_tensor", "highest_timer", "highest_model", "highest_number")
    class ObjectsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: NamedObject
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[NamedObject, _Mapping]] = ...) -> None: ...
    NAME_FIELD_NUMBER: _ClassVar[int]
    CREATE_TIME_FIELD_NUMBER: _ClassVar[int]
    API_FIELD_NUMBER: _ClassVar[int]
    ARCHITECTURE_FIELD_NUMBER: _ClassVar[int]
    MEMORY_FIELD_NUMBER: _ClassVar[int]
    OBJECTS_FIELD_NUMBER: _ClassVar[int]
    HIGHEST_BUFFER_FIELD_NUMBER: _ClassVar[int]
    HIGHEST_PROGRAM_FIELD_NUMBER: _ClassVar[int]
    HIGHEST_GRAPH_FIELD_NUMBER: _ClassVar[int]
    HIGHEST_TENSOR_FIELD_NUMBER: _ClassVar[int]
    HIGHEST_TIMER_FIELD_NUMBER: _ClassVar[int]
    HIGHEST_MODEL_FIELD_NUMBER: _ClassVar[int]
    HIGHEST_NUMBER_FIELD_NUMBER: _ClassVar[int]
    name: str
    create_time: _timestamp_pb2.Timestamp
    api: _device_pb2.Api
    architecture: str
    memory: int
    objects: _containers.MessageMap[str, NamedObject]
    highest_buffer: int
    highest_program: int
    highest_graph: int
    highest_tensor: int
    highest_timer: int
    highest_model: int
    highest_number: int
    def __init__(self, name: _Optional[str] = ..., create_time: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., api: _Optional[_Union[_device_pb2.Api, str]] = ..., architecture: _Optional[str] = ..., memory: _Optional[int] = ..., objects: _Optional[_Mapping[str, NamedObject]] = ..., highest_buffer: _Optional[int] = ..., highest_program: _Optional[int] = ..., highest_graph: _Optional[int] = ..., highest_tensor: _Optional[int] = ..., highest_timer: _Optional[int] = ..., highest_model: _Optional[int] = ..., highest_number: _Optional[int] = ...) -> None: ...

class NamedObject(_message.Message):
    __slots__ = ("buffer", "program", "graph", "tensor", "model", "offset", "size", "dtype", "shape", "parameters", "note")
    BUFFER_FIELD_NUMBER: _ClassVar[int]
    PROGRAM_FIELD_NUMBER: _ClassVar[int]
    GRAPH_FIELD_NUMBER: _ClassVar[int]
    TENSOR_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    PARAMETERS_FIELD_NUMBER: _ClassVar[int]
    NOTE_FIELD_NUMBER: _ClassVar[int]
    buffer: int
    program: int
    graph: int
    tensor: int
    model: int
    offset: int
    size: int
    dtype: _tensor_pb2.Dtype
    shape: _containers.RepeatedScalarFieldContainer[int]
    parameters: _containers.RepeatedScalarFieldContainer[str]
    note: str
    def __init__(self, buffer: _Optional[int] = ..., program: _Optional[int] = ..., graph: _Optional[int] = ..., tensor: _Optional[int] = ..., model: _Optional[int] = ..., offset: _Optional[int] = ..., size: _Optional[int] = ..., dtype: _Optional[_Union[_tensor_pb2.Dtype, str]] = ..., shape: _Optional[_Iterable[int]] = ..., parameters: _Optional[_Iterable[str]] = ..., note: _Optional[str] = ...) -> None: ...

class SaveCheckpointRequest(_message.Message):
    __slots__ = ("session_id", "name", "replace", "objects", "request_id")
    class ObjectsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: NamedObject
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[NamedObject, _Mapping]] = ...) -> None: ...
    SESSION_ID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    REPLACE_FIELD_NUMBER: _ClassVar[int]
    OBJECTS_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    session_id: str
    name: str
    replace: bool
    objects: _containers.MessageMap[str, NamedObject]
    request_id: str
    def __init__(self, session_id: _Optional[str] = ..., name: _Optional[str] = ..., replace: bool = ..., objects: _Optional[_Mapping[str, NamedObject]] = ..., request_id: _Optional[str] = ...) -> None: ...

class SaveCheckpointResponse(_message.Message):
    __slots__ = ("checkpoint",)
    CHECKPOINT_FIELD_NUMBER: _ClassVar[int]
    checkpoint: Checkpoint
    def __init__(self, checkpoint: _Optional[_Union[Checkpoint, _Mapping]] = ...) -> None: ...

class ListCheckpointsRequest(_message.Message):
    __slots__ = ("page_token", "page_size")
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    PAGE_SIZE_FIELD_NUMBER: _ClassVar[int]
    page_token: str
    page_size: int
    def __init__(self, page_token: _Optional[str] = ..., page_size: _Optional[int] = ...) -> None: ...

class ListCheckpointsResponse(_message.Message):
    __slots__ = ("checkpoints", "next_page_token")
    CHECKPOINTS_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    checkpoints: _containers.RepeatedCompositeFieldContainer[Checkpoint]
    next_page_token: str
    def __init__(self, checkpoints: _Optional[_Iterable[_Union[Checkpoint, _Mapping]]] = ..., next_page_token: _Optional[str] = ...) -> None: ...

class DeleteCheckpointRequest(_message.Message):
    __slots__ = ("name",)
    NAME_FIELD_NUMBER: _ClassVar[int]
    name: str
    def __init__(self, name: _Optional[str] = ...) -> None: ...

class DeleteCheckpointResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...
