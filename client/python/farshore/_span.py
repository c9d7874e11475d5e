"""Times a span of a session's work."""

from typing import Self

from farshore import _queue
from farshore.v1 import ops_pb2


class Span:
    """Times the work that is queued in a `with` block. Leaving the block waits for that work."""

    def __init__(self, queue: _queue.OpQueue) -> None:
        # By the device's clock. None if the session moved meanwhile.
        self.seconds: float | None = None
        self._queue = queue

    def __enter__(self) -> Self:
        self._timer = self._queue.make("timer", ops_pb2.Op(timer_start=ops_pb2.TimerStart()))
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        try:
            if not failure:
                stop = ops_pb2.TimerStop(timer=self._timer.number_in(self._queue.numbers))
                result = self._queue.wait(ops_pb2.Op(timer_stop=stop))
                if result.HasField("device_time"):
                    self.seconds = result.device_time.ToNanoseconds() / 1e9
        finally:
            self._timer.free()
