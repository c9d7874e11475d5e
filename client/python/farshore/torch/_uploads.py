"""Large copies to a device, which overlap with its work."""

import collections
import dataclasses
import threading

import torch

from farshore import _blobs, _bulk, _errors, _queue, _rpc
from farshore.torch import _extension
from farshore.v1 import ops_pb2

# The most host memory that uploads hold after they have returned.
_HELD_BYTES = 256 * _rpc.MIB


@dataclasses.dataclass
class _Upload:
    # Keeps the buffer from being freed before it is written.
    destination: torch.Tensor
    buffer: int
    # The bytes of an upload by content, or the operation of one that is under way.
    source: memoryview | ops_pb2.Op


class Uploads:
    """Thread-safe.

    A session runs its operations in order, so work that is queued behind an upload waits for
    the network. An upload's bytes therefore leave at once, but its operation is queued as late as
    it can be: when its tensor is first used, or the program waits.
    """

    def __init__(self, queue: _queue.OpQueue, by_content: bool) -> None:
        self._queue = queue
        self._by_content = by_content
        self._pending: collections.deque[_Upload] = collections.deque()
        # The threads of the uploads that may be under way, and their sizes.
        self._sending: collections.deque[tuple[threading.Thread, int]] = collections.deque()
        self._unsent_bytes = 0
        queue.before_wait = self.queue_all

    def add(self, destination: torch.Tensor, buffer: int, host: torch.Tensor, stable: bool) -> None:
        """Unless `host` is `stable`, the caller may change it on return."""
        large = host.nbytes > _HELD_BYTES
        if not stable and not large:
            host = host.clone()
        data = _extension.memory_at(host.data_ptr(), host.nbytes, host)
        with self._queue.lock:
            if self._held_bytes() + len(data) > _HELD_BYTES:
                self._queue.wait()
            if large:
                if not (self._by_content and self._load([(buffer, data)])):
                    _bulk.write(self._queue, ops_pb2.CopyIn(buffer=buffer), data, None)
            elif self._by_content:
                self._pending.append(_Upload(destination, buffer, data))
                self._unsent_bytes += len(data)
            else:
                self._pending.append(_Upload(destination, buffer, self._start(buffer, data)))

    def queue_all(self) -> None:
        with self._queue.lock:
            if not self._pending:
                return
            unsent = [
                (u.buffer, u.source) for u in self._pending if isinstance(u.source, memoryview)
            ]
            if len(unsent) == len(self._pending) and self._load(unsent):
                self._pending.clear()
            while self._pending:
                upload = self._pending[0]
                if isinstance(upload.source, memoryview):
                    upload.source = self._start(upload.buffer, upload.source)
                self._queue.add_unawaited(upload.source)
                self._pending.popleft()
            self._unsent_bytes = 0

    def _held_bytes(self) -> int:
        while self._sending and not self._sending[0][0].is_alive():
            self._sending.popleft()
        return self._unsent_bytes + sum(size for _, size in self._sending)

    def _start(self, buffer: int, data: memoryview) -> ops_pb2.Op:
        op = _bulk.start_write(self._queue, ops_pb2.CopyIn(buffer=buffer), data)
        if thread := self._queue.bulk_thread:
            self._sending.append((thread, len(data)))
        return op

    def _load(self, uploads: list[tuple[int, memoryview]]) -> bool:
        """Sends only the chunks that the cluster lacks. False if its store has no room."""
        split = {buffer: _blobs.split(data) for buffer, data in uploads}
        chunks = {digest: data for _, parts in split.values() for digest, data in parts.items()}
        copies = [
            ops_pb2.Op(copy_in=ops_pb2.CopyIn(buffer=buffer, content=blob.content()))
            for buffer, (blob, _) in split.items()
        ]
        try:
            _blobs.send_missing(self._queue.route.scheduler, chunks, None)
            self._queue.load(copies, [blob for blob, _ in split.values()])
        except (_errors.ResourceExhaustedError, _errors.MissingBlobsError):
            return False
        return True
