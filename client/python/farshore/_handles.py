"""The numbers that a session gives its objects."""

import collections
import dataclasses
from typing import Literal

from farshore import _errors
from farshore.v1 import checkpoint_service_pb2, ops_pb2

Kind = Literal["buffer", "program", "graph", "tensor", "timer", "model"]

_FREES = {"tensor": "tensor_release", "timer": "timer_stop"}


@dataclasses.dataclass(slots=True)
class Slot:
    kind: Kind
    number: int
    # How many handles own the object. It is over 1 only if a checkpoint gave it several names.
    owners: int = 1

    def free_op(self) -> ops_pb2.Op:
        op = ops_pb2.Op()
        setattr(getattr(op, _FREES.get(self.kind, f"{self.kind}_free")), self.kind, self.number)
        return op


class NumberPool:
    """Hands out object numbers, and reuses freed ones. Only `pending_frees` is thread-safe."""

    def __init__(self, checkpoint: checkpoint_service_pb2.Checkpoint) -> None:
        self._highest: dict[Kind, int] = {
            "buffer": checkpoint.highest_buffer,
            "program": checkpoint.highest_program,
            "graph": checkpoint.highest_graph,
            "tensor": checkpoint.highest_tensor,
            "timer": checkpoint.highest_timer,
            "model": checkpoint.highest_model,
        }
        self._spare: dict[Kind, list[int]] = {kind: [] for kind in self._highest}
        # The garbage collector adds to this, on any thread and under any lock.
        self.pending_frees: collections.deque[Slot] = collections.deque()

    def take(self, kind: Kind) -> Slot:
        if self._spare[kind]:
            return Slot(kind, self._spare[kind].pop())
        self._highest[kind] += 1
        return Slot(kind, self._highest[kind])

    def reserve(self, kind: Kind, count: int) -> int:
        """Leaves `count` numbers to the caller for good, and returns the first."""
        self._highest[kind] += count
        return self._highest[kind] - count + 1

    def give_back(self, slot: Slot) -> None:
        self._spare[slot.kind].append(slot.number)


class Handle:
    """Owns an object of a session, and frees it."""

    __slots__ = ("_numbers", "_owned", "pool")

    def __init__(self, numbers: NumberPool, slot: Slot) -> None:
        self._numbers = numbers
        # A list, because popping from one is atomic.
        self._owned = [slot]
        # None once the object is freed. A launch checks each of its arrays by this alone.
        self.pool: NumberPool | None = numbers

    def number_in(self, numbers: NumberPool) -> int:
        """Returns the object's number. Raises if it is freed, or is not of the pool's session."""
        if numbers is not self._numbers:
            raise _errors.ArgumentError("the object belongs to another session")
        if not self._owned:
            raise _errors.ArgumentError("the object has been freed")
        return self._owned[0].number

    def disown(self) -> None:
        """Leaves the object, and its number, to another owner."""
        self.pool = None
        self._owned.clear()

    def free(self) -> None:
        self.pool = None
        if self._owned:
            self._numbers.pending_frees.append(self._owned.pop())

    __del__ = free
