"""Connections to one server, and how calls on them are tried again."""

import functools
import random
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import grpc
from google.protobuf import message, message_factory

from farshore import _credentials, _errors, _fast_grpc, _grpc_core
from farshore.v1 import (
    blob_service_pb2,
    checkpoint_service_pb2,
    cluster_service_pb2,
    device_service_pb2,
    job_service_pb2,
    trace_service_pb2,
)

T = TypeVar("T")
Metadata = tuple[tuple[str, str], ...]

MIB = 1 << 20
# One connection moves under 2 GB/s, so large data is spread over this many.
LANES = 4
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


def _path_of(name: str) -> str:
    return f"/{_METHODS[name].containing_service.full_name}/{name}"


class Connection:
    """One channel, whose calls go by the names that the contract gives them.

    The server's certificate has to have `name`, or without one the host in `address`.
    """

    def __init__(self, address: str, credentials: _credentials.Credentials, name: str) -> None:
        # A proxy's loopback is another machine's.
        proxied = not address.startswith(("127.", "localhost:", "[::1]:"))
        options: list[tuple[str, int | str]] = [
            *_CHANNEL_OPTIONS,
            ("grpc.enable_http_proxy", int(proxied)),
        ]
        if credentials.tls and name:
            options.append(("grpc.ssl_target_name_override", name))
        self._connect = functools.partial(_fast_grpc.Channel, address, options, credentials)
        self._channel = self._connect()
        # As plain metadata: gRPC's call credentials would run a thread for each call.
        self._token = credentials.metadata

    def call(
        self,
        name: str,
        request: message.Message | Iterable[bytes],
        metadata: Metadata = (),
        timeout: float | None = None,
    ) -> Any:
        """Makes a call that has one reply. A stream's requests are serialised already."""
        [reply] = self.replies(name, request, metadata, timeout)
        return reply

    def replies(
        self,
        name: str,
        request: message.Message | Iterable[bytes],
        metadata: Metadata = (),
        timeout: float | None = None,
    ) -> Iterator[Any]:
        """Like `call`, for any number of replies."""
        stream = self.stream(name, metadata, timeout)
        for each in (
            [request.SerializeToString()] if isinstance(request, message.Message) else request
        ):
            if not stream.send(each):
                break
        stream.finish_sending()
        reply_class = message_factory.GetMessageClass(_METHODS[name].output_type)
        return map(reply_class.FromString, iter(stream.receive, None))

    def stream(
        self, name: str, metadata: Metadata, timeout: float | None = None
    ) -> _fast_grpc.Stream:
        # A forked child needs a channel of its own.
        if self._channel.core is not _grpc_core.current():
            self._channel = self._connect()
        return _fast_grpc.Stream(self._channel, _path_of(name), self._token + metadata, timeout)


class Endpoint:
    """The connections to one server."""

    def __init__(self, address: str, credentials: _credentials.Credentials, name: str = "") -> None:
        self.address = address
        self.credentials = credentials
        self._name = name
        # For batches and small calls, which must not queue behind large data.
        self.control = Connection(address, credentials, name)
        self._lanes: dict[int, Connection] = {}

    def lane(self, number: int) -> Connection:
        """Made on first use. Threads that race get the same."""
        return self._lanes.get(number) or self._lanes.setdefault(
            number, Connection(self.address, self.credentials, self._name)
        )


class Backoff:
    """Pauses between the tries of one call, until its patience is used up."""

    def __init__(self, patience: float) -> None:
        self._patience = patience
        self.reset()

    def reset(self) -> None:
        self._deadline = float("inf")
        self._pause = 0.01

    def wait_out(self, failure: grpc.RpcError, server: Endpoint) -> None:
        """Returns when the call can be made again, or raises its error."""
        # A server that stops cancels its calls.
        passing = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED)
        if failure.code() not in passing:
            raise _errors.from_call(failure) from None
        self._deadline = min(self._deadline, time.monotonic() + self._patience)
        if time.monotonic() >= self._deadline:
            raise _errors.UnavailableError(
                f"lost the server at {server.address}: {failure.details()}"
            ) from None
        _fast_grpc.sleep(self._pause * random.uniform(0.5, 1))
        self._pause = min(2 * self._pause, 0.25)


class Scheduler(Endpoint):
    """The cluster's one address."""

    def __init__(
        self, address: str, credentials: _credentials.Credentials, patience: float
    ) -> None:
        super().__init__(address, credentials)
        self.patience = patience

    def persist(self, attempt: Callable[[], T]) -> T:
        backoff = Backoff(self.patience)
        while True:
            try:
                return attempt()
            except grpc.RpcError as failure:
                backoff.wait_out(failure, self)

    def ask(self, name: str, request: message.Message) -> Any:
        """Makes a unary call that is safe to repeat."""
        return self.persist(lambda: self.control.call(name, request))
