"""Chooses a session's path: direct to its worker if reachable, else the scheduler's relay."""

import contextlib
import dataclasses
import os
from collections.abc import Callable
from typing import Any, TypeVar

import grpc
from google.protobuf import message

from farshore import _errors, _rpc
from farshore._transport import CallError, Metadata
from farshore.v1 import device_service_pb2

T = TypeVar("T")

# How long a firewall that drops packets delays the opening of a session.
_PROBE_SECONDS = 0.75


@dataclasses.dataclass(frozen=True)
class Path:
    server: _rpc.Endpoint
    metadata: Metadata = ()

    def call(self, name: str, request: message.Message, timeout: float | None = None) -> Any:
        return self.server.control.call(name, request, self.metadata, timeout)


def _is_moved(failure: CallError) -> bool:
    return failure.details.startswith("MOVED")


class Route:
    """Thread-safe: a thread that sees a stale path only makes one more try."""

    def __init__(
        self,
        scheduler: _rpc.Scheduler,
        opened: device_service_pb2.OpenSessionResponse,
        *,
        direct: bool,
    ) -> None:
        self.session_id = opened.session_id
        self.scheduler = scheduler
        self.path = self._relay = Path(scheduler)
        # Once set, every call raises this error.
        self.ended: _errors.Error | None = None
        self._process = os.getpid()
        self._may_go_direct = direct
        self._worker: Path | None = None
        self._set_worker(opened.direct_address, opened.direct_credential)

    @property
    def direct(self) -> bool:
        return self.path is not self._relay

    @property
    def forked(self) -> bool:
        return os.getpid() != self._process

    def probe(self) -> None:
        """Takes the direct path if the worker answers."""
        if (worker := self._worker) and not self.direct:
            request = device_service_pb2.GetSessionRequest(session_id=self.session_id)
            with contextlib.suppress(CallError):
                worker.call("GetSession", request, _PROBE_SECONDS)
                self.path = worker

    def rediscover_worker(self) -> None:
        """Like `probe`, but first asks where the session is, since the relay hides a move."""
        if self._worker and not self.direct and not self._locate():
            self.probe()

    def check(self) -> None:
        # A forked child would consume replies that its parent is waiting for.
        if self.forked:
            raise _errors.ArgumentError("a forked process has to open a session of its own")
        if self.ended:
            raise type(self.ended)(*self.ended.args)

    def retry(self, attempt: Callable[[Path], T], patience: float | None = None) -> T:
        """Tries until a server answers. `attempt` must be safe to repeat."""
        backoff = _rpc.Backoff(self.scheduler.patience if patience is None else patience)
        while True:
            path = self.path
            try:
                return attempt(path)
            except CallError as failure:
                self.recover(path, failure, backoff)

    def recover(self, path: Path, failure: CallError, backoff: _rpc.Backoff) -> None:
        """Returns when a failed call can be made again, or raises its error."""
        self.check()
        if path is not self._relay or _is_moved(failure):
            # Trust only the scheduler's answer: from this machine, the worker's address
            # may lead to some other server.
            self.path = self._relay
            if self._locate():
                backoff.reset()
                return
            if path is not self._relay:
                return
        ended = (grpc.StatusCode.NOT_FOUND, grpc.StatusCode.FAILED_PRECONDITION)
        if failure.code in ended:
            raise _errors.SessionEndedError(failure.details) from None
        backoff.pause_or_raise(failure, path.server)

    def close(self) -> None:
        """Ends the session on the server, if one can be reached."""
        request = device_service_pb2.CloseSessionRequest(session_id=self.session_id)
        # Try the scheduler first, so that it can reassign the device at once.
        for path in filter(None, (self._relay, self._worker)):
            with contextlib.suppress(CallError):
                path.call("CloseSession", request, timeout=10)
                return

    def _locate(self) -> bool:
        """Asks the scheduler. Returns whether the session has moved, or is awaiting a worker."""
        request = device_service_pb2.LocateSessionRequest(session_id=self.session_id)
        request.wait.FromMilliseconds(250)
        try:
            place = self._relay.call("LocateSession", request, timeout=2)
        except CallError as failure:
            return _is_moved(failure)
        return self._set_worker(place.direct_address, place.direct_credential)

    def _set_worker(self, address: str, credential: str) -> bool:
        metadata = (("farshore-credential", credential),)
        known = self._worker is not None and self._worker.metadata == metadata
        if known or not address or not self._may_go_direct:
            return False
        worker = _rpc.Endpoint(address, self.scheduler.credentials, _rpc.WORKER_NAME)
        self._worker = Path(worker, metadata)
        self.probe()
        return True
