"""The transport on grpcio's public interface, which works with any version of grpcio."""

import collections
import contextlib
import functools
import queue
import threading
from collections.abc import Callable, Iterator
from typing import Any

import grpc

from farshore._credentials import Credentials
from farshore._grpcio import without_fork_handlers
from farshore._transport import CallError, Metadata, Options, Transport


class PublicTransport(Transport):
    def __init__(self) -> None:
        with without_fork_handlers():
            grpc.insecure_channel("127.0.0.1:0").close()
        super().__init__()

    def connect(self, address: str, options: Options, credentials: Credentials) -> "_Channel":
        if not credentials.tls:
            return _Channel(self, grpc.insecure_channel(address, options))
        tls = grpc.ssl_channel_credentials(credentials.ca)
        return _Channel(self, grpc.secure_channel(address, tls, options))

    def sleep(self, seconds: float) -> None:
        # This call never connects, and polls until its deadline.
        unused = grpc.insecure_channel("127.0.0.1:0", [("grpc.enable_http_proxy", 0)])
        wait: Any = unused.unary_unary("/unused")
        with unused, contextlib.suppress(grpc.RpcError):
            wait(b"", seconds, wait_for_ready=True)


class _Channel:
    def __init__(self, transport: Transport, raw: grpc.Channel) -> None:
        self.transport, self._raw = transport, raw
        transport.when_dropped(self, raw.close)

    def unary(self, method: str, request: bytes, metadata: Metadata, timeout: float | None) -> Any:
        # This needs no new thread, so it also works while Python exits.
        call: Any = self._raw.unary_unary(method)
        try:
            return call(request, timeout, metadata)
        except grpc.RpcError as failure:
            raise CallError(failure.code(), failure.details()) from None

    def stream(self, method: str, metadata: Metadata, only_request: bytes | None) -> "_Stream":
        start: Any = functools.partial(self._raw.stream_stream(method), metadata=metadata)
        stream = _Stream(self, start)
        if only_request is not None:
            stream.post(only_request)
            stream.finish_sending()
        return stream


class _Stream:
    """Touches only queues: Ctrl-C inside grpcio's streaming code can hang the whole channel."""

    def __init__(self, channel: _Channel, start: Callable[[Iterator[bytes]], Any]) -> None:
        # The channel must stay open for as long as the call.
        self._channel, self._call = channel, _Call()
        channel.transport.when_dropped(self, self._call.cancel)
        threading.Thread(target=self._call.run, args=(start,), daemon=True).start()

    def post(self, message: bytes) -> None:
        self._call.unsent.append(None)
        self._call.requests.put(message)

    def flush(self) -> bool:
        call = self._call
        call.flushing = True
        while call.unsent and not call.ended:
            call.sent.get()
        call.flushing = False
        return not call.ended

    def finish_sending(self) -> None:
        self._call.requests.put(None)

    def receive(self, *, urgent: bool = False) -> bytes | None:
        reply = self._call.replies.get()
        if isinstance(reply, bytes):
            self._call.may_read.put(None)
            return reply
        self._call.replies.put(reply)
        if reply:
            raise CallError(*reply)
        return None

    def cancel(self) -> None:
        self._channel.transport.defer(self._call.cancel)


class _Call:
    """The part of a stream that runs on other threads. It reads one reply ahead."""

    def __init__(self) -> None:
        self.requests: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        # One entry for each request that has not left: a counter that needs no lock.
        self.unsent: collections.deque[None] = collections.deque()
        # Wakes the thread that is flushing.
        self.sent: queue.SimpleQueue[None] = queue.SimpleQueue()
        self.flushing = False
        # The last entry is None, or the status of a failed call.
        self.replies: queue.SimpleQueue[bytes | tuple[grpc.StatusCode, str | None] | None] = (
            queue.SimpleQueue()
        )
        self.may_read: queue.SimpleQueue[None] = queue.SimpleQueue()
        self.ended = False
        self._rpc: Any = None

    def run(self, start: Callable[[Iterator[bytes]], Any]) -> None:
        try:
            self._rpc = start(self._outgoing())
            if self.ended:
                self._rpc.cancel()
            if not self._rpc.add_callback(self._stop_sending):
                self._stop_sending()
            for reply in self._rpc:
                self.replies.put(reply)
                self.may_read.get()
            self.replies.put(None)
        except grpc.RpcError as failure:
            self.replies.put((failure.code(), failure.details()))
            # grpcio raises the call itself. Break that cycle, or the collector would finalise it.
            failure.__traceback__ = None
        except Exception as error:
            self.replies.put((grpc.StatusCode.INTERNAL, repr(error)))
        self._stop_sending()

    def cancel(self) -> None:
        self._stop_sending()
        if self._rpc:
            self._rpc.cancel()
        self.may_read.put(None)

    def _outgoing(self) -> Iterator[bytes]:
        for message in iter(self.requests.get, None):
            yield message
            self.unsent.pop()
            if self.flushing:
                self.sent.put(None)

    def _stop_sending(self) -> None:
        self.ended = True
        self.requests.put(None)
        self.sent.put(None)
