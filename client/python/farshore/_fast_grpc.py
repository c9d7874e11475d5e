"""Channels and calls, on the layer below grpcio's public interface.

grpcio's own streams pass each message through two threads, and its event engine through
a third, which takes several times as long as the server and the device together. And its
channels cannot use a core of our own (see _grpc_core.py).
"""

import functools
import time
from collections.abc import Iterable
from typing import Any

import grpc

from farshore import _credentials, _grpc_core

# Once it has seen a large block freed, glibc keeps gRPC's buffers, where it would
# give each back to the system and fault its pages in again.
bytes(30 << 20)

_CODES = {code.value[0]: code for code in grpc.StatusCode}


def sleep(seconds: float) -> None:
    """Reads the process's sockets meanwhile: channels only reconnect while a thread does."""
    cygrpc = _grpc_core.current().cygrpc
    unused = cygrpc.Channel(b"127.0.0.1:0", (), None)
    unused.watch_connectivity_state(unused.check_connectivity_state(False), time.time() + seconds)
    # Not after Ctrl-C: it would wait for ever for the watch to end.
    unused.close(cygrpc.StatusCode.cancelled, "unused")


class Channel:
    """Only for the process that made it. It closes soon after its last reference goes."""

    def __init__(
        self,
        address: str,
        options: Iterable[tuple[str, int | str]],
        credentials: _credentials.Credentials,
    ) -> None:
        self.core = _grpc_core.current()
        cygrpc = self.core.cygrpc
        tls = cygrpc.SSLChannelCredentials(credentials.ca, None, None) if credentials.tls else None
        self.raw = cygrpc.Channel(address.encode(), options, tls)

    def __del__(self) -> None:
        # The collector can run this under any lock, gRPC's too, so it must take none.
        if hasattr(self, "raw"):
            cancelled = self.core.cygrpc.StatusCode.cancelled
            self.core.cleanups.put(functools.partial(self.raw.close, cancelled, "it was dropped"))


class _Failure(grpc.RpcError):
    def __init__(self, code: grpc.StatusCode, details: str) -> None:
        super().__init__(details)
        self._code = code

    def code(self) -> grpc.StatusCode:
        return self._code

    def details(self) -> str:
        return str(self)


class Stream:
    """A call of serialised messages, which its caller's thread drives.

    Not thread-safe, but for `cancel`. After any exception it is of no more use.
    """

    def __init__(
        self,
        channel: Channel,
        method: str,
        metadata: tuple[tuple[str, str], ...],
        timeout: float | None,
    ) -> None:
        # Waiting for more events than will come would read freed memory, so this is
        # never too high, wherever Ctrl-C strikes.
        self._events_due = 0
        self._channel = channel
        cygrpc = self._cygrpc = channel.core.cygrpc
        self._status = cygrpc.ReceiveStatusOnClientOperation(0)
        first = (
            cygrpc.SendInitialMetadataOperation(metadata, 0),
            cygrpc.ReceiveInitialMetadataOperation(0),
            self._status,
        )
        deadline = None if timeout is None else time.time() + timeout
        self._call = channel.raw.segregated_call(
            0, method.encode(), None, deadline, metadata, None, [((op,), op) for op in first]
        )
        self._events_due = len(first)

    def send(self, message: bytes) -> bool:
        """Returns once the message has left. If it cannot, `receive` says why."""
        return self._perform(self._cygrpc.SendMessageOperation(message, 0))

    def finish_sending(self) -> None:
        self._perform(self._cygrpc.SendCloseFromClientOperation(0))

    def receive(self) -> bytes | None:
        """None once the call has ended well. Raises grpc.RpcError if it failed."""
        read = self._cygrpc.ReceiveMessageOperation(0)
        if self._perform(read) and read.message() is not None:
            message: bytes = read.message()
            return message
        self._drain()
        code = _CODES.get(self._status.code(), grpc.StatusCode.UNKNOWN)
        if code != grpc.StatusCode.OK:
            raise _Failure(code, self._status.details())
        return None

    def cancel(self) -> None:
        self._call.cancel(self._cygrpc.StatusCode.cancelled, "the call was cancelled")

    def __del__(self) -> None:
        # As for a channel, it must take no lock.
        if self._events_due:
            self._channel.core.cleanups.put(self._end)

    def _end(self) -> None:
        self.cancel()
        self._drain()

    def _perform(self, operation: object) -> bool:
        if not self._events_due or not self._call.operate((operation,), operation):
            return False
        self._events_due += 1
        while (event := self._next_event()).tag is not operation:
            pass
        return bool(event.success)

    def _drain(self) -> None:
        while self._events_due:
            self._next_event()

    def _next_event(self) -> Any:
        due, self._events_due = self._events_due, 0
        event = self._call.next_event()
        self._events_due = due - 1
        return event
