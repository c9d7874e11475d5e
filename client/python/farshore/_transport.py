"""What the client needs from gRPC. _fast_grpc.py and _public_grpc.py each provide it."""

import abc
import os
import queue
import re
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import Protocol

import grpc

from farshore._clock import Clock
from farshore._credentials import Credentials

Metadata = tuple[tuple[str, str], ...]
Options = Sequence[tuple[str, int | str]]

# How gRPC words a stream that ended without a status of its own.
_RESET = re.compile(r"RST_STREAM|Stream removed|http2 header with status: (408|413|429|5\d\d)")
_DISCONNECTED = re.compile("Socket closed|Connection reset|End of TCP stream|Broken pipe|GOAWAY")


class CallError(Exception):
    """A call ended with a status other than OK."""

    def __init__(self, code: grpc.StatusCode, details: str | None) -> None:
        super().__init__(details)
        self.code, self.details = code, details or ""

    @property
    def is_reset(self) -> bool:
        """Whether a proxy reset the stream, or ended it with an HTTP status."""
        return bool(_RESET.search(self.details)) and not self.is_disconnect

    @property
    def is_disconnect(self) -> bool:
        """Whether the connection under the call broke."""
        return bool(_DISCONNECTED.search(self.details))

    @property
    def is_too_large(self) -> bool:
        return "http2 header with status: 413" in self.details


class Stream(Protocol):
    """A call of serialised messages. Dropping the stream cancels the call.

    Only `post` and `cancel` are thread-safe. After any exception, Ctrl-C included, only `cancel`
    works.
    """

    def post(self, message: bytes) -> None:
        """Queues a message. The queue only keeps moving while a thread is in another method."""

    def flush(self) -> bool:
        """Waits until all messages have left. After False, `receive` gives the reason."""

    def finish_sending(self) -> None:
        """Call `flush` first."""

    def receive(self, *, urgent: bool = False) -> bytes | None:
        """Returns None once the call has succeeded. Raises CallError if it failed.

        An `urgent` wait may keep a core busy for a moment, to return sooner.
        """

    def cancel(self) -> None: ...


class Channel(Protocol):
    """Thread-safe. Closes soon after its last reference goes."""

    def unary(
        self, method: str, request: bytes, metadata: Metadata, timeout: float | None
    ) -> bytes: ...

    def stream(self, method: str, metadata: Metadata, only_request: bytes | None) -> Stream:
        """Starts a call, without waiting for anything."""


class Transport(abc.ABC):
    """Opens channels, which work only in the process that created the transport."""

    def __init__(self) -> None:
        self.pid = os.getpid()
        self.clock = Clock()
        self._deferred: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()
        self._watched: dict[object, Callable[[], object]] = {}
        threading.Thread(target=self._clean_up, name="farshore-cleanup", daemon=True).start()

    @abc.abstractmethod
    def connect(self, address: str, options: Options, credentials: Credentials) -> Channel: ...

    @abc.abstractmethod
    def sleep(self, seconds: float) -> None:
        """Waits, and polls gRPC's sockets: channels only reconnect while some thread does."""

    def defer(self, cleanup: Callable[[], object]) -> None:
        """Runs `cleanup` on a thread. Takes no lock, since finalisers run under any, even gRPC's.

        A forked child lacks that thread, so it never touches its parent's gRPC objects.
        """
        self._deferred.put(cleanup)

    def when_dropped(self, owner: object, cleanup: Callable[[], object]) -> None:
        """Defers `cleanup` once `owner` is collected. Until then, even an exit keeps it alive."""
        self._watched[weakref.ref(owner, lambda key: self.defer(self._watched.pop(key)))] = cleanup

    def _clean_up(self) -> None:
        while True:
            self._deferred.get()()
