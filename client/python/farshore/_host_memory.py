"""The caller's memory in a bulk copy, which several threads read or write at once."""

import io
import threading

import numpy as np


def _copy(to: memoryview, source: memoryview) -> None:
    """Unlike an assignment to a memoryview, this lets other threads run meanwhile."""
    np.copyto(np.frombuffer(to, np.uint8), np.frombuffer(source, np.uint8))


class LentMemory:
    """Thread-safe. Each of the `threads` that copy passes its own index."""

    def __init__(self, memory: memoryview, threads: int) -> None:
        self._memory: memoryview | None = memory
        self._copying = [threading.Lock() for _ in range(threads)]
        # gRPC takes only `bytes`. A BytesIO makes them without a copy, and fills the same
        # memory again if they have been dropped by then.
        self._messages = [io.BytesIO() for _ in range(threads)]

    def read(self, thread: int, prefix: bytes, start: int, stop: int) -> bytes:
        """Returns `prefix` and then a range of the memory."""
        message, size = self._messages[thread], len(prefix) + stop - start
        message.seek(size - 1)
        message.write(b"\0")
        message.truncate()
        with self._copying[thread], message.getbuffer() as view:
            assert self._memory is not None
            view[: len(prefix)] = prefix
            _copy(view[len(prefix) :], self._memory[start:stop])
        return message.getvalue()

    def write(self, thread: int, start: int, data: memoryview) -> None:
        """Does nothing once the memory has been given back."""
        with self._copying[thread]:
            if (memory := self._memory) is not None:
                _copy(memory[start : start + len(data)], data)

    def give_back(self, *, keep_copy: bool) -> None:
        """On return no thread touches the memory. With `keep_copy`, reads go on from a copy."""
        memory = self._memory
        self._memory = memoryview(bytes(memory)) if keep_copy and memory is not None else None
        if not keep_copy:
            self._messages = []
        for lock in self._copying:
            with lock:
                pass
