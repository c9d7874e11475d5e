"""Gives each process a gRPC core of its own.

The core keeps one epoll set, whose entries are pointers into its process's memory. A
forked child shares that set, so a socket that the child opens makes the parent follow a
pointer that is not its own. gRPC's fork handlers would give the child a new set, but
they do nothing while any other thread is in a call.

So the client loads a private copy of grpcio's extension, with those handlers off, and a
child loads another. The child never calls the core that it inherited, whose locks may be
held and whose threads are gone. The program's own use of grpcio is not affected.
"""

import contextlib
import ctypes
import errno
import importlib.util
import os
import queue
import shutil
import sys
import threading
from collections.abc import Callable, Iterator
from importlib.machinery import ExtensionFileLoader, ModuleSpec
from typing import Any

# The event engine passes each message through one more thread.
_EXPERIMENTS = os.environ.get("GRPC_EXPERIMENTS", "-event_engine_client")
_MFD_CLOEXEC = 1


@contextlib.contextmanager
def _variable(name: str, value: str) -> Iterator[None]:
    """Sets it only for a while, since child processes must not inherit it."""
    before = os.environ.get(name)
    os.environ[name] = value
    try:
        yield
    finally:
        if before is None:
            del os.environ[name]
        else:
            os.environ[name] = before


# Some versions read their variables as they are imported, and others at their first channel.
with _variable("GRPC_EXPERIMENTS", _EXPERIMENTS):
    from grpc._cython import cygrpc as _shared  # type: ignore[attr-defined]

    from farshore import _errors


class Core:
    """An instance of grpcio's extension module, and a thread that cleans up after it."""

    def __init__(self, cygrpc: Any) -> None:
        self.cygrpc = cygrpc
        self.process = os.getpid()
        # A forked child inherits no thread, so what it puts here is never done.
        self.cleanups: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        cygrpc.Channel(b"127.0.0.1:0", (), None).close(cygrpc.StatusCode.cancelled, "unused")
        threading.Thread(target=self._clean_up, name="farshore-cleanup", daemon=True).start()

    def _clean_up(self) -> None:
        while True:
            self.cleanups.get()()


_lock = threading.RLock()
# Those that were inherited, and last this process's own, once it has one.
_cores: list[Core] = []


def current() -> Core:
    """This process's core, which is loaded on first use."""
    if not _have_own():
        with _lock, _variable("GRPC_EXPERIMENTS", _EXPERIMENTS):
            if not _have_own():
                _cores.append(_load())
    return _cores[-1]


def _have_own() -> bool:
    # Not by a hook, since a server that embeds Python may fork without running those.
    return bool(_cores) and _cores[-1].process == os.getpid()


def _load() -> Core:
    try:
        with _variable("GRPC_ENABLE_FORK_SUPPORT", "0"):
            return Core(_private_copy())
    except (ImportError, OSError) as error:
        if _cores:
            raise _errors.Error(
                "a forked process cannot connect if its parent has, since it cannot have a"
                f" gRPC core of its own ({error}); use the start method 'spawn' or 'forkserver'"
            ) from None
    return Core(_shared)


def _private_copy() -> Any:
    if sys.platform != "linux":
        raise ImportError("that needs Linux")
    if hasattr(ctypes.CDLL(_shared.__file__), "grpc_init"):
        raise ImportError("this grpcio links to a shared libgrpc, unlike PyPI's")
    with open(_shared.__file__, "rb") as original, open(_memory_file(), "wb") as copy:
        shutil.copyfileobj(original, copy)
        copy.flush()
        # For a path that it has seen before, the dynamic linker returns the earlier library.
        path = f"/proc/self/fd/{'./' * len(_cores)}{copy.fileno()}"
        loader = ExtensionFileLoader(_shared.__name__, path)
        module = importlib.util.module_from_spec(ModuleSpec(loader.name, loader, origin=path))
        loader.exec_module(module)
    return module


def _memory_file() -> int:
    # Builds of Python that also run on an old libc, such as conda's, have no os.memfd_create.
    create = getattr(ctypes.CDLL(None, use_errno=True), "memfd_create", None)
    descriptor: int = create(b"cygrpc", _MFD_CLOEXEC) if create else -1
    if descriptor < 0:
        raise OSError(f"memfd_create: {os.strerror(ctypes.get_errno() or errno.ENOSYS)}")
    return descriptor


if hasattr(os, "register_at_fork"):
    # A child must inherit neither a half-loaded core nor the variables for it.
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )
