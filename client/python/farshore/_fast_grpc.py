"""The transport on grpcio's private layer, for tested versions only.

grpcio's public streams pass each message through two threads, and its event engine through
a third, which takes several times as long as the server and the device together. Here the
caller's own thread drives each call.

Each process loads a private copy of grpcio's extension, and so has a gRPC core of its own.
The program's use of grpcio is then unaffected, and forks are safe. A core keeps one epoll
set, whose entries point into its process's memory. If a forked child added a socket to the
inherited set, the parent would follow the child's pointer. gRPC's fork handlers do not
help, since they do nothing while another thread is in a call. So they are off, and a child
loads another copy. It never calls the inherited core, whose locks may be held.
"""

import _thread
import collections
import ctypes
import importlib.util
import itertools
import os
import shutil
import sys
import threading
import time
import types
from importlib.machinery import ExtensionFileLoader, ModuleSpec
from typing import Any

import grpc

from farshore import _polling
from farshore._credentials import Credentials
from farshore._grpcio import environment
from farshore._transport import CallError, Metadata, Options, Transport

_CODES = {code.value[0]: code for code in grpc.StatusCode}
_MFD_CLOEXEC = 1
_loads = itertools.count()


class _Condition(_thread.RLock):  # type: ignore[misc]
    """A condition variable that Ctrl-C cannot leave locked.

    threading.Condition enters and leaves a `with` in Python code, where a signal's handler
    may raise. This inherits both from C.
    """

    def __init__(self) -> None:
        condition = threading.Condition(self)
        self.wait, self.notify_all = condition.wait, condition.notify_all


def _load_private_copy() -> Any:
    shared: Any = importlib.import_module("grpc._cython.cygrpc")
    if sys.platform != "linux" or hasattr(ctypes.CDLL(shared.__file__), "grpc_init"):
        raise ImportError("a private copy needs Linux, and a grpcio without a shared libgrpc")
    # Builds of Python that also run on an old libc, such as conda's, have no os.memfd_create.
    create = getattr(ctypes.CDLL(None), "memfd_create", None)
    if not create or (descriptor := create(b"cygrpc", _MFD_CLOEXEC)) < 0:
        raise OSError("memfd_create failed")
    with open(descriptor, "wb") as copy, open(shared.__file__, "rb") as original:
        shutil.copyfileobj(original, copy)
        copy.flush()
        # For a path that it has seen before, the dynamic linker returns the earlier library.
        path = f"/proc/self/fd/{'./' * next(_loads)}{descriptor}"
        loader = ExtensionFileLoader(shared.__name__, path)
        module = importlib.util.module_from_spec(ModuleSpec(loader.name, loader, origin=path))
        loader.exec_module(module)
    # All calls on a channel share its condition variable.
    vars(module)["threading"] = types.SimpleNamespace(**vars(threading) | {"Condition": _Condition})
    return module


class FastTransport(Transport):
    """Raises ImportError or OSError where a private copy of grpcio cannot be loaded."""

    def __init__(self) -> None:
        experiments = os.environ.get("GRPC_EXPERIMENTS", "-event_engine_client")
        others = _polling.epoll_sets()
        # Some versions read their variables when loaded, and others at their first channel.
        with environment(GRPC_EXPERIMENTS=experiments, GRPC_ENABLE_FORK_SUPPORT="0"):
            self.cygrpc = _load_private_copy()
            self.cancelled = self.cygrpc.StatusCode.cancelled
            # Nothing completes on it. Asking it for an event makes gRPC look at its sockets once.
            self.idle_queue = self.cygrpc.CompletionQueue()
            self.cygrpc.Channel(b"127.0.0.1:0", (), None).close(self.cancelled, "unused")
        self.epoll_sets = _polling.epoll_sets() - others
        # Once glibc has seen a large block freed, it keeps gRPC's buffers. Otherwise it would
        # return each to the system, and fault the pages in again.
        bytes(30 << 20)
        super().__init__()

    def connect(self, address: str, options: Options, credentials: Credentials) -> "_Channel":
        tls = (
            self.cygrpc.SSLChannelCredentials(credentials.ca, None, None)
            if credentials.tls
            else None
        )
        return _Channel(self, self.cygrpc.Channel(address.encode(), options, tls))

    def sleep(self, seconds: float) -> None:
        unused = self.cygrpc.Channel(b"127.0.0.1:0", (), None)
        unused.watch_connectivity_state(
            unused.check_connectivity_state(False), time.time() + seconds
        )
        # Not in a `finally`: after Ctrl-C, closing would wait for ever for the watch to end.
        unused.close(self.cancelled, "unused")


class _Channel:
    def __init__(self, transport: FastTransport, raw: Any) -> None:
        self.transport, self.raw = transport, raw
        transport.when_dropped(self, lambda: raw.close(transport.cancelled, "it was dropped"))

    def unary(
        self, method: str, request: bytes, metadata: Metadata, timeout: float | None
    ) -> bytes:
        [reply] = iter(_Stream(self, method, metadata, request, timeout).receive, None)
        return reply

    def stream(self, method: str, metadata: Metadata, only_request: bytes | None) -> "_Stream":
        return _Stream(self, method, metadata, only_request, None)


class _Stream:
    def __init__(
        self,
        channel: _Channel,
        method: str,
        metadata: Metadata,
        only_request: bytes | None,
        timeout: float | None,
    ) -> None:
        # The operations whose events are due. Waiting for more events than will come would read
        # freed memory, so this never has too many, wherever Ctrl-C strikes.
        self._due: set[object] = set()
        # Stays set if Ctrl-C ends a wait for an event, which destroys the call.
        self._interrupted = False
        # Guards the start and the end of operations, since any thread may post.
        self._lock = threading.Lock()
        # gRPC sends one message at a time. After a failure, `_sending` stays set.
        self._sending: object | None = None
        self._outbox: collections.deque[bytes] = collections.deque()
        self._channel = channel
        cygrpc = self._cygrpc = channel.transport.cygrpc
        self._status = cygrpc.ReceiveStatusOnClientOperation(0)
        sends = [cygrpc.SendInitialMetadataOperation(metadata, 0)]
        if only_request is not None:
            sends.append(cygrpc.SendMessageOperation(only_request, 0))
            sends.append(cygrpc.SendCloseFromClientOperation(0))
        first = (sends, [cygrpc.ReceiveInitialMetadataOperation(0)], [self._status])
        deadline = None if timeout is None else time.time() + timeout
        self._call = channel.raw.segregated_call(
            0, method.encode(), None, deadline, metadata, None, [(ops, ops[0]) for ops in first]
        )
        self._due = {ops[0] for ops in first}

    def post(self, message: bytes) -> None:
        with self._lock:
            self._outbox.append(message)
            if self._sending is None:
                self._send_next()

    def flush(self) -> bool:
        while self._sending in self._due:
            self._next_event()
        return self._sending is None

    def finish_sending(self) -> None:
        self._perform(self._cygrpc.SendCloseFromClientOperation(0))

    def receive(self, *, urgent: bool = False) -> bytes | None:
        read = self._cygrpc.ReceiveMessageOperation(0)
        message: bytes | None = read.message() if self._perform(read, urgent) else None
        if message is not None:
            return message
        self._drain()
        code = _CODES.get(self._status.code(), grpc.StatusCode.UNKNOWN)
        if code != grpc.StatusCode.OK:
            raise CallError(code, self._status.details())
        return None

    def cancel(self) -> None:
        self._call.cancel(self._cygrpc.StatusCode.cancelled, "the call was cancelled")

    def __del__(self) -> None:
        if self._due and not self._interrupted:
            self._channel.transport.defer(self._end)

    def _end(self) -> None:
        self.cancel()
        self._drain()

    def _send_next(self) -> None:
        self._sending = self._cygrpc.SendMessageOperation(self._outbox.popleft(), 0)
        self._start(self._sending, (self._sending,))

    def _start(self, tag: object, operations: tuple[object, ...]) -> bool:
        if not self._due or not self._call.operate(operations, tag):
            return False
        self._due.add(tag)
        return True

    def _perform(self, operation: object, urgent: bool = False) -> bool:
        since = time.monotonic()
        with self._lock:
            if not self._start(operation, (operation,)):
                return False
        if urgent and (event := self._poll_for(operation, since)):
            return bool(event.success)
        while (event := self._next_event()).tag is not operation:
            pass
        return bool(event.success)

    def _poll_for(self, operation: object, since: float) -> Any:
        """Returns the operation's event, or None once it is time to wait for that.

        A call cannot be asked for an event without waiting. But a batch of no operations
        completes at once, so its event marks the end of those that are ready.
        """
        transport = self._channel.transport
        for _ in _polling.until_traffic(transport.epoll_sets, since):
            transport.idle_queue.poll(0)
            marker = object()
            with self._lock:
                if not self._start(marker, ()):
                    break
            while (event := self._next_event()).tag is not marker:
                if event.tag is operation:
                    return event
        return None

    def _drain(self) -> None:
        while self._due:
            self._next_event()

    def _next_event(self) -> Any:
        self._interrupted = True
        event = self._call.next_event()
        with self._lock:
            self._due.discard(event.tag)
            self._interrupted = False
            if event.tag is self._sending and event.success:
                self._sending = None
                if self._outbox:
                    self._send_next()
        return event
