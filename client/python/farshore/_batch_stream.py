"""Carries a session's batches to its server, in order and exactly once."""

import copy
import threading
import time
from collections.abc import Sequence

from farshore import _errors, _route, _rpc, _wire
from farshore._transport import CallError
from farshore.v1 import batch_pb2, device_service_pb2

# A stream that lasted this long resets the backoff, even if it carried no reply.
_HEALTHY_STREAM_SECONDS = 5
_PING_SECONDS = 2
# After a silence this long, gRPC gives up a connection that is not for bulk data.
_QUIET_SECONDS = 20
_PING = device_service_pb2.StreamRequest(ping=True).SerializeToString()
_parse_response = device_service_pb2.StreamResponse.FromString
_BATCH = device_service_pb2.StreamRequest.BATCH_FIELD_NUMBER
_SEQUENCE = _wire.varint_tag(batch_pb2.SubmitRequest.SEQUENCE_FIELD_NUMBER)
_ACKNOWLEDGED = _wire.varint_tag(batch_pb2.SubmitRequest.ACKNOWLEDGED_FIELD_NUMBER)


class PendingBatch:
    """A batch, and its reply once that has come."""

    # Defaults are the class's, since a wait makes a batch and most stay unset.
    reply: batch_pb2.SubmitResponse | None = None
    # Whether the reply has an error.
    failed = False
    sequence = acknowledged = 0
    # The next three are serialised SubmitRequests. This one has the fields that rarely change.
    settings = b""
    # Operations from a Recorder, which go before `ops`.
    recorded = b""
    ops: Sequence[bytes] = ()

    def serialize(self) -> bytes:
        """Returns a StreamRequest."""
        sequence, acknowledged = _wire.varint(self.sequence), _wire.varint(self.acknowledged)
        fields = self.settings, _SEQUENCE, sequence, _ACKNOWLEDGED, acknowledged, self.recorded
        request = b"".join((*fields, *self.ops))
        return _wire.header(_BATCH, len(request)) + request


class _Call:
    """One call of Stream."""

    def __init__(self, path: _route.Path, patient: bool) -> None:
        self.path = path
        connection = path.server.bulk_connection(0) if patient else path.server.control
        self.stream = connection.stream("Stream", path.metadata)
        # The number of the latest batch that it has carried, and when it last carried anything.
        self.sent = 0
        self.sent_at = 0.0
        self.brought_reply = False
        # Ctrl-C leaves one of these set. The call's state is then unknown, so it is replaced.
        self.posting = self.waiting = False


class BatchStream:
    """Thread-safe. Of the threads that wait, one reads the replies for all.

    `batches` is the owner's list, oldest first, which the owner changes only in place. Its last
    batch is still open, and the others are sent until they have a reply. So after any exception,
    wherever Ctrl-C strikes, the next call resends what may be missing.
    """

    def __init__(self, route: _route.Route, batches: Sequence[PendingBatch]) -> None:
        self._route = route
        self._batches = batches
        # Never held while the network is awaited.
        self._lock = threading.RLock()
        self._changed = threading.Condition(self._lock)
        self._call: _Call | None = None
        # The id of the thread that reads, and how many others wait for it.
        self._reader: int | None = None
        self._followers = 0
        # What the latest reader that gave up raised. Its followers raise the same.
        self._reader_error: _errors.Error | None = None
        # A proxy reset a call before its first reply. Resending everything could pass the
        # proxy's limit on a request's size in the same way for ever.
        self._first_batch_only = False
        # The latest call broke in silence. On a very slow link that is one large message, which
        # only a bulk connection waits for.
        self._patient = False
        _rpc.transport().clock.add(self)

    def post(self) -> None:
        """Starts to send the new batches. They only keep moving during `push` or `wait_for`."""
        with self._lock:
            call = self._call
            if call and call.path is not self._route.path and len(self._batches) == 2:
                self.interrupt()
            self._post_unsent()

    def push(self) -> None:
        """Waits until the batches have left. No thread may be waiting for an unanswered batch.

        If the stream has broken, `wait_for` reconnects.
        """
        with self._lock:
            if all(batch.reply is not None for batch in self._batches[:-1]):
                return
            call = self._begin_wait()
        call.stream.flush()
        call.waiting = False

    def wait_for(self, batch: PendingBatch) -> batch_pb2.SubmitResponse:
        # Not a `finally`, in which Ctrl-C could keep the other threads waiting for ever.
        try:
            reply = self._read_or_follow(batch)
            self._stop_reading()
        except BaseException as error:
            self._stop_reading(error)
            raise
        return reply

    def tick(self) -> None:
        """Pings during a long wait, since proxies end a stream that falls silent."""
        call, now = self._call, time.monotonic()
        if call and call.sent and self._reader and now - call.sent_at >= _PING_SECONDS:
            call.sent_at = now
            call.stream.post(_PING)

    def interrupt(self) -> None:
        """Ends the stream. Its batches go on running. Takes no lock."""
        call, self._call = self._call, None
        if call:
            call.stream.cancel()

    def _read_or_follow(self, batch: PendingBatch) -> batch_pb2.SubmitResponse:
        thread, earlier_error = threading.get_ident(), self._reader_error
        backoff = _rpc.Backoff(self._route.scheduler)
        while True:
            with self._lock:
                if batch.reply is not None:
                    return batch.reply
                if self._reader_error and self._reader_error is not earlier_error:
                    raise copy.copy(self._reader_error)
                if self._reader not in (None, thread):
                    self._followers += 1
                    self._changed.wait()
                    self._followers -= 1
                    continue
                self._reader = thread
                call = self._begin_wait()
            self._read(call, backoff)

    def _stop_reading(self, error: BaseException | None = None) -> None:
        with self._lock:
            if self._reader == threading.get_ident():
                self._reader = None
                if isinstance(error, _errors.Error):
                    self._reader_error = copy.copy(error)
            if self._followers:
                self._changed.notify_all()

    def _read(self, call: _Call, backoff: _rpc.Backoff) -> None:
        """Reads one message, or recovers from the call's failure."""
        self._route.check()
        try:
            message = call.stream.receive(urgent=True)
        except CallError as failure:
            self._recover(call, failure, backoff)
            return
        if message is None:
            raise _errors.UnavailableError("the server ended the stream")
        reply = _parse_response(message).reply
        with self._lock:
            # A pong has no number. And if the call was replaced, its successor brings the reply.
            if reply.sequence and call is self._call:
                for batch in self._batches[:-1]:
                    if batch.reply is None:
                        batch.failed, batch.reply = reply.HasField("error"), reply
                        break
                call.brought_reply = True
                if self._first_batch_only:
                    self._first_batch_only = False
                    self._post_unsent()
                if self._followers:
                    self._changed.notify_all()
            call.waiting = False
        backoff.reset()

    def _recover(self, call: _Call, failure: CallError, backoff: _rpc.Backoff) -> None:
        with self._lock:
            if call is not self._call:
                return
            self._call = None
            self._patient = backoff.attempt_seconds() >= _QUIET_SECONDS and not failure.is_reset
            if failure.is_reset:
                # A proxy ends a stream that was idle or has carried much. The next may do as well.
                if call.brought_reply:
                    return
                self._first_batch_only = True
        if not failure.is_reset and backoff.attempt_seconds() > _HEALTHY_STREAM_SECONDS:
            backoff.reset()
        self._route.recover(call.path, failure, backoff)

    def _begin_wait(self) -> _Call:
        if self._call and self._call.waiting:
            self.interrupt()
        call = self._post_unsent()
        call.waiting = True
        return call

    def _post_unsent(self) -> _Call:
        if self._call and self._call.posting:
            self.interrupt()
        if not (call := self._call):
            self._route.check()
            call = self._call = _Call(self._route.path, self._patient)
        call.posting = True
        for batch in self._batches[:-1]:
            if batch.reply is None:
                if batch.sequence > call.sent:
                    call.stream.post(batch.serialize())
                    call.sent, call.sent_at = batch.sequence, time.monotonic()
                if self._first_batch_only:
                    break
        call.posting = False
        return call
