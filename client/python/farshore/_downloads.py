"""Fetches blobs with many calls under way at once, so that a long link stays full."""

import dataclasses
import functools
import itertools
import os
import threading
from collections.abc import Sequence
from concurrent.futures import Future

from farshore import _blobs, _errors, _parallel, _rpc
from farshore.v1 import blob_service_pb2

# A read-ahead holds at most this many blobs, and this many chunks of each: 256 MiB in all.
_BLOBS_AHEAD = 32
_CHUNKS_AHEAD = 4


@dataclasses.dataclass
class _Started:
    """A blob's chunks in order, and the downloads of those that have been asked for."""

    digests: list[str]
    chunks: dict[str, Future[bytes]]


class _Fetcher:
    """Thread-safe."""

    def __init__(self, scheduler: _rpc.Scheduler) -> None:
        self.process = os.getpid()
        self._scheduler = scheduler
        self._pool = _parallel.Pool(_blobs.CHUNKS_AT_ONCE)
        self._calls = itertools.count()

    def start(self, blob: _blobs.Blob) -> Future[_Started]:
        """Fetches a blob's first chunks in the background."""
        return self._pool.submit(lambda: self.begin(blob, self._next_connection()))

    def download(self, blob: _blobs.Blob) -> bytes:
        """Begins on the connection that is open already, while the others may be connecting."""
        if blob.content().manifest:
            self._scheduler.connect_bulk()
        return self.finish(self.begin(blob, self._scheduler.control))

    def begin(self, blob: _blobs.Blob, connection: _rpc.Connection) -> _Started:
        """Waits for a blob's manifest or its only chunk, and asks for the first chunks."""
        content = blob.content()
        if not content.manifest:
            only: Future[bytes] = Future()
            only.set_result(self._read(connection, content.digest))
            return _Started([content.digest], {content.digest: only})
        text = self._read(connection, content.manifest)
        header, *lines = text.decode(errors="replace").split("\n")
        if header != _blobs.MANIFEST_HEADER:
            raise _errors.ArgumentError(f"blob {content.manifest} is not a manifest")
        started = _Started([line.partition(" ")[0] for line in lines if line], {})
        self._ask_for(started, started.digests[:_CHUNKS_AHEAD])
        return started

    def finish(self, started: _Started) -> bytes:
        try:
            self._ask_for(started, started.digests)
            return b"".join([started.chunks[digest].result() for digest in started.digests])
        finally:
            for chunk in started.chunks.values():
                chunk.cancel()

    def _ask_for(self, started: _Started, digests: list[str]) -> None:
        for digest in digests:
            if digest not in started.chunks:
                read = functools.partial(self._read, self._next_connection(), digest)
                started.chunks[digest] = self._pool.submit(read)

    def _next_connection(self) -> _rpc.Connection:
        return self._scheduler.bulk_connection(next(self._calls))

    def _read(self, connection: _rpc.Connection, digest: str) -> bytes:
        request = blob_service_pb2.ReadRequest(digest=digest)
        backoff = _rpc.Backoff(self._scheduler)
        pieces: list[memoryview] = []

        def read_rest() -> None:
            for piece in connection.data_from("Read", request):
                pieces.append(piece)
                request.offset += len(piece)
                backoff.reset()

        backoff.retry(read_rest)
        return b"".join(pieces)


def download(scheduler: _rpc.Scheduler, blob: _blobs.Blob) -> bytes:
    return _Fetcher(scheduler).download(blob)


class ReadAhead:
    """Downloads blobs of a list, and meanwhile the ones that follow. Thread-safe.

    Unless `eager`, that begins with the second download, as the caller may want only one.
    """

    def __init__(
        self, scheduler: _rpc.Scheduler, blobs: Sequence[_blobs.Blob], *, eager: bool
    ) -> None:
        self._scheduler = scheduler
        self._blobs = blobs
        self._eager = eager
        self._reset()

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._ahead: dict[int, Future[_Started]] = {}
        self._latest: int | None = None
        self._fetcher = _Fetcher(self._scheduler)

    def download(self, index: int) -> bytes:
        # A forked child lacks the threads that its parent's downloads are on.
        if self._fetcher.process != os.getpid():
            self._reset()
        started = self._read_ahead_from(index)
        if not started:
            return self._fetcher.download(self._blobs[index])
        try:
            return self._fetcher.finish(started.result())
        except _errors.UnavailableError:
            # The others have failed too, and should be tried afresh.
            with self._lock:
                self._ahead.clear()
            raise

    def _read_ahead_from(self, index: int) -> Future[_Started] | None:
        """Returns the download of the blob at `index`, if that has been started."""
        with self._lock:
            latest, self._latest = self._latest, index
            # A caller that goes backwards, or jumps about, would waste what is fetched ahead.
            in_order = self._eager if latest is None else 0 < index - latest <= _BLOBS_AHEAD
            if in_order:
                for each in range(len(self._blobs))[index : index + _BLOBS_AHEAD]:
                    if each not in self._ahead:
                        self._ahead[each] = self._fetcher.start(self._blobs[each])
            started = self._ahead.pop(index, None)
            while len(self._ahead) > _BLOBS_AHEAD:
                self._ahead.pop(next(iter(self._ahead))).cancel()
            return started
