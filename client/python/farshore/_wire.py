"""Protobuf's wire format, for the paths where a message object would cost too much.

Serialised messages merge when they are joined, so a message can be put together from parts that
protobuf has serialised earlier.
"""

import functools

from farshore import _errors
from farshore.v1 import batch_pb2, ops_pb2

_VARINT, _FIXED64, _SIZED, _FIXED32 = 0, 1, 2, 5
_SHORT_VARINTS = [bytes((value,)) for value in range(0x80)]
_CONTINUED = [bytes((value,)) for value in range(0x80, 0x100)]


def varint(value: int) -> bytes:
    """`value` must not be negative."""
    if value < 0x80:
        return _SHORT_VARINTS[value]
    if value < 0x4000:
        return _CONTINUED[value & 0x7F] + _SHORT_VARINTS[value >> 7]
    groups = []
    while value >= 0x80:
        groups.append(value & 0x7F | 0x80)
        value >>= 7
    groups.append(value)
    return bytes(groups)


def varint_tag(field: int) -> bytes:
    return varint(field << 3 | _VARINT)


def fixed64_tag(field: int) -> bytes:
    return varint(field << 3 | _FIXED64)


@functools.lru_cache(maxsize=4096)
def header(field: int, size: int) -> bytes:
    """What precedes the `size` bytes of a field that holds bytes or a message."""
    return varint(field << 3 | _SIZED) + varint(size)


def field(number: int, value: bytes) -> bytes:
    return header(number, len(value)) + value


def batched(op: ops_pb2.Op) -> bytes:
    """Returns a SubmitRequest that has only `op`."""
    return field(batch_pb2.SubmitRequest.OPS_FIELD_NUMBER, op.SerializeToString())


def view_of(number: int, message: bytes) -> memoryview:
    """Returns a field that holds bytes, without copying it."""
    view = memoryview(message)
    found, at = view[:0], 0
    while at < len(message):
        tag, at = _read_varint(message, at)
        if tag & 7 == _VARINT:
            _, at = _read_varint(message, at)
        elif tag & 7 == _SIZED:
            size, at = _read_varint(message, at)
            if tag >> 3 == number:
                found = view[at : at + size]
            at += size
        elif tag & 7 in (_FIXED32, _FIXED64):
            at += 4 if tag & 7 == _FIXED32 else 8
        else:
            raise _malformed()
    if at > len(message):
        raise _malformed()
    return found


def _read_varint(message: bytes, start: int) -> tuple[int, int]:
    """Returns the value, and where it ends."""
    value = 0
    for count, byte in enumerate(message[start : start + 10]):
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return value, start + count + 1
    raise _malformed()


def _malformed() -> _errors.Error:
    return _errors.Error("the server sent a malformed message")
