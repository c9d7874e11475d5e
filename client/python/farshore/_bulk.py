"""Copies between host memory and a buffer, of any size."""

import functools
import math
import threading
from collections.abc import Iterator

import grpc

from farshore import _errors, _host_memory, _parallel, _progress, _queue, _route, _rpc, _wire
from farshore._transport import CallError
from farshore.v1 import device_service_pb2, ops_pb2

MAX_INLINE_BYTES = 2 * _rpc.MIB
_PIECE_BYTES = _rpc.MIB
# After a broken call, at most this much is sent again.
_MAX_CALL_BYTES = 32 * _rpc.MIB
# A few calls at once are fastest nearby. Over a long link each moves at most 4 MiB a round trip,
# so a copy that is slower than 4 MiB in any of its first periods gets more.
_FIRST_CALLS, _MAX_CALLS = 4, 16
_WINDOW_BYTES = 4 * _rpc.MIB
_PERIOD_SECONDS, _PERIODS = 0.015, 4
# Copies between sessions go in parts, since a worker holds each part in host memory.
_TRANSFER_BYTES = 64 * _rpc.MIB


def write(
    queue: _queue.OpQueue,
    copy: ops_pb2.CopyIn,
    data: memoryview,
    progress: _progress.Progress | None,
) -> None:
    """The caller may reuse `data` on return. A large copy waits for queued work."""
    if len(data) <= MAX_INLINE_BYTES:
        copy.content.data = bytes(data)
        queue.add(ops_pb2.Op(copy_in=copy))
        if progress:
            progress(len(data), len(data))
        return
    meter = _progress.ProgressMeter("uploading", len(data), progress)
    copy.size = len(data)
    _BulkCopy(queue, data, meter, download=False).run(ops_pb2.Op(copy_in=copy))
    meter.finish()


def start_write(queue: _queue.OpQueue, copy: ops_pb2.CopyIn, data: memoryview) -> None:
    """Returns at once, and holds `data`, which must not change, until it has been sent."""
    with queue.lock:
        meter = _progress.ProgressMeter("uploading", len(data), lambda *_: None)
        upload = _BulkCopy(queue, data, meter, download=False)
        copy.bulk, copy.size = upload.take_id(), len(data)
        queue.add_unawaited(ops_pb2.Op(copy_in=copy), upload.start)


def transfer(
    queue: _queue.OpQueue,
    arrival: ops_pb2.BufferImport,
    source: _queue.OpQueue,
    export: ops_pb2.BufferExport,
) -> None:
    """Copies a range from one session to another, from worker to worker."""
    for at in range(0, export.size, _TRANSFER_BYTES):
        size = min(_TRANSFER_BYTES, export.size - at)
        part = ops_pb2.BufferExport(buffer=export.buffer, offset=export.offset + at, size=size)
        ticket = source.wait(ops_pb2.Op(buffer_export=part)).ticket
        to = ops_pb2.BufferImport(buffer=arrival.buffer, offset=arrival.offset + at, ticket=ticket)
        queue.wait(ops_pb2.Op(buffer_import=to))


def read(
    queue: _queue.OpQueue,
    buffer: int,
    offset: int,
    into: memoryview,
    progress: _progress.Progress | None,
) -> None:
    size = len(into)
    if size <= MAX_INLINE_BYTES:
        into[:] = queue.wait(_inline_read(buffer, offset, size)).data
        if progress:
            progress(size, size)
        return
    meter = _progress.ProgressMeter("downloading", size, progress)
    copy = ops_pb2.CopyOut(buffer=buffer, offset=offset, size=size)
    _BulkCopy(queue, into, meter, download=True).run(ops_pb2.Op(copy_out=copy))
    meter.finish()


@functools.lru_cache(maxsize=1024)
def _inline_read(buffer: int, offset: int, size: int) -> bytes:
    copy = ops_pb2.CopyOut(buffer=buffer, offset=offset, size=size)
    return _wire.batched(ops_pb2.Op(copy_out=copy))


class _BulkCopy:
    """One bulk copy. Its ranges move on threads while the caller awaits its batch."""

    def __init__(
        self,
        queue: _queue.OpQueue,
        memory: memoryview,
        meter: _progress.ProgressMeter,
        *,
        download: bool,
    ) -> None:
        self._id = 0
        self._queue = queue
        self._route = queue.route
        self._memory = _host_memory.LentMemory(memory, _MAX_CALLS)
        self._size = len(memory)
        self._meter = meter
        self._download = download
        self._claimed = threading.Lock()
        self._started = False
        self._all_moved = threading.Event()
        # Set when the caller has stopped waiting for a download, or the batch has failed.
        self._abandoned = False
        # Shrinks whenever a proxy resets an upload's call, which may have been too large or slow.
        self._call_bytes = _MAX_CALL_BYTES

    def take_id(self) -> int:
        """The caller must hold the queue's lock until the copy's operation is queued."""
        self._id = self._queue.new_bulk_id()
        return self._id

    def start(self) -> None:
        """May be called more than once."""
        if not self._started:
            previous = self._queue.bulk_thread
            thread = threading.Thread(target=self._move_after, args=(previous,), daemon=True)
            thread.start()
            self._queue.bulk_thread, self._started = thread, True

    def run(self, op: ops_pb2.Op) -> None:
        """The server's session blocks on the copy, so the copy outlasts Ctrl-C or an outage."""
        batch = None
        try:
            with self._queue.lock:
                self._queue.before_wait()
                (op.copy_out if self._download else op.copy_in).bulk = self.take_id()
                batch = self._queue.submit(_wire.batched(op), start_bulk=self.start)
            self._queue.result(batch)
        except (KeyboardInterrupt, _errors.UnavailableError):
            # The caller gets its memory back, so an upload continues from a copy.
            self._abandoned = self._download
            self._memory.give_back(keep_copy=not self._download)
            raise
        except _errors.Error:
            # The server would only drop the rest.
            self._abandoned = bool(batch and batch.error)
            raise

    def _move_after(self, previous: threading.Thread | None) -> None:
        # One copy at a time: an outage can queue many, and a server limits open calls.
        if previous:
            previous.join()
        # After Ctrl-C in `start`, two threads can get here.
        if not self._claimed.acquire(blocking=False):
            return
        try:
            self._move_all()
        except _errors.Error as error:
            self._queue.end(error)
        except Exception as error:
            self._queue.end(_errors.SessionEndedError(f"a copy failed: {error!r}"))
        # The batch refers to this copy until its reply is read, which may be much later.
        self._memory.give_back(keep_copy=False)

    def _move_all(self) -> None:
        whole = range(self._size)
        step = max(self._share_of(_MAX_CALLS), min(self._share_of(_FIRST_CALLS), _WINDOW_BYTES))
        step = min(step, _MAX_CALL_BYTES)
        parts = (whole[at : at + step] for at in whole[::step])
        move = self._fetch if self._download else self._send
        _parallel.for_each(parts, move, _FIRST_CALLS, self._further_calls)
        if self._download:
            finish = device_service_pb2.FinishDownloadRequest(
                session_id=self._route.session_id, bulk=self._id
            )
            self._route.retry(lambda path: path.call("FinishDownload", finish), self._backoff())

    def _share_of(self, calls: int) -> int:
        return -(-self._size // (calls * _PIECE_BYTES)) * _PIECE_BYTES

    def _further_calls(self) -> int:
        for _ in range(_PERIODS):
            before = self._meter.done
            if self._all_moved.wait(_PERIOD_SECONDS):
                break
            if self._meter.done - before < _WINDOW_BYTES:
                return _MAX_CALLS - _FIRST_CALLS
        return 0

    def _count(self, size: int) -> None:
        self._meter.add(size)
        if self._meter.done == self._size:
            self._all_moved.set()

    def _backoff(self) -> _rpc.Backoff:
        """An outage is reported by the wait for the batch, while the copy keeps trying."""
        return _rpc.Backoff(self._route.scheduler, patience=math.inf)

    def _send(self, thread: int, part: range) -> None:
        request = device_service_pb2.UploadRequest(session_id=self._route.session_id, bulk=self._id)
        sent = counted = part.start

        def count_up_to(end: int) -> None:
            nonlocal counted
            self._count(max(end - counted, 0))
            counted = max(end, counted)

        def pieces(span: range) -> Iterator[bytes]:
            # An empty range arrives at once on any link, and stops the batch's timeout.
            request.offset = span.start
            yield request.SerializeToString()
            for request.offset in span[::_PIECE_BYTES]:
                end = min(request.offset + _PIECE_BYTES, span.stop)
                if self._abandoned:
                    return
                header = _wire.header(request.DATA_FIELD_NUMBER, end - request.offset)
                fields = request.SerializeToString() + header
                yield self._memory.read(thread, fields, request.offset, end)
                # Buffers can hold a whole call, so its last piece counts once the call succeeds.
                if end < span.stop:
                    count_up_to(end)

        def send_some(path: _route.Path) -> int:
            span = range(sent, part.stop)[: self._call_bytes]
            try:
                path.server.bulk_connection(thread).send_all("Upload", pieces(span), path.metadata)
            except CallError as failure:
                if failure.is_reset and len(span) > _PIECE_BYTES:
                    self._call_bytes = max(len(span) // _PIECE_BYTES // 4, 1) * _PIECE_BYTES
                raise
            count_up_to(span.stop)
            return span.stop

        while sent < part.stop and not self._abandoned:
            sent = self._route.retry(send_some, self._backoff())

    def _fetch(self, thread: int, part: range) -> None:
        request = device_service_pb2.DownloadRequest(
            session_id=self._route.session_id, bulk=self._id, offset=part.start, size=len(part)
        )
        backoff = self._backoff()

        def fetch_rest(path: _route.Path) -> None:
            connection = path.server.bulk_connection(thread)
            try:
                for data in connection.data_from("Download", request, path.metadata):
                    if self._abandoned:
                        return
                    self._memory.write(thread, request.offset, data)
                    request.offset += len(data)
                    request.size -= len(data)
                    self._count(len(data))
                    backoff.reset()
            except CallError as failure:
                # ABORTED means that the batch stopped before this copy. Its reply says why.
                if failure.code != grpc.StatusCode.ABORTED:
                    raise

        if not self._abandoned:
            self._route.retry(fetch_rest, backoff)
