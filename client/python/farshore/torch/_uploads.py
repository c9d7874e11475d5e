"""Large copies to a device, which overlap with its work."""

import collections
import dataclasses
import threading

import torch

from farshore import _blobs, _bulk, _errors, _queue, _rpc
from farshore.torch import _extension
from farshore.v1 import ops_pb2

# The most host memory that uploads hold after they have returned: while they wait to be
# queued, and again while they are being sent.
_HELD_BYTES = 256 * _rpc.MIB


@dataclasses.dataclass
class _Upload:
    # Keeps the buffer from being freed before it is written.
    destination: torch.Tensor
    buffer: int
    data: memoryview


class Uploads:
    """Thread-safe.

    A session runs its operations in order, so work that is queued behind an upload waits for
    the network. An upload is therefore queued as late as it can be: when its tensor is first
    used, or the program waits. The work that was queued meanwhile runs while its bytes travel.
    """

    def __init__(self, queue: _queue.OpQueue, by_content: bool) -> None:
        self._queue = queue
        self._by_content = by_content
        self._pending: collections.deque[_Upload] = collections.deque()
        self._pending_bytes = 0
        self._sending: collections.deque[tuple[threading.Thread, int]] = collections.deque()

    def add(self, destination: torch.Tensor, buffer: int, host: torch.Tensor, stable: bool) -> None:
        """Unless `host` is `stable`, the caller may change it on return."""
        if not stable and host.nbytes <= _HELD_BYTES:
            host, stable = host.clone(), True
        data = _extension.memory_at(host.data_ptr(), host.nbytes, host)
        with self._queue.lock:
            upload = _Upload(destination, buffer, data)
            self._pending.append(upload)
            self._pending_bytes += len(data)
            try:
                if self._pending_bytes > _HELD_BYTES:
                    self.queue_all()
            except BaseException:
                if not stable:
                    upload.data = memoryview(bytes(data))
                raise

    def queue_all(self) -> None:
        if not self._pending:
            return
        with self._queue.lock:
            if self._by_content and self._pending:
                self._load_by_content()
            while self._pending:
                self._send(self._pending[0])
                self._pending.popleft()
            self._pending_bytes = 0

    def _send(self, upload: _Upload) -> None:
        copy = ops_pb2.CopyIn(buffer=upload.buffer)
        if len(upload.data) > _HELD_BYTES:
            _bulk.write(self._queue, copy, upload.data, None)
            return
        while self._sending and not self._sending[0][0].is_alive():
            self._sending.popleft()
        if sum(size for _, size in self._sending) + len(upload.data) > _HELD_BYTES:
            self._queue.wait()
        _bulk.start_write(self._queue, copy, upload.data)
        if thread := self._queue.bulk_thread:
            self._sending.append((thread, len(upload.data)))

    def _load_by_content(self) -> None:
        """Sends only the chunks that the cluster lacks, with one question for all the tensors."""
        split = [_blobs.split(upload.data) for upload in self._pending]
        chunks = {digest: data for _, parts in split for digest, data in parts.items()}
        copies = [
            ops_pb2.Op(copy_in=ops_pb2.CopyIn(buffer=upload.buffer, content=blob.content()))
            for upload, (blob, _) in zip(self._pending, split, strict=True)
        ]
        try:
            _blobs.send_missing(self._queue.route.scheduler, chunks, None)
            self._queue.load(copies, [blob for blob, _ in split])
        except (_errors.ResourceExhaustedError, _errors.MissingBlobsError):
            # The store has no room, so the uploads stay pending, and go directly.
            return
        self._pending.clear()
