from farshore.v1 import tensor_pb2 as _tensor_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Api(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    API_UNSPECIFIED: _ClassVar[Api]
    API_CUDA: _ClassVar[Api]
    API_VULKAN: _ClassVar[Api]

class Language(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    LANGUAGE_UNSPECIFIED: _ClassVar[Language]
    LANGUAGE_CUDA: _ClassVar[Language]
    LANGUAGE_PTX: _ClassVar[Language]
    LANGUAGE_CUBIN: _ClassVar[Language]
    LANGUAGE_GLSL: _ClassVar[Language]
    LANGUAGE_WGSL: _ClassVar[Language]
    LANGUAGE_SPIRV: _ClassVar[Language]
API_UNSPECIFIED: Api
API_CUDA: Api
API_VULKAN: Api
LANGUAGE_UNSPECIFIED: Language
LANGUAGE_CUDA: Language
LANGUAGE_PTX: Language
LANGUAGE_CUBIN: Language
LANGUAGE_GLSL: Language
LANGUAGE_WGSL: Language
LANGUAGE_SPIRV: Language

class Device(_message.Message):
    __slots__ = ("id", "worker", "api", "name", "architecture", "driver", "uuid", "cpu", "memory", "labels", "languages", "features", "limits", "compilers", "integrated", "libraries", "pytorch", "clock_khz", "memory_clock_khz", "memory_bus_bits")
    class LabelsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    ID_FIELD_NUMBER: _ClassVar[int]
    WORKER_FIELD_NUMBER: _ClassVar[int]
    API_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    ARCHITECTURE_FIELD_NUMBER: _ClassVar[int]
    DRIVER_FIELD_NUMBER: _ClassVar[int]
    UUID_FIELD_NUMBER: _ClassVar[int]
    CPU_FIELD_NUMBER: _ClassVar[int]
    MEMORY_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    LANGUAGES_FIELD_NUMBER: _ClassVar[int]
    FEATURES_FIELD_NUMBER: _ClassVar[int]
    LIMITS_FIELD_NUMBER: _ClassVar[int]
    COMPILERS_FIELD_NUMBER: _ClassVar[int]
    INTEGRATED_FIELD_NUMBER: _ClassVar[int]
    LIBRARIES_FIELD_NUMBER: _ClassVar[int]
    PYTORCH_FIELD_NUMBER: _ClassVar[int]
    CLOCK_KHZ_FIELD_NUMBER: _ClassVar[int]
    MEMORY_CLOCK_KHZ_FIELD_NUMBER: _ClassVar[int]
    MEMORY_BUS_BITS_FIELD_NUMBER: _ClassVar[int]
    id: str
    worker: str
    api: Api
    name: str
    architecture: str
    driver: str
    uuid: str
    cpu: bool
    memory: int
    labels: _containers.ScalarMap[str, str]
    languages: _containers.RepeatedScalarFieldContainer[Language]
    features: _containers.RepeatedScalarFieldContainer[str]
    limits: DeviceLimits
    compilers: str
    integrated: bool
    libraries: str
    pytorch: str
    clock_khz: int
    memory_clock_khz: int
    memory_bus_bits: int
    def __init__(self, id: _Optional[str] = ..., worker: _Optional[str] = ..., api: _Optional[_Union[Api, str]] = ..., name: _Optional[str] = ..., architecture: _Optional[str] = ..., driver: _Optional[str] = ..., uuid: _Optional[str] = ..., cpu: bool = ..., memory: _Optional[int] = ..., labels: _Optional[_Mapping[str, str]] = ..., languages: _Optional[_Iterable[_Union[Language, str]]] = ..., features: _Optional[_Iterable[str]] = ..., limits: _Optional[_Union[DeviceLimits, _Mapping]] = ..., compilers: _Optional[str] = ..., integrated: bool = ..., libraries: _Optional[str] = ..., pytorch: _Optional[str] = ..., clock_khz: _Optional[int] = ..., memory_clock_khz: _Optional[int] = ..., memory_bus_bits: _Optional[int] = ...) -> None: ...

class DeviceLimits(_message.Message):
    __slots__ = ("max_buffer_size", "max_binding_size", "binding_alignment", "max_buffer_args", "max_groups", "max_threads", "max_threads_per_group", "max_shared_memory", "subgroup_size", "multiprocessors", "max_registers", "max_sessions", "matrix_shapes")
    MAX_BUFFER_SIZE_FIELD_NUMBER: _ClassVar[int]
    MAX_BINDING_SIZE_FIELD_NUMBER: _ClassVar[int]
    BINDING_ALIGNMENT_FIELD_NUMBER: _ClassVar[int]
    MAX_BUFFER_ARGS_FIELD_NUMBER: _ClassVar[int]
    MAX_GROUPS_FIELD_NUMBER: _ClassVar[int]
    MAX_THREADS_FIELD_NUMBER: _ClassVar[int]
    MAX_THREADS_PER_GROUP_FIELD_NUMBER: _ClassVar[int]
    MAX_SHARED_MEMORY_FIELD_NUMBER: _ClassVar[int]
    SUBGROUP_SIZE_FIELD_NUMBER: _ClassVar[int]
    MULTIPROCESSORS_FIELD_NUMBER: _ClassVar[int]
    MAX_REGISTERS_FIELD_NUMBER: _ClassVar[int]
    MAX_SESSIONS_FIELD_NUMBER: _ClassVar[int]
    MATRIX_SHAPES_FIELD_NUMBER: _ClassVar[int]
    max_buffer_size: int
    max_binding_size: int
    binding_alignment: int
    max_buffer_args: int
    max_groups: _containers.RepeatedScalarFieldContainer[int]
    max_threads: _containers.RepeatedScalarFieldContainer[int]
    max_threads_per_group: int
    max_shared_memory: int
    subgroup_size: int
    multiprocessors: int
    max_registers: int
    max_sessions: int
    matrix_shapes: _containers.RepeatedCompositeFieldContainer[MatrixShape]
    def __init__(self, max_buffer_size: _Optional[int] = ..., max_binding_size: _Optional[int] = ..., binding_alignment: _Optional[int] = ..., max_buffer_args: _Optional[int] = ..., max_groups: _Optional[_Iterable[int]] = ..., max_threads: _Optional[_Iterable[int]] = ..., max_threads_per_group: _Optional[int] = ..., max_shared_memory: _Optional[int] = ..., subgroup_size: _Optional[int] = ..., multiprocessors: _Optional[int] = ..., max_registers: _Optional[int] = ..., max_sessions: _Optional[int] = ..., matrix_shapes: _Optional[_Iterable[_Union[MatrixShape, _Mapping]]] = ...) -> None: ...

class MatrixShape(_message.Message):
    __slots__ = ("dtype", "rows", "columns", "depth")
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    COLUMNS_FIELD_NUMBER: _ClassVar[int]
    DEPTH_FIELD_NUMBER: _ClassVar[int]
    dtype: _tensor_pb2.Dtype
    rows: int
    columns: int
    depth: int
    def __init__(self, dtype: _Optional[_Union[_tensor_pb2.Dtype, str]] = ..., rows: _Optional[int] = ..., columns: _Optional[int] = ..., depth: _Optional[int] = ...) -> None: ...

class DeviceSelector(_message.Message):
    __slots__ = ("api", "name", "architecture", "labels", "worker", "id", "pytorch")
    class LabelsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    API_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    ARCHITECTURE_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    WORKER_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    PYTORCH_FIELD_NUMBER: _ClassVar[int]
    api: Api
    name: str
    architecture: str
    labels: _containers.ScalarMap[str, str]
    worker: str
    id: str
    pytorch: str
    def __init__(self, api: _Optional[_Union[Api, str]] = ..., name: _Optional[str] = ..., architecture: _Optional[str] = ..., labels: _Optional[_Mapping[str, str]] = ..., worker: _Optional[str] = ..., id: _Optional[str] = ..., pytorch: _Optional[str] = ...) -> None: ...
