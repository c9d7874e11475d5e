"""A TCP proxy on loopback that counts round trips, whatever the machine's speed.

It passes requests on at once. It holds the replies until the client and the server have both
fallen quiet, and then releases them all as one flight. So the number of flights is the number of
round trips that the work takes on a link with a long delay and no limit on its rate.
"""

import collections
import contextlib
import os
import select
import socket
import threading
import time

# Quiet means that this many samples have found every watched thread asleep, since a byte last
# moved or those threads last used more CPU time between two samples than their timers might.
# A sample that finds a thread ready to run is passed over: on a busy machine, timers wait too.
# A flight that is released too early can only raise the count.
QUIET_SAMPLES = 4
SAMPLE_SECONDS = 0.01
TIMERS_SHARE_OF_A_CORE = 0.1

FRAME_HEADER_SIZE = 9
FRAME_TYPES = {
    0: "DATA",
    1: "HEADERS",
    3: "RST_STREAM",
    4: "SETTINGS",
    6: "PING",
    7: "GOAWAY",
    8: "WINDOW_UPDATE",
}
# A gRPC message that is a StreamResponse with `pong`.
PONG = bytes.fromhex("00 00000002 1001")


class Lockstep:
    """Stands in front of `target`, which speaks HTTP/2 without TLS.

    It watches the processes in `pids` and their descendants: by default the test's own process,
    and so every client and server that the test has started. Its buffers have no limit, so only
    the protocol's own windows hold a sender back.
    """

    def __init__(self, target, pids=None):
        host, port = target.split(":")
        self._target = host, int(port)
        self._pids = list(pids or [os.getpid()])
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self._connections = []
        self._flights = None
        self._closed = False
        self._thread = threading.Thread(target=self._run)
        self._thread.start()

    @contextlib.contextmanager
    def counting(self):
        """Yields a list whose length, after the block, is the number of round trips in it.

        Each item counts one flight's frames by type, to explain a failed test. A new connection
        waits for one flight, "TCP handshake", before its first request passes.

        Pings and lease renewals ride in a flight that the client waits for anyway. A flight of
        nothing but pings does not count, nor do replies that are still held when the block ends.
        """
        self._flights = flights = []
        try:
            yield flights
        finally:
            self._flights = None

    def close(self):
        self._closed = True
        self._thread.join()
        self._listener.close()
        for connection in self._connections:
            connection.close()

    def _run(self):
        watch = _QuietWatch(self._pids)
        while not self._closed:
            moved, flights = self._move_bytes(), self._flights
            if moved or flights is None:
                watch.restart()
            if flights is None or (not moved and watch.sample()):
                watch.restart()
                frames = sum((each.release() for each in self._connections), collections.Counter())
                if flights is not None and frames.keys() - {"PING"}:
                    flights.append(dict(frames))

    def _move_bytes(self):
        """Waits for up to one sample's time. Returns whether anything moved."""
        pipes = [pipe for each in self._connections for pipe in (each.requests, each.replies)]
        sources = {pipe.source: pipe for pipe in pipes if not pipe.source_ended}
        sinks = {pipe.sink: pipe for pipe in pipes if pipe.released}
        readable, writable, _ = select.select([self._listener, *sources], sinks, [], SAMPLE_SECONDS)
        for source in readable:
            if source is self._listener:
                self._accept()
            else:
                sources[source].receive()
        for sink in writable:
            sinks[sink].send()
        for connection in list(self._connections):
            if connection.established:
                connection.requests.release()
            if connection.requests.finished and connection.replies.finished:
                connection.close()
                self._connections.remove(connection)
        return bool(readable or writable)

    def _accept(self):
        client, _ = self._listener.accept()
        try:
            self._connections.append(_Connection(client, socket.create_connection(self._target)))
        except OSError:
            client.close()


class _Pipe:
    """One direction of a connection. An empty chunk stands for the end of the stream."""

    def __init__(self, source, sink):
        self.source, self.sink = source, sink
        self.held, self.released = [], collections.deque()
        self.source_ended = False

    @property
    def finished(self):
        return self.source_ended and not self.held and not self.released

    def receive(self):
        try:
            chunk = self.source.recv(1 << 20)
        except OSError:
            chunk = b""
        self.held.append(chunk)
        self.source_ended = not chunk

    def release(self):
        chunks, self.held = self.held, []
        self.released.extend(map(memoryview, chunks))
        return chunks

    def send(self):
        chunk = self.released.popleft()
        with contextlib.suppress(OSError):  # The receiver has gone, and the chunk is lost.
            if not chunk:
                self.sink.shutdown(socket.SHUT_WR)
            elif rest := chunk[self.sink.send(chunk) :]:
                self.released.appendleft(rest)


class _Connection:
    def __init__(self, client, server):
        for each in (client, server):
            each.setblocking(False)
            each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.requests, self.replies = _Pipe(client, server), _Pipe(server, client)
        self.established = False
        self._unparsed = bytearray()

    def release(self):
        """Lets this connection's part of a flight go. Returns its frames, counted by type."""
        if not self.established:
            self.established = True
            self.requests.release()
            return collections.Counter(["TCP handshake"])
        return collections.Counter(
            kind for chunk in self.replies.release() for kind in self._parse_frames(chunk)
        )

    def close(self):
        self.requests.source.close()
        self.replies.source.close()

    def _parse_frames(self, chunk):
        data = self._unparsed
        data += chunk
        while len(data) >= (end := FRAME_HEADER_SIZE + int.from_bytes(data[:3])):
            is_pong = end == FRAME_HEADER_SIZE + len(PONG) and data[FRAME_HEADER_SIZE:end] == PONG
            yield "PING" if is_pong else FRAME_TYPES.get(data[3], "other")
            del data[:end]


class _QuietWatch:
    """Tells when some processes and their descendants have nothing left to do but wait."""

    def __init__(self, pids):
        self._pids = pids
        self.restart()

    def restart(self):
        self._quiet_samples, self._cpu_times, self._sampled_at = 0, {}, time.monotonic_ns()

    def sample(self):
        """Returns whether they have fallen quiet."""
        earlier, since = self._cpu_times, self._sampled_at
        threads = list(_threads_of(self._pids))
        self._cpu_times = {thread: cpu_time for thread, cpu_time, _ in threads}
        self._sampled_at = time.monotonic_ns()
        used = sum(cpu_time - earlier.get(thread, 0) for thread, cpu_time, _ in threads)
        if used > TIMERS_SHARE_OF_A_CORE * (self._sampled_at - since):
            self._quiet_samples = 0
        elif all(asleep for _, _, asleep in threads):
            self._quiet_samples += 1
        return self._quiet_samples >= QUIET_SAMPLES


def _threads_of(pids):
    """Yields each other thread's id, its CPU time, and whether it wants no core and no disk."""
    pending = list(pids)
    while pending:
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            tasks = f"/proc/{pending.pop()}/task"
            for thread in set(os.listdir(tasks)) - {str(threading.get_native_id())}:
                with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                    state = _read(f"{tasks}/{thread}/stat").rpartition(b") ")[2][:1]
                    cpu_time = int(_read(f"{tasks}/{thread}/schedstat").split()[0])
                    pending += _read(f"{tasks}/{thread}/children").decode().split()
                    yield thread, cpu_time, state not in b"RD"


def _read(path):
    with open(path, "rb", buffering=0) as file:
        return file.read(4096)
