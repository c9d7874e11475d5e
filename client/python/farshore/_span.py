"""Times a span of a session's work."""

from typing import Self

from farshore import _errors, _queue
from farshore.v1 import ops_pb2


class Span:
    """The work that is queued within its `with` block, whose end waits."""

    def __init__(self, queue: _queue.OpQueue) -> None:
        # By the device's clock. None if the session moved meanwhile.
        self.seconds: float | None = None
        self._queue = queue

    def __enter__(self) -> Self:
        self._timer = self._queue.make(
            "timer", lambda number: ops_pb2.Op(timer_start=ops_pb2.TimerStart(timer=number))
        )
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if failure:
            self._timer.free()
            return
        with self._queue.lock:
            slot = self._timer.disown(self._queue.numbers)
            try:
                result = self._queue.wait(slot.free_op())
            except _errors.Error:
                self._queue.numbers.pending_frees.append(slot)
                raise
            self._queue.numbers.give_back(slot)
        if result.HasField("device_time"):
            self.seconds = result.device_time.ToNanoseconds() / 1e9
