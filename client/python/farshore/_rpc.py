"""Connections to one server, and the retrying of calls on them."""

import contextlib
import os
import random
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import grpc
from google.protobuf import message, message_factory

from farshore import _credentials, _errors, _fast_grpc, _grpcio, _public_grpc, _transport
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
# One connection moves under 2 GB/s, so large data is spread over this many.
BULK_CONNECTIONS = 4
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
    ("grpc.keepalive_timeout_ms", 20_000),
    ("grpc.http2.ping_timeout_ms", 20_000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.http2.max_frame_size", 4 * MIB),
    ("grpc.http2.lookahead_bytes", 4 * MIB),
    ("grpc.http2.bdp_probe", 0),
    ("grpc.enable_channelz", 0),
)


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

    def __init__(self, address: str, credentials: _credentials.Credentials, name: str) -> None:
        # Never send loopback through a proxy, where it would mean the proxy's machine.
        proxied = not address.startswith(("127.", "localhost:", "[::1]:"))
        self._options: list[tuple[str, int | str]] = list(_CHANNEL_OPTIONS)
        self._options.append(("grpc.enable_http_proxy", int(proxied)))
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
        return self._channel().stream(_path(name), self._token + metadata)

    def replies(
        self, name: str, requests: Iterable[bytes], metadata: Metadata = ()
    ) -> Iterator[Any]:
        """Sends serialised requests on a stream, and returns an iterator of its replies."""
        stream = self.stream(name, metadata)
        for request in requests:
            if not stream.send(request):
                break
        stream.finish_sending()
        return (_parse(name, reply) for reply in iter(stream.receive, None))

    def _channel(self) -> _transport.Channel:
        own = transport()
        return self._channels.get(own) or self._channels.setdefault(
            own, own.connect(self._address, self._options, self._credentials)
        )


def field_header(field: int, size: int) -> bytes:
    """What precedes the `size` bytes of a field with a number below 16."""
    # The length is a varint, as `offset` is after its one-byte tag.
    length = device_service_pb2.UploadRequest(offset=size).SerializeToString()[1:]
    return bytes([field << 3 | 2]) + length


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
        self.control = Connection(address, credentials, name)
        self.bulk = [Connection(address, credentials, name) for _ in range(BULK_CONNECTIONS)]


class Backoff:
    """Exponential backoff for one call, for `patience` seconds from its first failure."""

    def __init__(self, patience: float) -> None:
        self._patience = patience
        self.reset()

    def reset(self) -> None:
        self._deadline = float("inf")
        self._pause = 0.01

    def pause_or_raise(self, failure: CallError, server: Endpoint) -> None:
        """Returns when the call can be made again, or raises its error."""
        # A server that stops cancels its calls.
        transient = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED)
        if failure.code not in transient:
            raise _errors.from_call(failure) from None
        self._deadline = min(self._deadline, time.monotonic() + self._patience)
        if time.monotonic() >= self._deadline:
            raise _errors.UnavailableError(
                f"the server at {server.address} is unavailable: {failure.details}"
            ) from None
        transport().sleep(self._pause * random.uniform(0.5, 1))
        self._pause = min(2 * self._pause, 0.25)


class Scheduler(Endpoint):
    """The connections to the scheduler, whose address is the cluster's."""

    def __init__(
        self, address: str, credentials: _credentials.Credentials, patience: float
    ) -> None:
        super().__init__(address, credentials)
        self.patience = patience

    def retry(self, attempt: Callable[[], T]) -> T:
        backoff = Backoff(self.patience)
        while True:
            try:
                return attempt()
            except CallError as failure:
                backoff.pause_or_raise(failure, self)

    def call(self, name: str, request: message.Message) -> Any:
        """Makes a unary call that is safe to repeat."""
        return self.retry(lambda: self.control.call(name, request))
