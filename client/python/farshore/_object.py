"""What arrays, kernels and graphs have in common."""

from typing import Self

from farshore import _handles, _queue


class Owner:
    """The base of Session. Each object refers to its owner, which keeps the session open."""

    _queue: _queue.OpQueue


class Object:
    """A device object. Freed with its last reference, by `free`, or at the end of a `with`."""

    def __init__(self, owner: Owner, handle: _handles.Handle) -> None:
        self._owner = owner
        self._queue = owner._queue
        self._handle = handle

    def free(self) -> None:
        """Work that is queued already still sees the object."""
        self._handle.free()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.free()

    def _number_in(self, queue: _queue.OpQueue) -> int:
        return self._handle.number_in(queue.numbers)
