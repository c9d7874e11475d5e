from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Optional as _Optional

DESCRIPTOR: _descriptor.FileDescriptor

class Owner(_message.Message):
    __slots__ = ("token_id", "token_note", "host", "address")
    TOKEN_ID_FIELD_NUMBER: _ClassVar[int]
    TOKEN_NOTE_FIELD_NUMBER: _ClassVar[int]
    HOST_FIELD_NUMBER: _ClassVar[int]
    ADDRESS_FIELD_NUMBER: _ClassVar[int]
    token_id: str
    token_note: str
    host: str
    address: str
    def __init__(self, token_id: _Optional[str] = ..., token_note: _Optional[str] = ..., host: _Optional[str] = ..., address: _Optional[str] = ...) -> None: ...
