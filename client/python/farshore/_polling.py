"""When a wait polls before it sleeps, as the servers' threads do.

A sleeping thread takes longer to wake than a launch takes, and then finds its caches cold.
"""

import contextlib
import functools
import os
import pathlib
import select
import threading
import time
from collections.abc import Iterable, Iterator

_CORES_FOR_POLLING = 6
_WINDOW_SECONDS = 0.002
_CHECK_SECONDS = 0.0001
# A longer turn means that another thread wanted the core or the interpreter's lock.
_LONGEST_TURN_SECONDS = 0.0002


def _usable_cores() -> int:
    cores = len(os.sched_getaffinity(0))
    # A container sees all the cores, but may have a quota of fewer.
    with contextlib.suppress(OSError, ValueError):
        quota, period = map(int, pathlib.Path("/sys/fs/cgroup/cpu.max").read_text().split())
        return min(cores, quota // period)
    return cores


@functools.cache
def _has_spare_cores() -> bool:
    setting = os.environ.get("FARSHORE_POLL")
    return _usable_cores() >= _CORES_FOR_POLLING if setting is None else setting != "0"


def epoll_sets() -> set[int]:
    """The descriptors of this process's epoll sets. One is readable while it has an event."""
    found = set()
    for name in os.listdir("/proc/self/fd"):
        with contextlib.suppress(OSError):
            if os.readlink(f"/proc/self/fd/{name}") == "anon_inode:[eventpoll]":
                found.add(int(name))
    return found


def until_traffic(sets: Iterable[int], since: float) -> Iterator[None]:
    """Polls gRPC's epoll `sets`, for a wait that began at `since` by time.monotonic.

    Ends once a socket is ready, or the wait should sleep. Yields at first and then periodically,
    for the caller to check for a reply that gRPC has taken from its socket already.
    """
    # Only the main thread polls: several would keep the interpreter's lock from each other.
    if not _has_spare_cores() or threading.get_ident() != threading.main_thread().ident:
        return
    ready = select.poll()
    for each in sets:
        ready.register(each, select.POLLIN)
    end, latest, check = since + _WINDOW_SECONDS, since, since
    while (now := time.monotonic()) < end and now - latest < _LONGEST_TURN_SECONDS:
        latest = now
        if ready.poll(0):
            return
        if now >= check:
            check = now + _CHECK_SECONDS
            os.sched_yield()
            yield
