"""Gathers a session's operations into batches, and sorts out their errors."""

import copy
import dataclasses
import os
import threading
import weakref
from collections.abc import Callable, Sequence

from farshore import _batch_stream, _errors, _handles, _route, _rpc
from farshore.v1 import batch_pb2, checkpoint_service_pb2, ops_pb2

# After a wait the device is idle, so the first batch is short, to start it early.
# Later ones double, until a batch's own cost is small beside its work.
_FIRST_BATCH_OPS = 32
_FULL_BATCH_OPS = 512
_BATCH_BYTES = _rpc.MIB
_MAX_OP_BYTES = 4 * _rpc.MIB - 1024
# What an operation takes in its batch, beyond its own size.
_OP_FRAMING_BYTES = 5
_WINDOW_BATCHES = 32
_MAX_TIMEOUT_SECONDS = 24 * 3600


@dataclasses.dataclass(eq=False)
class _Caller:
    """A thread, and the error that dropped some of its work."""

    error: _errors.Error | None = None


class _Threads(threading.local):
    def __init__(self) -> None:
        self.caller = _Caller()


class _Batch(_batch_stream.PendingBatch):
    def __init__(self) -> None:
        super().__init__()
        self.size = 0
        # All three go by the index of an operation.
        self.makes: dict[int, list[_handles.Slot]] = {}
        self.frees: dict[int, _handles.Slot] = {}
        self.last_of: dict[_Caller, int] = {}
        # Called, perhaps more than once, when the operation at that index has left.
        self.start_bulk: dict[int, Callable[[], None]] = {}

    def head(self, count: int) -> "_Batch":
        head = _Batch()
        head.request.ops.extend(self.request.ops[:count])
        head.makes = {i: slots for i, slots in self.makes.items() if i < count}
        head.frees = {i: slot for i, slot in self.frees.items() if i < count}
        head.last_of = self.last_of
        return head


def _names_bulk(op: ops_pb2.Op) -> bool:
    return bool(op.copy_in.bulk or op.copy_out.bulk)


class OpQueue:
    """Thread-safe.

    When an operation fails, all before it have run, and all that were queued behind
    it are dropped, except that objects are still freed. Its error is raised by the
    next call, and by the next call of each other thread that lost work to it.

    Ctrl-C can strike between any two lines. Their order is such that it costs at worst
    one object, which is then never freed.
    """

    def __init__(
        self,
        route: _route.Route,
        checkpoint: checkpoint_service_pb2.Checkpoint,
        timeout: float,
    ) -> None:
        self.route = route
        self.numbers = _handles.NumberPool(checkpoint)
        # Hold it to keep other threads' operations from coming between two calls.
        self.lock = threading.RLock()
        self._timeout = timeout
        self._batch_stream = _batch_stream.BatchStream(route)
        self._threads = _Threads()
        self._batch_ops = _FIRST_BATCH_OPS
        # Those that are unanswered, and last the open one, which takes operations.
        self._batches = [_Batch()]
        # The batch with an error, and those that were skipped for it.
        self._failed: list[_Batch] = []
        self._unseen: _errors.Error | None = None
        self._answered = self._acknowledged = self._bulk = 0
        # The thread of the latest bulk copy.
        self.bulk_thread: threading.Thread | None = None
        _queues.add(self)

    @property
    def _open(self) -> _Batch:
        return self._batches[-1]

    def add(self, op: ops_pb2.Op) -> None:
        with self.lock:
            self._append(op)
            self._flush_if_full()

    def make(self, kind: _handles.Kind, op_for: Callable[[int], ops_pb2.Op]) -> _handles.Handle:
        """Queues the operation that makes an object, given its number."""
        return self.make_many(kind, 1, lambda numbers: op_for(numbers[0]))[0]

    def make_many(
        self, kind: _handles.Kind, count: int, op_for: Callable[[list[int]], ops_pb2.Op]
    ) -> list[_handles.Handle]:
        with self.lock:
            slots = [self.numbers.take(kind) for _ in range(count)]
            index = self._append(op_for([slot.number for slot in slots]))
            self._open.makes[index] = slots
            handles = [_handles.Handle(self.numbers, slot) for slot in slots]
            self._flush_if_full()
            return handles

    def make_and_wait(
        self, kind: _handles.Kind, op_for: Callable[[int], ops_pb2.Op]
    ) -> tuple[_handles.Handle, batch_pb2.OpResult]:
        """Like `make`, and also returns the operation's result."""
        with self.lock:
            slot = self.numbers.take(kind)
            index = self._append(op_for(slot.number))
            self._open.makes[index] = [slot]
            handle = _handles.Handle(self.numbers, slot)
            results = self._finish(self._timeout)
            return handle, results[-1] if results else batch_pb2.OpResult()

    def new_bulk_id(self) -> int:
        """Hold the lock until its operation is queued."""
        self._bulk += 1
        return self._bulk

    def flush(self) -> None:
        with self.lock:
            self._check()
            self._flush()

    def flush_if_idle(self) -> None:
        """For a background thread. It waits only where any caller would, for room."""
        if self.lock.acquire(blocking=False):
            try:
                self._take_frees()
                if self._open.request.ops:
                    self._flush()
            finally:
                self.lock.release()

    def wait(
        self,
        op: ops_pb2.Op | None = None,
        *,
        extra_seconds: float = 0,
        start_bulk: Callable[[], None] | None = None,
    ) -> batch_pb2.OpResult:
        """Waits for all queued work and then `op`, and returns its result.

        `op` may name a bulk copy, which `start_bulk` then starts.
        """
        with self.lock:
            if op is None:
                self._check()
            else:
                self._append(op, start_bulk)
            results = self._finish(self._timeout + extra_seconds)
            return results[-1] if results else batch_pb2.OpResult()

    def repeat(
        self, op: ops_pb2.Op, times: int, *, exclusive: bool, timeout: float | None
    ) -> Sequence[batch_pb2.OpResult]:
        """Runs `op` many times in a batch of their own, and returns their results."""
        if times * (op.ByteSize() + _OP_FRAMING_BYTES) > _MAX_OP_BYTES:
            raise _errors.ArgumentError(f"{times} runs do not fit in a message of 4 MiB")
        with self.lock:
            self.flush()
            self._append(op)
            self._open.request.ops.extend([op] * (times - 1))
            self._open.last_of[self._threads.caller] += times - 1
            return self._finish(self._timeout if timeout is None else timeout, exclusive)

    def end(self, why: _errors.Error) -> None:
        """Makes all calls raise `why`, waiting ones too. It takes no lock."""
        self.route.ended = self.route.ended or why
        self._batch_stream.interrupt()

    def _finish(self, timeout: float, exclusive: bool = False) -> Sequence[batch_pb2.OpResult]:
        """Sends the open batch, and waits for its results."""
        self._make_room()
        self._raise_owed()
        batch = self._open
        batch.request.exclusive = exclusive
        self._batch_ops = _FIRST_BATCH_OPS
        self._send(timeout)
        self._settle()
        self._raise_owed()
        return batch.reply.results if batch.reply else ()

    def _check(self) -> None:
        self.route.check()
        if self._failed:
            self._settle()
        self._raise_owed()
        self._take_frees()

    def _raise_owed(self) -> None:
        caller = self._threads.caller
        if error := caller.error or self._unseen:
            caller.error = None
            if error is self._unseen:
                self._unseen = None
            raise copy.copy(error)

    def _take_frees(self) -> None:
        while self.numbers.pending_frees:
            slot = self.numbers.pending_frees.popleft()
            if slot.owners > 1:
                slot.owners -= 1
                continue
            if not slot.made:
                self.numbers.give_back(slot)
                continue
            self._open.request.ops.append(slot.free_op())
            self._open.frees[len(self._open.request.ops) - 1] = slot
            if len(self._open.request.ops) >= _FULL_BATCH_OPS:
                return

    def _append(self, op: ops_pb2.Op, start_bulk: Callable[[], None] | None = None) -> int:
        self._check()
        # Memory is freed before any is asked for.
        while self.numbers.pending_frees:
            self._flush()
            self._check()
        size = op.ByteSize()
        if size > _MAX_OP_BYTES:
            raise _errors.ArgumentError(
                f"an operation of {size} bytes does not fit in a message of 4 MiB"
            )
        if self._open.size + size > _BATCH_BYTES:
            self._flush()
            self._raise_owed()
        batch = self._open
        index = batch.last_of[self._threads.caller] = len(batch.request.ops)
        if start_bulk:
            batch.start_bulk[index] = start_bulk
        batch.request.ops.append(op)
        batch.size += size
        return index

    def _flush_if_full(self) -> None:
        ops = self._open.request.ops
        # Only what is in one batch can be fused.
        if len(ops) >= self._batch_ops and (
            len(ops) >= _FULL_BATCH_OPS or not ops[-1].HasField("tensor_op")
        ):
            self._batch_ops = min(2 * self._batch_ops, _FULL_BATCH_OPS)
            self._flush()

    def _flush(self) -> None:
        self._make_room()
        if self._open.request.ops:
            self._send(self._timeout)

    def _make_room(self) -> None:
        if len(self._batches) > _WINDOW_BATCHES:
            self._receive()
        if self._failed:
            self._settle()

    def _send(self, timeout: float) -> None:
        request = self._open.request
        request.session_id = self.route.session_id
        before = self._batches[-2].request.sequence if len(self._batches) > 1 else self._answered
        request.sequence = before + 1
        request.acknowledged = self._acknowledged
        request.timeout.FromMilliseconds(int(1000 * min(timeout, _MAX_TIMEOUT_SECONDS)))
        self._batches.append(_Batch())
        self._batch_stream.send(self._unanswered())

    def _unanswered(self) -> list[_Batch]:
        """Also starts what they wait for."""
        batches = self._batches[:-1]
        for batch in batches:
            for index, start in batch.start_bulk.items():
                if index < len(batch.request.ops) and _names_bulk(batch.request.ops[index]):
                    start()
        return batches

    def _receive(self) -> None:
        batch, reply = self._batches[0], self._batch_stream.receive(self._unanswered())
        self._answered = batch.request.sequence
        if reply.HasField("error") and batch not in self._failed:
            self._failed.append(batch)
        del self._batches[0]
        if not reply.HasField("error"):
            self._acknowledged = reply.sequence
            for slot in batch.frees.values():
                self.numbers.give_back(slot)

    def _settle(self) -> None:
        """Waits for every reply, and deals with any error."""
        while len(self._batches) > 1 or self._failed:
            if len(self._batches) > 1:
                self._receive()
            else:
                self._drop_failed()

    def _drop_failed(self) -> None:
        first, *later = *self._failed, self._open
        assert first.reply
        error = first.reply.error
        why = self._unseen = _errors.from_batch(error)
        # The server refuses a batch whole, for a fault in any operation.
        innocent = error.op if error.session_alive and not error.completed_ops else 0
        self._acknowledged = self._answered
        self._batches, self._failed = [first.head(innocent) if innocent else _Batch()], []
        self._drop(first, max(innocent, error.completed_ops), why)
        for batch in later:
            self._drop(batch, 0, why)
        if innocent:
            self._send(self._timeout)

    def _drop(self, batch: _Batch, start: int, why: _errors.Error) -> None:
        for index, slots in batch.makes.items():
            for slot in slots:
                slot.made = slot.made and index < start
        self.numbers.pending_frees.extend(s for i, s in batch.frees.items() if i >= start)
        for caller, last in batch.last_of.items():
            if last >= start:
                caller.error = why


_queues: weakref.WeakSet[OpQueue] = weakref.WeakSet()


def _replace_locks() -> None:
    """A lock's holder does not exist in a forked child, which would wait, and not be refused."""
    for queue in _queues:
        queue.lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_replace_locks)
