"""Chooses a session's path: direct to its worker if reachable, else the scheduler's relay."""

import contextlib
import dataclasses
import os
import threading
from collections.abc import Callable
from typing import Any, TypeVar

import grpc
from google.protobuf import message

from farshore import _errors, _rpc
from farshore._transport import CallError, Metadata
from farshore.v1 import device_service_pb2

T = TypeVar("T")

# How long a firewall that drops packets delays a session that has moved.
_PROBE_SECONDS = 0.75
# An open waits this long for the direct path: enough for a worker nearby, and less than the
# round trip of a long link. After that the session starts on the relay, and changes over later.
_OPEN_WAIT_SECONDS = 0.01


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
        self._first_probe = threading.Thread(target=self._probe, daemon=True)
        if self._worker:
            self._first_probe.start()
            self._first_probe.join(_OPEN_WAIT_SECONDS)

    @property
    def direct(self) -> bool:
        """Waits until the direct path has been tried once."""
        if not self.forked and self._first_probe.is_alive():
            self._first_probe.join()
        return self.path is not self._relay

    @property
    def forked(self) -> bool:
        return os.getpid() != self._process

    def rediscover_worker(self) -> None:
        """Tries the direct path again. First asks where the session is: the relay hides a move."""
        if self._may_go_direct and not self.direct and not self._locate():
            self._probe()

    def check(self) -> None:
        # A forked child would consume replies that its parent is waiting for.
        if os.getpid() != self._process:
            raise _errors.ArgumentError("a forked process has to open a session of its own")
        if self.ended:
            raise type(self.ended)(*self.ended.args)

    def retry(self, attempt: Callable[[Path], T], backoff: _rpc.Backoff | None = None) -> T:
        """Tries until a server answers. `attempt` must be safe to repeat."""
        backoff = backoff or _rpc.Backoff(self.scheduler)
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
        backoff.pause_or_raise(failure)

    def close(self) -> None:
        """Ends the session on the server, if one can be reached."""
        request = device_service_pb2.CloseSessionRequest(session_id=self.session_id)
        # Try the scheduler first, so that it can reassign the device at once.
        for path in filter(None, (self._relay, self._worker)):
            # After a pause, the first call may only find out that its connection has broken.
            for _ in range(2):
                try:
                    path.call("CloseSession", request, timeout=10)
                except CallError as failure:
                    if not (failure.is_reset or failure.is_disconnect):
                        break
                else:
                    return

    def _probe(self) -> None:
        """Takes the direct path if the worker answers."""
        if worker := self._worker:
            request = device_service_pb2.GetSessionRequest(session_id=self.session_id)
            with contextlib.suppress(CallError):
                worker.call("GetSession", request, _PROBE_SECONDS)
                self.path = worker

    def _locate(self) -> bool:
        """Asks the scheduler. Returns whether the session has moved, or is awaiting a worker."""
        request = device_service_pb2.LocateSessionRequest(session_id=self.session_id)
        request.wait.FromMilliseconds(250)
        try:
            place = self._relay.call("LocateSession", request, timeout=2)
        except CallError as failure:
            return _is_moved(failure)
        moved = self._set_worker(place.direct_address, place.direct_credential)
        if moved:
            self._probe()
        return moved

    def _set_worker(self, address: str, credential: str) -> bool:
        """Returns whether that is news. A worker that only dials out has no address."""
        known = self._worker
        if not address or not self._may_go_direct:
            self._worker = None
            return known is not None
        metadata = (("farshore-credential", credential),)
        if known and known.metadata == metadata:
            return False
        worker = _rpc.Endpoint(address, self.scheduler.credentials, _rpc.WORKER_NAME)
        self._worker = Path(worker, metadata)
        return True
