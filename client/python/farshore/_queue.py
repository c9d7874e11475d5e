"""Gathers a session's operations into batches, and handles their errors."""

import copy
import dataclasses
import functools
import os
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, Protocol

from farshore import _batch_stream, _blobs, _errors, _handles, _route, _rpc, _wire
from farshore.v1 import batch_pb2, checkpoint_service_pb2, ops_pb2

# After a wait the device is idle, so the first batch is short, to start the device early.
# Later ones double, until a batch's own cost is small beside its work.
_FIRST_BATCH_OPS = 32
_FULL_BATCH_OPS = 512
# With its framing, a batch then passes a proxy that limits requests to 1 MiB, as nginx does.
_BATCH_BYTES = _rpc.MIB - 16 * 1024
# A batch's timeout covers its compiling, so it has to stay short however much is compiled.
_BATCH_PROGRAMS = 8
_MAX_OP_BYTES = 4 * _rpc.MIB - 1024
_WINDOW_BATCHES = 32
# Batches that threads wait for have a window of their own. Each may bring 2 MiB, and the server
# keeps 64 MiB of replies for a resend.
WINDOW_WAITS = 28
# A full store can evict a blob again before its operation runs.
_MAX_REUPLOADS = 3


class Recorder(Protocol):
    """Another source of a session's operations, which serialises them itself."""

    def peek(self) -> tuple[int, int, bytes] | None:
        """Returns the first chunk's id, its count of operations, and a SubmitRequest of them."""

    def release(self, chunk: int) -> None: ...


@dataclasses.dataclass(eq=False)
class Caller:
    """A calling thread, and the error that dropped some of its work."""

    error: _errors.Error | None = None
    # The latest such error, even if it has been raised.
    latest_error: _errors.Error | None = None


class _Threads(threading.local):
    def __init__(self) -> None:
        self.caller = Caller()


class Batch(_batch_stream.PendingBatch):
    size = programs = 0
    # Whether a thread is waiting for the reply, and the error that it has to raise.
    awaited = False
    error: _errors.Error | None = None
    # The blobs that its operation names. Such a batch has only frees beside that operation,
    # and nothing is sent behind it until it is answered. So it can be resent as it is.
    blobs: Sequence[_blobs.Blob] = ()
    reuploads = 0
    # The id of the chunk in `recorded`, and how many operations that has.
    chunk = recorded_ops = 0
    # The session cannot go on unless this many of the first operations run, recorded ones too.
    essential_ops = 0

    def __init__(self) -> None:
        self.ops: list[bytes] = []
        self.frees: list[_handles.Slot] = []
        # The index of each caller's last operation.
        self.last_of: dict[Caller, int] = {}
        # The operation at an index, and what starts its bulk copy. That may be called repeatedly.
        self.bulk: dict[int, tuple[bytes, Callable[[], None]]] = {}

    @property
    def has_ops(self) -> bool:
        return bool(self.recorded or self.ops)


@functools.lru_cache(maxsize=256)
def _settings(session_id: str, timeout: float, exclusive: bool) -> bytes:
    request = batch_pb2.SubmitRequest(
        session_id=session_id, exclusive=exclusive, run_valid_prefix=True, ignore_unknown_frees=True
    )
    request.timeout.FromMilliseconds(int(1000 * min(timeout, _rpc.MAX_SECONDS)))
    return request.SerializeToString()


def _numbered(op: ops_pb2.Op, kind: _handles.Kind, number: int) -> ops_pb2.Op:
    """Sets the field that is named after `kind`, such as `buffer_alloc.buffer`."""
    setattr(getattr(op, op.WhichOneof("kind") or ""), kind, number)
    return op


class OpQueue:
    """Thread-safe.

    When an operation fails, all before it have run, and all that were queued behind
    it are dropped, except that objects are still freed. The error is raised by the
    next call, and by the next call of each other thread that lost work to it.

    Ctrl-C can strike between any two lines. They are ordered so that, at worst, an object
    is never freed.
    """

    def __init__(
        self, route: _route.Route, checkpoint: checkpoint_service_pb2.Checkpoint, timeout: float
    ) -> None:
        self.route = route
        self.numbers = _handles.NumberPool(checkpoint)
        # Hold this lock to keep other threads' operations from coming between two calls.
        # A call that waits for its result does not hold it meanwhile.
        self.lock = threading.RLock()
        self._timeout = timeout
        self._threads = _Threads()
        self._batch_ops = _FIRST_BATCH_OPS
        # The unanswered batches, and last the open batch, which takes new operations.
        self._batches = [Batch()]
        self._stream = _batch_stream.BatchStream(route, self._batches)
        # The batch that failed, and those that the server skipped because of that.
        self._failed: list[Batch] = []
        # An error that no call has raised yet.
        self._unreported: _errors.Error | None = None
        # The latest batch answered, the latest whose outcome is handled, and the latest bulk id.
        self._answered = self._acknowledged = self._bulk = 0
        # Batches were sent while a thread waited. Its wait may have ended before they left.
        self._left_unpushed = False
        # The thread of the latest bulk copy.
        self.bulk_thread: threading.Thread | None = None
        # What it has recorded goes before each later call's operation.
        self.recorder: Recorder | None = None
        # Queues what was put off: before each wait, and before its bulk copy takes an id.
        self.before_wait: Callable[[], None] = lambda: None
        # Set by farshore.torch: turns its tensors and pointers into a launch's arguments.
        self.locate: Callable[[Any], dict[str, Any] | None] | None = None
        # Follows the message of a fault at a bad address.
        self.address_advice = ""
        # Takes what kernels print.
        self.output: Callable[[str], object] = functools.partial(print, end="", flush=True)
        # Is told of each error that has dropped work, before any call raises it.
        self.on_error: Callable[[_errors.Error], None] = lambda _: None
        # How often a call has waited for the device.
        self.round_trips = 0
        _queues.add(self)

    @property
    def _open(self) -> Batch:
        return self._batches[-1]

    @property
    def caller(self) -> Caller:
        return self._threads.caller

    def add(self, op: ops_pb2.Op) -> None:
        with self.lock:
            self._append(_wire.batched(op))
            self._flush_if_full(op.HasField("tensor_op"))

    def add_serialized(self, op: bytes) -> None:
        """Like `add`, for what `_wire.batched` returns."""
        with self.lock:
            if self._append(op) >= self._batch_ops:
                self._flush_if_full(fusable=False)

    def add_unawaited(self, op: ops_pb2.Op, start_bulk: Callable[[], None]) -> None:
        """Sends a bulk copy whose failure no call would raise. So that ends the session."""
        with self.lock:
            self._append(_wire.batched(op), start_bulk=start_bulk)
            self._open.essential_ops = self._open.recorded_ops + len(self._open.ops)
            self._flush()

    def make(self, kind: _handles.Kind, op: ops_pb2.Op) -> _handles.Handle:
        """Numbers and queues `op`, which makes one object."""
        return self.make_many(kind, 1, lambda numbers: _numbered(op, kind, numbers[0]))[0]

    def make_many(
        self, kind: _handles.Kind, count: int, op_for: Callable[[list[int]], ops_pb2.Op]
    ) -> list[_handles.Handle]:
        with self.lock:
            slots = [self.numbers.take(kind) for _ in range(count)]
            op = op_for([slot.number for slot in slots])
            self._append(_wire.batched(op))
            handles = [_handles.Handle(self.numbers, slot) for slot in slots]
            self._flush_if_full(op.HasField("tensor_op"))
            return handles

    def make_program(self, op: ops_pb2.Op, blobs: Sequence[_blobs.Blob]) -> _handles.Handle:
        """Like `make`."""
        with self.lock:
            slot = self.numbers.take("program")
            self._append(_wire.batched(_numbered(op, "program", slot.number)), blobs)
            handle = _handles.Handle(self.numbers, slot)
            self._open.programs += 1
            if self._open.programs >= _BATCH_PROGRAMS:
                self._flush()
            return handle

    def make_and_wait(
        self, kind: _handles.Kind, op: ops_pb2.Op, blobs: Sequence[_blobs.Blob] = ()
    ) -> tuple[_handles.Handle, batch_pb2.OpResult]:
        """Like `make` and `wait` together."""
        with self.lock:
            slot = self.numbers.take(kind)
            # If `op` is never queued, the handle's free does nothing.
            handle = _handles.Handle(self.numbers, slot)
        return handle, self.wait(_numbered(op, kind, slot.number), blobs=blobs)

    def new_bulk_id(self) -> int:
        """The caller must hold `lock` until the operation with this id is queued."""
        self._bulk += 1
        return self._bulk

    def flush(self) -> None:
        with self.lock:
            self._check()
            self._flush()

    def flush_if_idle(self) -> None:
        """For the keepalive thread. Does nothing if another thread is using the queue."""
        if self.lock.acquire(blocking=False):
            try:
                self._take_recorded()
                self._queue_frees()
                if self._open.has_ops:
                    self._flush()
                elif self._left_unpushed:
                    self._push()
            finally:
                self.lock.release()

    def wait(
        self, op: ops_pb2.Op | bytes | None = None, *, blobs: Sequence[_blobs.Blob] = ()
    ) -> batch_pb2.OpResult:
        """Waits for all queued work and then `op`, and returns its result.

        `op` may be what `_wire.batched` returns. It may name `blobs`, which are uploaded again if
        the cluster has evicted them.
        """
        if isinstance(op, ops_pb2.Op):
            op = _wire.batched(op)
        with self.lock:
            self.before_wait()
            batch = self.submit(op, blobs=blobs)
            # Such a batch may be resent, so its first reply need not be its last.
            if batch.blobs:
                return self.result(batch)
        return self.result(batch)

    def submit(
        self,
        op: bytes | None,
        *,
        blobs: Sequence[_blobs.Blob] = (),
        start_bulk: Callable[[], None] | None = None,
    ) -> Batch:
        """The first half of `wait`, for a caller that holds `lock`. `result` has to follow.

        `op` is from `_wire.batched`. It may name a bulk copy, which `start_bulk` starts once the
        operation has been sent.
        """
        if op is None:
            self._check()
        else:
            self._append(op, blobs, start_bulk)
        return self._send_awaited(self._timeout)

    def result(self, batch: Batch) -> batch_pb2.OpResult:
        """Waits for a batch, and returns its last result, or an empty one if it has none."""
        results = self._results(batch)
        return results[-1] if results else batch_pb2.OpResult()

    def load(self, copies: Sequence[ops_pb2.Op], blobs: Sequence[_blobs.Blob]) -> None:
        """Like `wait`, for many copies from blobs, which take one round trip together."""
        with self.lock:
            first, *rest = map(_wire.batched, copies)
            self._append(first, blobs)
            self._open.ops.extend(rest)
            self._results(self._send_awaited(self._timeout))

    def repeat(
        self, op: ops_pb2.Op, times: int, *, exclusive: bool, timeout: float | None
    ) -> Sequence[batch_pb2.OpResult]:
        """Runs `op` many times in a batch of their own, and returns their results."""
        run = _wire.batched(op)
        if times * len(run) > _MAX_OP_BYTES:
            raise _errors.ArgumentError(f"{times} runs do not fit in a message of 4 MiB")
        with self.lock:
            self.flush()
            self._append(run)
            self._open.ops.extend([run] * (times - 1))
            self._open.last_of[self._threads.caller] += times - 1
            batch = self._send_awaited(self._timeout if timeout is None else timeout, exclusive)
        return self._results(batch)

    def report(self, error: _errors.Error) -> NoReturn:
        """Raises an error that dropped work. This thread's next call will not. Takes no lock."""
        caller = self._threads.caller
        if error is caller.error:
            caller.error = None
        if error is self._unreported:
            self._unreported = None
        raise copy.copy(error)

    def end(self, why: _errors.Error) -> None:
        """Makes all calls raise `why`, including those that are waiting. Takes no lock."""
        self.route.ended = self.route.ended or why
        self._stream.interrupt()

    def _send_awaited(self, timeout: float, exclusive: bool = False) -> Batch:
        if len(self._batches) > 1:
            self._wait_for_window()
            while len(self._batches) > WINDOW_WAITS and self._count_awaited() >= WINDOW_WAITS:
                self._receive()
        if self._failed:
            self._drain()
        self._raise_pending_error()
        batch = self._batches[-1]
        self._batch_ops = _FIRST_BATCH_OPS
        self.round_trips += 1
        self._send(timeout, exclusive)
        batch.awaited = True
        return batch

    def _results(self, batch: Batch) -> Sequence[batch_pb2.OpResult]:
        try:
            self._stream.wait_for(batch)
        finally:
            batch.awaited = False
        with self.lock:
            while self._batches[0].reply is not None:
                self._receive()
            if batch.failed and not batch.error:
                self._drain()
            if batch.error:
                self.report(batch.error)
        assert batch.reply
        return batch.reply.results

    def _check(self) -> None:
        self.route.check()
        if self._failed:
            self._drain()
        self._raise_pending_error()
        self._take_recorded()
        self._queue_frees()

    def _take_recorded(self) -> None:
        while self.recorder and (taken := self.recorder.peek()):
            chunk, ops, recorded = taken
            if self._open.chunk != chunk:
                if self._open.has_ops:
                    self._flush()
                batch = self._open
                batch.recorded_ops = batch.essential_ops = ops
                batch.chunk, batch.recorded, batch.size = chunk, recorded, len(recorded)
            self.recorder.release(chunk)

    def _raise_pending_error(self) -> None:
        if error := self._threads.caller.error or self._unreported:
            self.report(error)

    def _queue_frees(self) -> None:
        while self.numbers.pending_frees:
            slot = self.numbers.pending_frees.popleft()
            if slot.owners > 1:
                slot.owners -= 1
                continue
            self._open.ops.append(_wire.batched(slot.free_op()))
            self._open.frees.append(slot)
            if len(self._open.ops) >= _FULL_BATCH_OPS:
                return

    def _append(
        self,
        op: bytes,
        blobs: Sequence[_blobs.Blob] = (),
        start_bulk: Callable[[], None] | None = None,
    ) -> int:
        """Returns how many operations the open batch has then."""
        self.route.check()
        caller, frees = self._threads.caller, self.numbers.pending_frees
        if self._failed or caller.error or self._unreported or self.recorder or frees:
            self._check()
            # Frees go first, so that an allocation can use their memory.
            while frees:
                self._flush()
                self._check()
        batch, size = self._batches[-1], len(op)
        if blobs or batch.blobs or batch.size + size > _BATCH_BYTES:
            if size > _MAX_OP_BYTES:
                raise _errors.ArgumentError(
                    f"an operation of {size} bytes does not fit in a message of 4 MiB"
                )
            self._flush()
            self._raise_pending_error()
            batch = self._open
            batch.blobs = blobs
        index = batch.last_of[caller] = len(batch.ops)
        if start_bulk:
            batch.bulk[index] = op, start_bulk
        batch.ops.append(op)
        batch.size += size
        return index + 1

    def _flush_if_full(self, fusable: bool) -> None:
        """The worker fuses tensor operations only within a batch, so a run of them stays whole."""
        if len(self._open.ops) >= (_FULL_BATCH_OPS if fusable else self._batch_ops):
            self._batch_ops = min(2 * self._batch_ops, _FULL_BATCH_OPS)
            self._flush()

    def _flush(self) -> None:
        self._wait_for_window()
        if self._open.has_ops:
            self._send(self._timeout)
            self._push()

    def _push(self) -> None:
        """Waits until the batches have left, unless another thread's wait is moving them."""
        self._left_unpushed = self._count_awaited() > 0
        if not self._left_unpushed:
            self._stream.push()

    def _count_awaited(self) -> int:
        return sum([batch.awaited for batch in self._batches])

    def _wait_for_window(self) -> None:
        if len(self._batches) > 1 and self._batches[-2].blobs:
            self._drain()
        count = len(self._batches)
        if count > _WINDOW_BATCHES and count - self._count_awaited() > _WINDOW_BATCHES:
            self._receive()
        if self._failed:
            self._drain()

    def _send(self, timeout: float, exclusive: bool = False) -> None:
        self.route.check()
        batches = self._batches
        batch = batches[-1]
        batch.settings = _settings(self.route.session_id, timeout, exclusive)
        batch.sequence = 1 + (batches[-2].sequence if len(batches) > 1 else self._answered)
        batch.acknowledged = self._acknowledged
        batches.append(Batch())
        if batch.bulk or len(batches) > 2:
            self._start_bulk_copies()
        self._stream.post()

    def _start_bulk_copies(self) -> None:
        for batch in self._batches[:-1]:
            for index, (op, start) in batch.bulk.items():
                # Ctrl-C may have kept the operation from being appended.
                if batch.ops[index : index + 1] == [op]:
                    start()

    def _receive(self) -> None:
        batch = self._batches[0]
        if (reply := batch.reply) is None:
            self._start_bulk_copies()
            reply = self._stream.wait_for(batch)
        self._answered = batch.sequence
        if batch.failed and batch not in self._failed:
            self._failed.append(batch)
        del self._batches[0]
        if not batch.failed:
            self._acknowledged = batch.sequence
            for slot in batch.frees:
                self.numbers.give_back(slot)
        if reply.output:
            self.output(reply.output)

    def _drain(self) -> None:
        """Waits for every reply, and deals with any error."""
        while len(self._batches) > 1 or self._failed:
            if len(self._batches) > 1:
                self._receive()
            elif not self._resend_with_blobs():
                self._drop_failed()

    def _resend_with_blobs(self) -> bool:
        """Uploads the blobs that the failed batch missed, and queues it again, if it can."""
        batch = self._failed[0]
        assert batch.reply
        error = batch.reply.error
        sources = [blob.source for blob in batch.blobs if blob.source is not None]
        missing = error.reason == batch_pb2.ERROR_REASON_MISSING_BLOBS
        if not missing or not sources or batch.reuploads == _MAX_REUPLOADS:
            return False
        try:
            for source in sources:
                _blobs.upload(self.route.scheduler, source, None)
        except _errors.UnavailableError:
            raise
        except _errors.Error as cause:
            error.message = f"could not upload blobs: {cause}"
            return False
        batch.reuploads += 1
        batch.sequence, batch.acknowledged = self._answered + 1, self._answered
        batch.reply, self._batches[:], self._failed = None, [batch, self._open], []
        return True

    def _drop_failed(self) -> None:
        dropped = [*self._failed, self._open]
        assert dropped[0].reply
        error = dropped[0].reply.error
        if error.reason == batch_pb2.ERROR_REASON_DEVICE_FAULT and "ADDRESS" in error.message:
            error.message += self.address_advice
        why = self._unreported = _errors.from_batch(error)
        for batch in dropped:
            batch.error = why
        self.on_error(why)
        self._acknowledged = self._answered
        self._batches[:], self._failed = [Batch()], []
        for batch in dropped:
            # Repeating a free is harmless, as its number is not reused until the free succeeds.
            self.numbers.pending_frees.extend(batch.frees)
            completed = error.completed_ops if batch is dropped[0] else 0
            if completed < batch.essential_ops:
                self.end(_errors.SessionEndedError(f"the session has lost work: {why}"))
            for caller, last in batch.last_of.items():
                if batch.recorded_ops + last >= completed:
                    caller.error = caller.latest_error = why


_queues: weakref.WeakSet[OpQueue] = weakref.WeakSet()


def _replace_locks() -> None:
    """A forked child would wait for ever for a lock that one of its parent's threads held."""
    for queue in _queues:
        queue.lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_replace_locks)
