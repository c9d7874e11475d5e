from farshore.v1 import batch_pb2 as _batch_pb2
from farshore.v1 import checkpoint_service_pb2 as _checkpoint_service_pb2
from farshore.v1 import device_pb2 as _device_pb2
from farshore.v1 import owner_pb2 as _owner_pb2
from google.protobuf import duration_pb2 as _duration_pb2
from google.protobuf import timestamp_pb2 as _timestamp_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class ListDevicesRequest(_message.Message):
    __slots__ = ("device",)
    DEVICE_FIELD_NUMBER: _ClassVar[int]
    device: _device_pb2.DeviceSelector
    def __init__(self, device: _Optional[_Union[_device_pb2.DeviceSelector, _Mapping]] = ...) -> None: ...

class ListDevicesResponse(_message.Message):
    __slots__ = ("devices",)
    DEVICES_FIELD_NUMBER: _ClassVar[int]
    devices: _containers.RepeatedCompositeFieldContainer[_device_pb2.Device]
    def __init__(self, devices: _Optional[_Iterable[_Union[_device_pb2.Device, _Mapping]]] = ...) -> None: ...

class OpenSessionRequest(_message.Message):
    __slots__ = ("device", "memory", "exclusive", "lease", "wait", "request_id", "recoverable", "pinned", "checkpoint", "max_replay", "blocking", "park")
    DEVICE_FIELD_NUMBER: _ClassVar[int]
    MEMORY_FIELD_NUMBER: _ClassVar[int]
    EXCLUSIVE_FIELD_NUMBER: _ClassVar[int]
    LEASE_FIELD_NUMBER: _ClassVar[int]
    WAIT_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    RECOVERABLE_FIELD_NUMBER: _ClassVar[int]
    PINNED_FIELD_NUMBER: _ClassVar[int]
    CHECKPOINT_FIELD_NUMBER: _ClassVar[int]
    MAX_REPLAY_FIELD_NUMBER: _ClassVar[int]
    BLOCKING_FIELD_NUMBER: _ClassVar[int]
    PARK_FIELD_NUMBER: _ClassVar[int]
    device: _device_pb2.DeviceSelector
    memory: int
    exclusive: bool
    lease: _duration_pb2.Duration
    wait: _duration_pb2.Duration
    request_id: str
    recoverable: bool
    pinned: bool
    checkpoint: str
    max_replay: _duration_pb2.Duration
    blocking: bool
    park: bool
    def __init__(self, device: _Optional[_Union[_device_pb2.DeviceSelector, _Mapping]] = ..., memory: _Optional[int] = ..., exclusive: bool = ..., lease: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., wait: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., request_id: _Optional[str] = ..., recoverable: bool = ..., pinned: bool = ..., checkpoint: _Optional[str] = ..., max_replay: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., blocking: bool = ..., park: bool = ...) -> None: ...

class OpenSessionResponse(_message.Message):
    __slots__ = ("session_id", "device", "direct_address", "direct_credential", "lease", "checkpoint")
    SESSION_ID_FIELD_NUMBER: _ClassVar[int]
    DEVICE_FIELD_NUMBER: _ClassVar[int]
    DIRECT_ADDRESS_FIELD_NUMBER: _ClassVar[int]
    DIRECT_CREDENTIAL_FIELD_NUMBER: _ClassVar[int]
    LEASE_FIELD_NUMBER: _ClassVar[int]
    CHECKPOINT_FIELD_NUMBER: _ClassVar[int]
    session_id: str
    device: _device_pb2.Device
    direct_address: str
    direct_credential: str
    lease: _duration_pb2.Duration
    checkpoint: _checkpoint_service_pb2.Checkpoint
    def __init__(self, session_id: _Optional[str] = ..., device: _Optional[_Union[_device_pb2.Device, _Mapping]] = ..., direct_address: _Optional[str] = ..., direct_credential: _Optional[str] = ..., lease: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., checkpoint: _Optional[_Union[_checkpoint_service_pb2.Checkpoint, _Mapping]] = ...) -> None: ...

class OpenGangRequest(_message.Message):
    __slots__ = ("session", "count")
    SESSION_FIELD_NUMBER: _ClassVar[int]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    session: OpenSessionRequest
    count: int
    def __init__(self, session: _Optional[_Union[OpenSessionRequest, _Mapping]] = ..., count: _Optional[int] = ...) -> None: ...

class OpenGangResponse(_message.Message):
    __slots__ = ("sessions",)
    SESSIONS_FIELD_NUMBER: _ClassVar[int]
    sessions: _containers.RepeatedCompositeFieldContainer[OpenSessionResponse]
    def __init__(self, sessions: _Optional[_Iterable[_Union[OpenSessionResponse, _Mapping]]] = ...) -> None: ...

class LocateSessionRequest(_message.Message):
    __slots__ = ("session_id", "wait")
    SESSION_ID_FIELD_NUMBER: _ClassVar[int]
    WAIT_FIELD_NUMBER: _ClassVar[int]
    session_id: str
    wait: _duration_pb2.Duration
    def __init__(self, session_id: _Optional[str] = ..., wait: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ...) -> None: ...

class LocateSessionResponse(_message.Message):
    __slots__ = ("direct_address", "direct_credential")
    DIRECT_ADDRESS_FIELD_NUMBER: _ClassVar[int]
    DIRECT_CREDENTIAL_FIELD_NUMBER: _ClassVar[int]
    direct_address: str
    direct_credential: str
    def __init__(self, direct_address: _Optional[str] = ..., direct_credential: _Optional[str] = ...) -> None: ...

class GetSessionRequest(_message.Message):
    __slots__ = ("session_id",)
    SESSION_ID_FIELD_NUMBER: _ClassVar[int]
    session_id: str
    def __init__(self, session_id: _Optional[str] = ...) -> None: ...

class GetSessionResponse(_message.Message):
    __slots__ = ("session",)
    SESSION_FIELD_NUMBER: _ClassVar[int]
    session: Session
    def __init__(self, session: _Optional[_Union[Session, _Mapping]] = ...) -> None: ...

class Session(_message.Message):
    __slots__ = ("session_id", "device", "worker", "end_reason", "next_sequence", "memory_used", "memory_budget", "exclusive", "recoverable", "pinned", "epoch", "waiting_for", "job_id", "pinned_reason", "holding_device", "parked", "tenant", "owner", "create_time", "memory_reserved", "replayed_launches")
    SESSION_ID_FIELD_NUMBER: _ClassVar[int]
    DEVICE_FIELD_NUMBER: _ClassVar[int]
    WORKER_FIELD_NUMBER: _ClassVar[int]
    END_REASON_FIELD_NUMBER: _ClassVar[int]
    NEXT_SEQUENCE_FIELD_NUMBER: _ClassVar[int]
    MEMORY_USED_FIELD_NUMBER: _ClassVar[int]
    MEMORY_BUDGET_FIELD_NUMBER: _ClassVar[int]
    EXCLUSIVE_FIELD_NUMBER: _ClassVar[int]
    RECOVERABLE_FIELD_NUMBER: _ClassVar[int]
    PINNED_FIELD_NUMBER: _ClassVar[int]
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    WAITING_FOR_FIELD_NUMBER: _ClassVar[int]
    JOB_ID_FIELD_NUMBER: _ClassVar[int]
    PINNED_REASON_FIELD_NUMBER: _ClassVar[int]
    HOLDING_DEVICE_FIELD_NUMBER: _ClassVar[int]
    PARKED_FIELD_NUMBER: _ClassVar[int]
    TENANT_FIELD_NUMBER: _ClassVar[int]
    OWNER_FIELD_NUMBER: _ClassVar[int]
    CREATE_TIME_FIELD_NUMBER: _ClassVar[int]
    MEMORY_RESERVED_FIELD_NUMBER: _ClassVar[int]
    REPLAYED_LAUNCHES_FIELD_NUMBER: _ClassVar[int]
    session_id: str
    device: str
    worker: str
    end_reason: str
    next_sequence: int
    memory_used: int
    memory_budget: int
    exclusive: bool
    recoverable: bool
    pinned: bool
    epoch: int
    waiting_for: str
    job_id: str
    pinned_reason: str
    holding_device: _duration_pb2.Duration
    parked: bool
    tenant: str
    owner: _owner_pb2.Owner
    create_time: _timestamp_pb2.Timestamp
    memory_reserved: int
    replayed_launches: int
    def __init__(self, session_id: _Optional[str] = ..., device: _Optional[str] = ..., worker: _Optional[str] = ..., end_reason: _Optional[str] = ..., next_sequence: _Optional[int] = ..., memory_used: _Optional[int] = ..., memory_budget: _Optional[int] = ..., exclusive: bool = ..., recoverable: bool = ..., pinned: bool = ..., epoch: _Optional[int] = ..., waiting_for: _Optional[str] = ..., job_id: _Optional[str] = ..., pinned_reason: _Optional[str] = ..., holding_device: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., parked: bool = ..., tenant: _Optional[str] = ..., owner: _Optional[_Union[_owner_pb2.Owner, _Mapping]] = ..., create_time: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., memory_reserved: _Optional[int] = ..., replayed_launches: _Optional[int] = ...) -> None: ...

class StreamRequest(_message.Message):
    __slots__ = ("batch", "ping")
    BATCH_FIELD_NUMBER: _ClassVar[int]
    PING_FIELD_NUMBER: _ClassVar[int]
    batch: _batch_pb2.SubmitRequest
    ping: bool
    def __init__(self, batch: _Optional[_Union[_batch_pb2.SubmitRequest, _Mapping]] = ..., ping: bool = ...) -> None: ...

class StreamResponse(_message.Message):
    __slots__ = ("reply", "pong")
    REPLY_FIELD_NUMBER: _ClassVar[int]
    PONG_FIELD_NUMBER: _ClassVar[int]
    reply: _batch_pb2.SubmitResponse
    pong: bool
    def __init__(self, reply: _Optional[_Union[_batch_pb2.SubmitResponse, _Mapping]] = ..., pong: bool = ...) -> None: ...

class UploadRequest(_message.Message):
    __slots__ = ("session_id", "bulk", "offset", "data")
    SESSION_ID_FIELD_NUMBER: _ClassVar[int]
    BULK_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    session_id: str
    bulk: int
    offset: int
    data: bytes
    def __init__(self, session_id: _Optional[str] = ..., bulk: _Optional[int] = ..., offset: _Optional[int] = ..., data: _Optional[bytes] = ...) -> None: ...

class UploadResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class DownloadRequest(_message.Message):
    __slots__ = ("session_id", "bulk", "offset", "size")
    SESSION_ID_FIELD_NUMBER: _ClassVar[int]
    BULK_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    session_id: str
    bulk: int
    offset: int
    size: int
    def __init__(self, session_id: _Optional[str] = ..., bulk: _Optional[int] = ..., offset: _Optional[int] = ..., size: _Optional[int] = ...) -> None: ...

class DownloadResponse(_message.Message):
    __slots__ = ("offset", "data")
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    offset: int
    data: bytes
    def __init__(self, offset: _Optional[int] = ..., data: _Optional[bytes] = ...) -> None: ...

class FinishDownloadRequest(_message.Message):
    __slots__ = ("session_id", "bulk")
    SESSION_ID_FIELD_NUMBER: _ClassVar[int]
    BULK_FIELD_NUMBER: _ClassVar[int]
    session_id: str
    bulk: int
    def __init__(self, session_id: _Optional[str] = ..., bulk: _Optional[int] = ...) -> None: ...

class FinishDownloadResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class CloseSessionRequest(_message.Message):
    __slots__ = ("session_id",)
    SESSION_ID_FIELD_NUMBER: _ClassVar[int]
    session_id: str
    def __init__(self, session_id: _Optional[str] = ...) -> None: ...

class CloseSessionResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...
