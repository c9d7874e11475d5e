"""Copies between host memory and a buffer, of any size."""

import math
import threading
from collections.abc import Callable, Iterator

import grpc

from farshore import _errors, _parallel, _progress, _queue, _route, _rpc
from farshore._transport import CallError
from farshore.v1 import device_service_pb2, ops_pb2

MAX_INLINE_BYTES = 2 * _rpc.MIB
_PIECE_BYTES = _rpc.MIB
# After a broken call, at most this much is sent again.
_MAX_CALL_BYTES = 32 * _rpc.MIB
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
    with queue.lock:
        queue.before_wait()
        upload = _BulkCopy(queue, data, meter)
        copy.bulk, copy.size = upload.id, len(data)
        upload.run(ops_pb2.Op(copy_in=copy), upload.send)
    meter.finish()


def start_write(queue: _queue.OpQueue, copy: ops_pb2.CopyIn, data: memoryview) -> None:
    """Returns at once, and holds `data`, which must not change, until it has been sent."""
    with queue.lock:
        meter = _progress.ProgressMeter("uploading", len(data), lambda *_: None)
        upload = _BulkCopy(queue, data, meter)
        copy.bulk, copy.size = upload.id, len(data)
        queue.add_unawaited(ops_pb2.Op(copy_in=copy), upload.starter(upload.send, download=False))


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
    copy: ops_pb2.CopyOut,
    into: memoryview,
    progress: _progress.Progress | None,
) -> None:
    copy.size = len(into)
    if len(into) <= MAX_INLINE_BYTES:
        into[:] = queue.wait(ops_pb2.Op(copy_out=copy)).data
        if progress:
            progress(len(into), len(into))
        return
    meter = _progress.ProgressMeter("downloading", len(into), progress)
    with queue.lock:
        queue.before_wait()
        download = _BulkCopy(queue, into, meter)
        copy.bulk = download.id
        download.run(ops_pb2.Op(copy_out=copy), download.fetch)
    meter.finish()


def _with_data(request: device_service_pb2.UploadRequest, data: memoryview) -> bytes:
    """Serialises with one copy of `data`, where protobuf would make four."""
    header = _rpc.field_header(request.DATA_FIELD_NUMBER, len(data))
    return b"".join((request.SerializeToString(), header, data))


class _BulkCopy:
    """One bulk copy. Its ranges move on threads while the caller awaits its batch."""

    def __init__(
        self, queue: _queue.OpQueue, memory: memoryview, meter: _progress.ProgressMeter
    ) -> None:
        self.id = queue.new_bulk_id()
        self._queue = queue
        self._route = queue.route
        self._memory = memory
        self._size = len(memory)
        self._meter = meter
        self._memory_lock = threading.Lock()
        self._claimed = threading.Lock()
        self._started = False
        # Set when the caller has stopped waiting for a download.
        self._abandoned = False

    def starter(self, move: Callable[[int, range], None], download: bool) -> Callable[[], None]:
        """Returns a function that starts the copy, and that may be called more than once."""

        def move_after(previous: threading.Thread | None) -> None:
            # One copy at a time: an outage can queue many, and a server limits open calls.
            if previous:
                previous.join()
            # After Ctrl-C in `start`, two threads can get here.
            if self._claimed.acquire(blocking=False):
                self._move_all(move, download)

        def start() -> None:
            if not self._started:
                thread = threading.Thread(
                    target=move_after, args=(self._queue.bulk_thread,), daemon=True
                )
                thread.start()
                self._queue.bulk_thread, self._started = thread, True

        return start

    def run(self, op: ops_pb2.Op, move: Callable[[int, range], None]) -> None:
        """The server's session blocks on the copy, so the copy outlasts Ctrl-C or an outage."""
        download = op.HasField("copy_out")
        start = self.starter(move, download)
        try:
            self._queue.wait(op, extra_seconds=self._size / _rpc.MIB, start_bulk=start)
        except (KeyboardInterrupt, _errors.UnavailableError):
            # The caller gets its memory back, so an upload continues from a copy.
            with self._memory_lock:
                self._abandoned = download
                self._memory = memoryview(b"" if download else bytes(self._memory))
            raise

    def send(self, thread: int, part: range) -> None:
        request = device_service_pb2.UploadRequest(session_id=self._route.session_id, bulk=self.id)
        counted = part.start

        def pieces() -> Iterator[bytes]:
            nonlocal counted
            for request.offset in part[::_PIECE_BYTES]:
                end = min(request.offset + _PIECE_BYTES, part.stop)
                with self._memory_lock:
                    message = _with_data(request, self._memory[request.offset : end])
                yield message
                self._meter.add(max(end - counted, 0))
                counted = max(end, counted)

        def attempt(path: _route.Path) -> None:
            list(path.server.bulk[thread].replies("Upload", pieces(), path.metadata))

        self._route.retry(attempt, math.inf)

    def fetch(self, thread: int, part: range) -> None:
        request = device_service_pb2.DownloadRequest(
            session_id=self._route.session_id, bulk=self.id, offset=part.start, size=len(part)
        )

        def fetch_rest(path: _route.Path) -> None:
            connection = path.server.bulk[thread]
            try:
                for reply in connection.replies(
                    "Download", [request.SerializeToString()], path.metadata
                ):
                    data = reply.data
                    with self._memory_lock:
                        if self._abandoned:
                            return
                        self._memory[request.offset : request.offset + len(data)] = data
                    request.offset += len(data)
                    request.size -= len(data)
                    self._meter.add(len(data))
            except CallError as failure:
                # ABORTED means that the batch stopped before this copy. Its reply says why.
                if failure.code != grpc.StatusCode.ABORTED:
                    raise

        if not self._abandoned:
            self._route.retry(fetch_rest, math.inf)

    def _move_all(self, move: Callable[[int, range], None], download: bool) -> None:
        whole = range(self._size)
        pieces_per_connection = -(-len(whole) // (_rpc.BULK_CONNECTIONS * _PIECE_BYTES))
        step = min(pieces_per_connection * _PIECE_BYTES, _MAX_CALL_BYTES)
        finish = device_service_pb2.FinishDownloadRequest(
            session_id=self._route.session_id, bulk=self.id
        )
        try:
            _parallel.for_each((whole[at : at + step] for at in whole[::step]), move)
            if download:
                self._route.retry(lambda path: path.call("FinishDownload", finish), math.inf)
        except _errors.Error as error:
            self._queue.end(error)
        except Exception as error:
            self._queue.end(_errors.SessionEndedError(f"a copy failed: {error!r}"))
        # The batch refers to this copy until its reply is read, which may be much later.
        with self._memory_lock:
            self._memory = memoryview(b"")
