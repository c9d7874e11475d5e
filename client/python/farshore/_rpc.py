"""Connections to one server, and the retrying of calls on them."""

import contextlib
import math
import os
import random
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import grpc
from google.protobuf import message, message_factory

from farshore import _credentials, _errors, _fast_grpc, _grpcio, _public_grpc, _transport, _wire
from farshore._transport import CallError, Metadata
from farshore.v1 import (
    blob_service_pb2,
    checkpoint_service_pb2,
    cluster_service_pb2,
    device_service_pb2,
    job_service_pb2,
    trace_service_pb2,
)

T = TypeVar("T")

MIB = 1 << 20
# The longest duration that the contract takes.
MAX_SECONDS = 24 * 3600
# Large data is spread over this many. One moves under 2 GB/s, and about 3 MiB a round trip.
_BULK_CONNECTIONS = 8
# A call that a proxy cuts after this long has met a timeout, which the next attempt outlasts.
_LONG_CALL_SECONDS = 1
_MAX_QUICK_RESETS = 5
# Every worker's certificate has this name, whatever its address.
WORKER_NAME = "server.farshore.internal"

_METHODS = {
    method.name: method
    for module in (
        blob_service_pb2,
        checkpoint_service_pb2,
        cluster_service_pb2,
        device_service_pb2,
        job_service_pb2,
        trace_service_pb2,
    )
    for service in module.DESCRIPTOR.services_by_name.values()
    for method in service.methods
}

_CHANNEL_OPTIONS = (
    ("grpc.use_local_subchannel_pool", 1),
    # Callers retry by themselves, since they may switch paths.
    ("grpc.enable_retries", 0),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.dns_min_time_between_resolutions_ms", 1000),
    ("grpc.keepalive_time_ms", 10_000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.http2.max_frame_size", 4 * MIB),
    ("grpc.http2.lookahead_bytes", 4 * MIB),
    # Without this, some versions keep a connection's window at 64 KiB.
    ("grpc.http2.bdp_probe", 1),
    ("grpc.enable_channelz", 0),
)
_PING_TIMEOUT_MS = 20_000
# HTTP/2's pings queue behind data, of which a slow link can hold a minute's worth.
_BULK_PING_TIMEOUT_MS = 120_000


_lock = threading.RLock()
# The transports inherited through forks, and last this process's own, once it has one.
_transports: list[_transport.Transport] = []

if hasattr(os, "register_at_fork"):
    # A child must not inherit a half-loaded transport.
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


def transport() -> _transport.Transport:
    """Returns this process's transport, which is chosen on first use."""
    # Compare process ids, since a server that embeds Python may fork without running hooks.
    if not _transports or _transports[-1].pid != os.getpid():
        with _lock:
            if not _transports or _transports[-1].pid != os.getpid():
                _transports.append(_new_transport())
    return _transports[-1]


def _new_transport() -> _transport.Transport:
    if _transports and isinstance(_transports[-1], _public_grpc.PublicTransport):
        raise _errors.Error(
            "a forked process cannot connect if its parent has connected through grpcio's public"
            " interface; use the start method 'spawn' or 'forkserver'"
        )
    choice = os.environ.get("FARSHORE_GRPC") or "auto"
    if choice not in ("auto", "public"):
        raise _errors.ArgumentError(f"FARSHORE_GRPC is {choice!r}, not 'auto' or 'public'")
    if choice == "auto" and _grpcio.is_tested(grpc.__version__):
        with contextlib.suppress(ImportError, OSError):
            return _fast_grpc.FastTransport()
    return _public_grpc.PublicTransport()


class Connection:
    """One channel, opened on first use. Calls go by their names in the contract, such as "Read".

    The server's certificate must have `name`, or if that is empty, the host in `address`.
    """

    def __init__(
        self, address: str, credentials: _credentials.Credentials, name: str, ping_timeout_ms: int
    ) -> None:
        # Never send loopback through a proxy, where it would mean the proxy's machine.
        proxied = not address.startswith(("127.", "localhost:", "[::1]:"))
        self._options: list[tuple[str, int | str]] = list(_CHANNEL_OPTIONS)
        self._options.append(("grpc.enable_http_proxy", int(proxied)))
        self._options.append(("grpc.keepalive_timeout_ms", ping_timeout_ms))
        self._options.append(("grpc.http2.ping_timeout_ms", ping_timeout_ms))
        if credentials.tls and name:
            self._options.append(("grpc.ssl_target_name_override", name))
        self._address, self._credentials = address, credentials
        # A forked child has another transport, and needs a channel of its own.
        self._channels: dict[_transport.Transport, _transport.Channel] = {}
        # Sent as plain metadata: gRPC's call credentials would run a thread for each call.
        self._token = credentials.metadata

    def call(
        self,
        name: str,
        request: message.Message,
        metadata: Metadata = (),
        timeout: float | None = None,
    ) -> Any:
        """Makes a unary call."""
        data, metadata = request.SerializeToString(), self._token + metadata
        return _parse(name, self._channel().unary(_path(name), data, metadata, timeout))

    def stream(self, name: str, metadata: Metadata = ()) -> _transport.Stream:
        return self._channel().stream(_path(name), self._token + metadata, None)

    def replies_to(
        self, name: str, request: message.Message, metadata: Metadata = ()
    ) -> Iterator[Any]:
        """Starts a call with one request, without waiting. Returns an iterator of its replies."""
        return (_parse(name, reply) for reply in self._serialized_replies(name, request, metadata))

    def data_from(
        self, name: str, request: message.Message, metadata: Metadata = ()
    ) -> Iterator[memoryview]:
        """Like `replies_to`, but gives each reply's `data`, which protobuf would copy twice."""
        data = _METHODS[name].output_type.fields_by_name["data"].number
        replies = self._serialized_replies(name, request, metadata)
        return (_wire.view_of(data, reply) for reply in replies)

    def send_all(self, name: str, requests: Iterable[bytes], metadata: Metadata = ()) -> None:
        """Sends serialised requests on a stream, and waits until the call has succeeded."""
        stream = self.stream(name, metadata)
        for request in requests:
            stream.post(request)
            # The next request may then reuse this one's memory.
            del request
            if not stream.flush():
                break
        stream.finish_sending()
        while stream.receive() is not None:
            pass

    def connect_soon(self) -> None:
        """Starts to connect, without waiting, unless the connection has been used."""

        def connect() -> None:
            with contextlib.suppress(CallError):
                self.call("GetVersion", cluster_service_pb2.GetVersionRequest(), timeout=10)

        if transport() not in self._channels:
            self._channel()
            # Python starts no thread while it exits.
            with contextlib.suppress(RuntimeError):
                threading.Thread(target=connect, daemon=True).start()

    def disconnect(self) -> None:
        """Makes the next call connect afresh."""
        self._channels.pop(transport(), None)

    def _serialized_replies(
        self, name: str, request: message.Message, metadata: Metadata
    ) -> Iterator[bytes]:
        data = request.SerializeToString()
        stream = self._channel().stream(_path(name), self._token + metadata, data)
        return iter(stream.receive, None)

    def _channel(self) -> _transport.Channel:
        own = transport()
        return self._channels.get(own) or self._channels.setdefault(
            own, own.connect(self._address, self._options, self._credentials)
        )


def _path(name: str) -> str:
    return f"/{_METHODS[name].containing_service.full_name}/{name}"


def _parse(name: str, reply: bytes) -> Any:
    return message_factory.GetMessageClass(_METHODS[name].output_type).FromString(reply)


class Endpoint:
    """The connections to one server."""

    def __init__(self, address: str, credentials: _credentials.Credentials, name: str = "") -> None:
        self.address = address
        self.credentials = credentials
        # For batches and small calls, which must not queue behind large data.
        self.control = Connection(address, credentials, name, _PING_TIMEOUT_MS)
        self._bulk = [
            Connection(address, credentials, name, _BULK_PING_TIMEOUT_MS)
            for _ in range(_BULK_CONNECTIONS)
        ]

    def bulk_connection(self, call: int) -> Connection:
        """The connection for one of several calls that run at once, which count from 0."""
        return self._bulk[call % len(self._bulk)]

    def connect_bulk(self) -> None:
        """Spares large data that will soon follow the two round trips of a new connection."""
        for connection in self._bulk:
            connection.connect_soon()


class Scheduler(Endpoint):
    """The connections to the scheduler, whose address is the cluster's."""

    def __init__(
        self, address: str, credentials: _credentials.Credentials, patience: float
    ) -> None:
        super().__init__(address, credentials)
        self.patience = patience

    def call(self, name: str, request: message.Message) -> Any:
        """Makes a unary call that is safe to repeat."""
        return Backoff(self).retry(lambda: self.control.call(name, request))

    def start_call(self, name: str, request: message.Message) -> Callable[[], Any]:
        """Like `call`, but returns at once, with a function that waits for the reply."""
        started = [self.control.replies_to(name, request)]

        def attempt() -> Any:
            [reply] = started.pop() if started else [self.control.call(name, request)]
            return reply

        return lambda: Backoff(self).retry(attempt)

    def answers(self) -> bool:
        try:
            self.control.call("GetVersion", cluster_service_pb2.GetVersionRequest(), timeout=5)
        except CallError:
            return False
        return True


class Backoff:
    """Decides whether and when one call is made again.

    It backs off exponentially, for `patience` seconds from the first failure. Time for which
    the process was stopped does not count.
    """

    def __init__(self, scheduler: Scheduler, patience: float | None = None) -> None:
        self._scheduler = scheduler
        self._patience = scheduler.patience if patience is None else patience
        self.reset()

    def reset(self) -> None:
        """For when the call has made progress."""
        self._deadline = math.inf
        self._pause = 0.01
        self._quick_resets = 0
        self._attempt_start = time.monotonic()

    def attempt_seconds(self) -> float:
        """The time since the latest attempt began, or made progress."""
        return time.monotonic() - self._attempt_start

    def retry(self, attempt: Callable[[], T]) -> T:
        """Tries until the scheduler answers. `attempt` must be safe to repeat."""
        while True:
            try:
                return attempt()
            except CallError as failure:
                self.pause_or_raise(failure)

    def pause_or_raise(self, failure: CallError) -> None:
        """Returns when a call to the scheduler can be made again, or raises its error."""
        cut = failure.is_reset or failure.is_disconnect
        # A server that stops cancels its calls.
        if not cut and failure.code not in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED):
            raise _errors.from_call(failure) from None
        lasted = self.attempt_seconds() >= _LONG_CALL_SECONDS and not failure.is_too_large
        if cut and lasted and self._scheduler.answers():
            self.reset()
            return
        if failure.is_reset and not lasted and self._scheduler.answers():
            self._count_quick_reset(failure)
        else:
            self._quick_resets = 0
            self._use_patience(failure)
        transport().sleep(self._pause * random.uniform(0.5, 1))
        self._pause = min(2 * self._pause, 0.25)
        self._attempt_start = time.monotonic()

    def _count_quick_reset(self, failure: CallError) -> None:
        self._quick_resets += 1
        if self._quick_resets >= _MAX_QUICK_RESETS:
            raise _errors.UnavailableError(
                f"the server at {self._scheduler.address} answers, but the same call was reset"
                f" {self._quick_resets} times in a row. The likely cause is a proxy's limit on a"
                f" request's size; in nginx, set client_max_body_size 0 ({failure.details})"
            ) from None

    def _use_patience(self, failure: CallError) -> None:
        now = transport().clock.now()
        self._deadline = min(self._deadline, now + self._patience)
        if now >= self._deadline:
            raise _errors.UnavailableError(
                f"the server at {self._scheduler.address} is unavailable: {failure.details}"
            ) from None
