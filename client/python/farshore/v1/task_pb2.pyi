from farshore.v1 import device_pb2 as _device_pb2
from farshore.v1 import ops_pb2 as _ops_pb2
from farshore.v1 import tensor_pb2 as _tensor_pb2
from farshore.v1 import texture_pb2 as _texture_pb2
from google.protobuf import duration_pb2 as _duration_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Verdict(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    VERDICT_UNSPECIFIED: _ClassVar[Verdict]
    VERDICT_SUCCEEDED: _ClassVar[Verdict]
    VERDICT_COMPILE_FAILED: _ClassVar[Verdict]
    VERDICT_WRONG: _ClassVar[Verdict]
    VERDICT_FAULT: _ClassVar[Verdict]
    VERDICT_TIMEOUT: _ClassVar[Verdict]
    VERDICT_INVALID: _ClassVar[Verdict]
    VERDICT_OUT_OF_MEMORY: _ClassVar[Verdict]
    VERDICT_LOST: _ClassVar[Verdict]
    VERDICT_SKIPPED: _ClassVar[Verdict]
    VERDICT_UNREADABLE: _ClassVar[Verdict]
VERDICT_UNSPECIFIED: Verdict
VERDICT_SUCCEEDED: Verdict
VERDICT_COMPILE_FAILED: Verdict
VERDICT_WRONG: Verdict
VERDICT_FAULT: Verdict
VERDICT_TIMEOUT: Verdict
VERDICT_INVALID: Verdict
VERDICT_OUT_OF_MEMORY: Verdict
VERDICT_LOST: Verdict
VERDICT_SKIPPED: Verdict
VERDICT_UNREADABLE: Verdict

class Task(_message.Message):
    __slots__ = ("name", "device", "programs", "buffers", "steps", "outputs", "timeout", "isolated", "input_error")
    NAME_FIELD_NUMBER: _ClassVar[int]
    DEVICE_FIELD_NUMBER: _ClassVar[int]
    PROGRAMS_FIELD_NUMBER: _ClassVar[int]
    BUFFERS_FIELD_NUMBER: _ClassVar[int]
    STEPS_FIELD_NUMBER: _ClassVar[int]
    OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    TIMEOUT_FIELD_NUMBER: _ClassVar[int]
    ISOLATED_FIELD_NUMBER: _ClassVar[int]
    INPUT_ERROR_FIELD_NUMBER: _ClassVar[int]
    name: str
    device: _device_pb2.DeviceSelector
    programs: _containers.RepeatedCompositeFieldContainer[TaskProgram]
    buffers: _containers.RepeatedCompositeFieldContainer[TaskBuffer]
    steps: _containers.RepeatedCompositeFieldContainer[TaskStep]
    outputs: _containers.RepeatedCompositeFieldContainer[TaskOutput]
    timeout: _duration_pb2.Duration
    isolated: bool
    input_error: str
    def __init__(self, name: _Optional[str] = ..., device: _Optional[_Union[_device_pb2.DeviceSelector, _Mapping]] = ..., programs: _Optional[_Iterable[_Union[TaskProgram, _Mapping]]] = ..., buffers: _Optional[_Iterable[_Union[TaskBuffer, _Mapping]]] = ..., steps: _Optional[_Iterable[_Union[TaskStep, _Mapping]]] = ..., outputs: _Optional[_Iterable[_Union[TaskOutput, _Mapping]]] = ..., timeout: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., isolated: bool = ..., input_error: _Optional[str] = ...) -> None: ...

class TaskList(_message.Message):
    __slots__ = ("tasks",)
    TASKS_FIELD_NUMBER: _ClassVar[int]
    tasks: _containers.RepeatedCompositeFieldContainer[Task]
    def __init__(self, tasks: _Optional[_Iterable[_Union[Task, _Mapping]]] = ...) -> None: ...

class TaskProgram(_message.Message):
    __slots__ = ("sources", "files", "label")
    SOURCES_FIELD_NUMBER: _ClassVar[int]
    FILES_FIELD_NUMBER: _ClassVar[int]
    LABEL_FIELD_NUMBER: _ClassVar[int]
    sources: _containers.RepeatedCompositeFieldContainer[_ops_pb2.ProgramAlloc]
    files: _containers.RepeatedScalarFieldContainer[str]
    label: str
    def __init__(self, sources: _Optional[_Iterable[_Union[_ops_pb2.ProgramAlloc, _Mapping]]] = ..., files: _Optional[_Iterable[str]] = ..., label: _Optional[str] = ...) -> None: ...

class TaskBuffer(_message.Message):
    __slots__ = ("size", "data", "label")
    SIZE_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    LABEL_FIELD_NUMBER: _ClassVar[int]
    size: int
    data: TaskData
    label: str
    def __init__(self, size: _Optional[int] = ..., data: _Optional[_Union[TaskData, _Mapping]] = ..., label: _Optional[str] = ...) -> None: ...

class TaskData(_message.Message):
    __slots__ = ("content", "outputs")
    CONTENT_FIELD_NUMBER: _ClassVar[int]
    OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    content: _ops_pb2.Content
    outputs: _containers.RepeatedCompositeFieldContainer[OutputOfTask]
    def __init__(self, content: _Optional[_Union[_ops_pb2.Content, _Mapping]] = ..., outputs: _Optional[_Iterable[_Union[OutputOfTask, _Mapping]]] = ...) -> None: ...

class OutputOfTask(_message.Message):
    __slots__ = ("task", "output")
    TASK_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_FIELD_NUMBER: _ClassVar[int]
    task: int
    output: int
    def __init__(self, task: _Optional[int] = ..., output: _Optional[int] = ...) -> None: ...

class TaskStep(_message.Message):
    __slots__ = ("run", "time", "compare", "op", "reduce", "label")
    RUN_FIELD_NUMBER: _ClassVar[int]
    TIME_FIELD_NUMBER: _ClassVar[int]
    COMPARE_FIELD_NUMBER: _ClassVar[int]
    OP_FIELD_NUMBER: _ClassVar[int]
    REDUCE_FIELD_NUMBER: _ClassVar[int]
    LABEL_FIELD_NUMBER: _ClassVar[int]
    run: _ops_pb2.ProgramExec
    time: TimeStep
    compare: CompareStep
    op: OpStep
    reduce: _texture_pb2.Reduce
    label: str
    def __init__(self, run: _Optional[_Union[_ops_pb2.ProgramExec, _Mapping]] = ..., time: _Optional[_Union[TimeStep, _Mapping]] = ..., compare: _Optional[_Union[CompareStep, _Mapping]] = ..., op: _Optional[_Union[OpStep, _Mapping]] = ..., reduce: _Optional[_Union[_texture_pb2.Reduce, _Mapping]] = ..., label: _Optional[str] = ...) -> None: ...

class OpStep(_message.Message):
    __slots__ = ("op", "inputs", "outputs")
    OP_FIELD_NUMBER: _ClassVar[int]
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    op: _tensor_pb2.TensorOp
    inputs: _containers.RepeatedCompositeFieldContainer[_tensor_pb2.TensorView]
    outputs: _containers.RepeatedCompositeFieldContainer[_tensor_pb2.TensorView]
    def __init__(self, op: _Optional[_Union[_tensor_pb2.TensorOp, _Mapping]] = ..., inputs: _Optional[_Iterable[_Union[_tensor_pb2.TensorView, _Mapping]]] = ..., outputs: _Optional[_Iterable[_Union[_tensor_pb2.TensorView, _Mapping]]] = ...) -> None: ...

class TimeStep(_message.Message):
    __slots__ = ("launch", "warm_up", "repeats")
    LAUNCH_FIELD_NUMBER: _ClassVar[int]
    WARM_UP_FIELD_NUMBER: _ClassVar[int]
    REPEATS_FIELD_NUMBER: _ClassVar[int]
    launch: _ops_pb2.ProgramExec
    warm_up: int
    repeats: int
    def __init__(self, launch: _Optional[_Union[_ops_pb2.ProgramExec, _Mapping]] = ..., warm_up: _Optional[int] = ..., repeats: _Optional[int] = ...) -> None: ...

class CompareStep(_message.Message):
    __slots__ = ("buffer", "dtype", "reference", "absolute", "relative")
    BUFFER_FIELD_NUMBER: _ClassVar[int]
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    REFERENCE_FIELD_NUMBER: _ClassVar[int]
    ABSOLUTE_FIELD_NUMBER: _ClassVar[int]
    RELATIVE_FIELD_NUMBER: _ClassVar[int]
    buffer: int
    dtype: _tensor_pb2.Dtype
    reference: TaskData
    absolute: float
    relative: float
    def __init__(self, buffer: _Optional[int] = ..., dtype: _Optional[_Union[_tensor_pb2.Dtype, str]] = ..., reference: _Optional[_Union[TaskData, _Mapping]] = ..., absolute: _Optional[float] = ..., relative: _Optional[float] = ...) -> None: ...

class TaskOutput(_message.Message):
    __slots__ = ("buffer", "name", "note", "content")
    BUFFER_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    NOTE_FIELD_NUMBER: _ClassVar[int]
    CONTENT_FIELD_NUMBER: _ClassVar[int]
    buffer: int
    name: str
    note: str
    content: _ops_pb2.Content
    def __init__(self, buffer: _Optional[int] = ..., name: _Optional[str] = ..., note: _Optional[str] = ..., content: _Optional[_Union[_ops_pb2.Content, _Mapping]] = ...) -> None: ...

class TaskResult(_message.Message):
    __slots__ = ("task", "name", "verdict", "message", "cached", "device", "device_name", "outputs", "comparisons", "timings", "launch_times", "log")
    TASK_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    VERDICT_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    CACHED_FIELD_NUMBER: _ClassVar[int]
    DEVICE_FIELD_NUMBER: _ClassVar[int]
    DEVICE_NAME_FIELD_NUMBER: _ClassVar[int]
    OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    COMPARISONS_FIELD_NUMBER: _ClassVar[int]
    TIMINGS_FIELD_NUMBER: _ClassVar[int]
    LAUNCH_TIMES_FIELD_NUMBER: _ClassVar[int]
    LOG_FIELD_NUMBER: _ClassVar[int]
    task: int
    name: str
    verdict: Verdict
    message: str
    cached: bool
    device: str
    device_name: str
    outputs: _containers.RepeatedCompositeFieldContainer[TaskOutput]
    comparisons: _containers.RepeatedCompositeFieldContainer[Comparison]
    timings: _containers.RepeatedCompositeFieldContainer[Timing]
    launch_times: _containers.RepeatedCompositeFieldContainer[_duration_pb2.Duration]
    log: str
    def __init__(self, task: _Optional[int] = ..., name: _Optional[str] = ..., verdict: _Optional[_Union[Verdict, str]] = ..., message: _Optional[str] = ..., cached: bool = ..., device: _Optional[str] = ..., device_name: _Optional[str] = ..., outputs: _Optional[_Iterable[_Union[TaskOutput, _Mapping]]] = ..., comparisons: _Optional[_Iterable[_Union[Comparison, _Mapping]]] = ..., timings: _Optional[_Iterable[_Union[Timing, _Mapping]]] = ..., launch_times: _Optional[_Iterable[_Union[_duration_pb2.Duration, _Mapping]]] = ..., log: _Optional[str] = ...) -> None: ...

class Comparison(_message.Message):
    __slots__ = ("wrong", "worst_error")
    WRONG_FIELD_NUMBER: _ClassVar[int]
    WORST_ERROR_FIELD_NUMBER: _ClassVar[int]
    wrong: int
    worst_error: float
    def __init__(self, wrong: _Optional[int] = ..., worst_error: _Optional[float] = ...) -> None: ...

class Timing(_message.Message):
    __slots__ = ("median", "least", "most")
    MEDIAN_FIELD_NUMBER: _ClassVar[int]
    LEAST_FIELD_NUMBER: _ClassVar[int]
    MOST_FIELD_NUMBER: _ClassVar[int]
    median: float
    least: float
    most: float
    def __init__(self, median: _Optional[float] = ..., least: _Optional[float] = ..., most: _Optional[float] = ...) -> None: ...
