"""What /proc says of processes, any of which may end meanwhile."""

import os
import pathlib


def read_proc(pid, name):
    """Empty once the process or thread has ended."""
    try:
        return pathlib.Path(f"/proc/{pid}/{name}").read_bytes()
    except OSError:
        return b""


def children_of(pid):
    for thread in pathlib.Path(f"/proc/{pid}/task").glob("*"):
        yield from map(int, read_proc(pid, f"task/{thread.name}/children").split())


def resident_bytes(pid):
    """The memory of a process and all its descendants."""
    statm = read_proc(pid, "statm").split()
    own = int(statm[1]) * os.sysconf("SC_PAGE_SIZE") if statm else 0
    return own + sum(map(resident_bytes, children_of(pid)))
