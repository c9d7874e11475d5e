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
    # False if the operation that was to make the object never ran.
    made: bool = True
    # Its handles. Only a checkpoint's names give it more than one.
    owners: int = 1

    def free_op(self) -> ops_pb2.Op:
        op = ops_pb2.Op()
        setattr(getattr(op, _FREES.get(self.kind, f"{self.kind}_free")), self.kind, self.number)
        return op


class NumberPool:
    """Not thread-safe, but for `pending_frees`."""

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
        # Objects to be freed. The garbage collector adds to it, which can happen
        # on any thread and under any lock.
        self.pending_frees: collections.deque[Slot] = collections.deque()

    def take(self, kind: Kind) -> Slot:
        if self._spare[kind]:
            return Slot(kind, self._spare[kind].pop())
        self._highest[kind] += 1
        return Slot(kind, self._highest[kind])

    def give_back(self, slot: Slot) -> None:
        self._spare[slot.kind].append(slot.number)


class Handle:
    """Owns an object of a session, and frees it."""

    __slots__ = ("_numbers", "_owned")

    def __init__(self, numbers: NumberPool, slot: Slot) -> None:
        self._numbers = numbers
        # A list, because popping from one is atomic.
        self._owned = [slot]

    def number_in(self, numbers: NumberPool) -> int:
        """Raises unless the object can be used in that session."""
        if numbers is not self._numbers:
            raise _errors.ArgumentError("the object belongs to another session")
        if not self._owned:
            raise _errors.ArgumentError("the object has been freed")
        slot = self._owned[0]
        if not slot.made:
            raise _errors.ArgumentError(
                f"the {slot.kind} was never made, because of an earlier error"
            )
        return slot.number

    def disown(self, numbers: NumberPool) -> Slot:
        """Leaves the freeing to the caller."""
        self.number_in(numbers)
        return self._owned.pop()

    def free(self) -> None:
        if self._owned:
            self._numbers.pending_frees.append(self._owned.pop())

    __del__ = free
