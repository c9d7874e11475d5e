"""Runs the parts of a transfer on several threads, one for each bulk connection."""

import collections
import threading
from collections.abc import Callable, Iterable
from typing import TypeVar

from farshore import _rpc

T = TypeVar("T")


def for_each(parts: Iterable[T], move: Callable[[int, T], None]) -> None:
    """Calls `move(thread_index, part)` for each part, and raises the first error.

    The threads are daemons, unlike an executor's, so Ctrl-C never waits for them.
    """
    waiting = collections.deque(parts)
    errors: list[Exception] = []

    def run(index: int) -> None:
        while not errors:
            try:
                part = waiting.popleft()
            except IndexError:
                return
            try:
                move(index, part)
            except Exception as error:
                errors.append(error)

    threads = [
        threading.Thread(target=run, args=(index,), daemon=True)
        for index in range(min(_rpc.BULK_CONNECTIONS, len(waiting)))
    ]
    try:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    finally:
        waiting.clear()
    if errors:
        raise errors[0]
