"""Carries a session's batches to its server, in order and exactly once."""

import time
from collections.abc import Sequence

from farshore import _errors, _route, _rpc, _transport
from farshore._transport import CallError
from farshore.v1 import batch_pb2, device_service_pb2

# A stream that lasted this long resets the backoff, even if it carried no reply.
_HEALTHY_STREAM_SECONDS = 5


class PendingBatch:
    """A batch, and its reply once that has come."""

    def __init__(self) -> None:
        self.request = batch_pb2.SubmitRequest()
        self.reply: batch_pb2.SubmitResponse | None = None
        # Operations that are serialised already, and that go before those of `request`.
        self.recorded = b""

    def serialize(self) -> bytes:
        """Returns a StreamRequest."""
        if not self.recorded:
            return device_service_pb2.StreamRequest(batch=self.request).SerializeToString()
        rest = self.request.SerializeToString()
        field = device_service_pb2.StreamRequest.BATCH_FIELD_NUMBER
        return b"".join(
            (_rpc.field_header(field, len(self.recorded) + len(rest)), self.recorded, rest)
        )


class BatchStream:
    """Only `interrupt` is thread-safe.

    The caller keeps the unanswered batches, and passes all of them, oldest first. So after
    any exception, wherever Ctrl-C strikes, the next call resends what may be missing.
    """

    def __init__(self, route: _route.Route) -> None:
        self._route = route
        self._stream: _transport.Stream | None = None
        self._path = route.path
        # The number of the latest batch that the stream has carried.
        self._sent = 0
        # False if a call was cut short, so that the stream's state is not known.
        self._stream_usable = True

    def send(self, batches: Sequence[PendingBatch]) -> None:
        """Sends the batches that have not left. If the stream has broken, `receive` reconnects."""
        if len(batches) == 1 and self._path is not self._route.path:
            self.interrupt()
        self._send_unsent(batches)
        self._stream_usable = True

    def receive(self, batches: Sequence[PendingBatch]) -> batch_pb2.SubmitResponse:
        """Waits for the reply to the first batch."""
        backoff = _rpc.Backoff(self._route.scheduler.patience)
        while (reply := batches[0].reply) is None:
            start = time.monotonic()
            try:
                stream = self._send_unsent(batches)
                self._route.check()
                if (message := stream.receive()) is None:
                    raise _errors.UnavailableError("the server ended the stream")
                batches[0].reply = device_service_pb2.StreamResponse.FromString(message).reply
                self._stream_usable = True
            except CallError as failure:
                if time.monotonic() - start > _HEALTHY_STREAM_SECONDS:
                    backoff.reset()
                self._route.recover(self._path, failure, backoff)
        return reply

    def interrupt(self) -> None:
        """Ends the stream. Its batches go on running."""
        stream, self._stream = self._stream, None
        if stream:
            stream.cancel()

    def _send_unsent(self, batches: Sequence[PendingBatch]) -> _transport.Stream:
        if not self._stream_usable:
            self.interrupt()
        self._stream_usable = False
        if not (stream := self._stream):
            self._path, self._sent = self._route.path, 0
            stream = self._stream = self._path.server.control.stream("Stream", self._path.metadata)
        for batch in batches:
            if batch.request.sequence > self._sent and batch.reply is None:
                stream.send(batch.serialize())
                self._sent = batch.request.sequence
        return stream
