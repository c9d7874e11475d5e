"""Faults that the C++, Python and TypeScript clients have to handle alike.

Each client has a driver, which reads one command a line. It answers "ok" and any value, or
the name of an exception and its message. Buffers hold 32-bit words.

These commands only queue their work:

  alloc BUFFER WORDS                 allocates zeros
  free NAME                          frees a buffer or a program
  launch PROGRAM BUFFER TIMES PLUS   launches one workgroup with those three arguments
  overlap BUFFER                     copies a buffer over itself, which the server refuses
  flush                              sends what is queued

These wait:

  open ADDRESS MODE PATIENCE MEMORY  opens a direct, relay or recoverable session; gives its id
  compile PROGRAM FILE               compiles WGSL
  write BUFFER FILE                  writes the file's bytes
  sum BUFFER                         reads the buffer; gives the sum of its words
  upload BLOB FILE                   uploads a blob, whose bytes the client keeps; gives its name
  store BLOB BUFFER                  stores a blob, whose bytes the client never sees; likewise
  load BUFFER BLOB                   writes the blob's bytes
  sync                               waits for all queued work
  memory                             gives the bytes that the session has allocated
"""

import contextlib
import itertools
import pathlib
import select
import subprocess
import sys

import grpc
import numpy as np
import pytest
from proxy import Proxy
from serving import PATIENCE, serving

import farshore
from farshore.v1.device_service_pb2 import CloseSessionRequest

HERE = pathlib.Path(__file__).parent
DRIVERS = {
    "cpp": ["farshore-scenario-driver"],
    "python": [sys.executable, HERE / "driver.py"],
    "typescript": ["node", HERE / "driver.mjs"],
}
MIB = 1 << 20
SESSION_MEMORY = 12 * MIB
BLOB_CAPACITY = 8 * MIB
# Enough for a bulk copy, and for a blob of several chunks.
LARGE_WORDS = 1_250_000

# Sets x[0] to x[0] * times + plus, so that the order of launches shows.
AFFINE = """
@group(0) @binding(0) var<storage, read_write> x: array<u32>;
struct Terms { times: u32, plus: u32 }
@group(0) @binding(1) var<uniform> terms: Terms;
@compute @workgroup_size(1) fn main() { x[0] = x[0] * terms.times + terms.plus; }
"""

# Commands that queue an operation that fails, each with its error.
FAILURES = {
    "refused": ("overlap x", "ArgumentError"),
    "out_of_memory": (f"alloc huge {14 * MIB // 4}", "OutOfMemoryError"),
}
each_failure = pytest.mark.parametrize(("failing", "error"), FAILURES.values(), ids=FAILURES)
each_mode = pytest.mark.parametrize("mode", ["direct", "relay", "recoverable"])
seeds = itertools.count()


class Driver:
    def __init__(self, process, folder):
        self._process, self._folder = process, folder

    def attempt(self, command):
        """Returns "ok" or an exception's name, and the rest of the answer."""
        print(command, file=self._process.stdin, flush=True)
        assert select.select([self._process.stdout], [], [], PATIENCE)[0], f"{command} hangs"
        outcome, _, rest = self._process.stdout.readline().strip().partition(" ")
        return outcome, rest

    def run(self, *commands):
        """Returns the last command's value."""
        for command in commands:
            outcome, rest = self.attempt(command)
            assert outcome == "ok", f"{command}: {outcome} {rest}"
        return int(rest) if rest.isdigit() else rest

    def fails(self, command, error):
        """Returns the error's message."""
        outcome, rest = self.attempt(command)
        assert outcome == error, f"{command}: {outcome} {rest}"
        return rest

    def open(self, address, mode="direct", patience=PATIENCE):
        """Opens a session with the program `affine` and the buffer `x`. Returns its id."""
        session_id = self.run(f"open {address} {mode} {patience} {SESSION_MEMORY}")
        self.run(f"compile affine {self.file(AFFINE.encode())}", "alloc x 1024", "sync")
        return session_id

    def reconnect(self):
        """Waits until a short patience has been enough to reach the server."""
        outcomes = (self.attempt("sync") for _ in range(PATIENCE))
        assert next(each for each in outcomes if each[0] != "UnavailableError") == ("ok", "")

    def file(self, data):
        path = self._folder / str(next(seeds))
        path.write_bytes(data)
        return path

    def random_file(self, words):
        """Returns the path of a file of new random words, and their sum."""
        values = np.random.default_rng(next(seeds)).integers(0, 1 << 30, words, np.uint32)
        return self.file(values.tobytes()), int(values.sum(dtype=np.uint64))


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("server")
    flags = f"--data-dir={folder}", f"--blob-capacity={BLOB_CAPACITY}", "--cache-capacity=0"
    with serving(*flags) as address:
        yield address


@pytest.fixture
def proxy(server):
    with contextlib.closing(Proxy(server)) as started:
        yield started


# It asks for the proxy so that the proxy outlasts it, and the session can close.
@pytest.fixture(params=DRIVERS)
def client(request, proxy, tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(DRIVERS[request.param], **pipes) as process:
        try:
            yield Driver(process, tmp_path)
            process.stdin.close()
            assert process.wait(PATIENCE) == 0
        finally:
            process.kill()


def evict(server, blob_name):
    """Fills the store with other blobs."""
    other = farshore.Client(server)
    for _ in range(2):
        other.upload(np.random.default_rng(next(seeds)).bytes(BLOB_CAPACITY * 3 // 4))
    with pytest.raises(farshore.NotFoundError):
        other.download(farshore.Blob(blob_name))


@each_mode
@each_failure
@pytest.mark.parametrize("launches", [2, 1500], ids=["one_batch", "many_batches"])
def test_work_before_a_failure_runs_and_work_behind_it_is_dropped(
    client, server, mode, failing, error, launches
):
    client.open(server, mode)
    client.run(*["launch affine x 1 1"] * launches, failing, *["launch affine x 2 1"] * launches)
    client.fails("sum x", error)
    assert client.run("sum x") == launches
    assert client.run("launch affine x 3 0", "sum x") == 3 * launches


@each_failure
def test_the_earlier_of_two_failures_is_the_error(client, server, failing, error):
    client.open(server)
    client.run(failing, "alloc y 4", "overlap y", f"alloc larger {15 * MIB // 4}")
    client.fails("sync", error)
    assert client.run("launch affine x 1 5", "sum x") == 5


@each_mode
@each_failure
def test_a_failure_leaks_nothing(client, server, mode, failing, error):
    client.open(server, mode)
    before = client.run("memory")
    assert client.run("alloc a 1000", "alloc b 1000", "alloc c 1000", "memory") > before
    client.run("alloc d 1000", "free a", failing, "free b", "alloc e 1000", "flush")
    client.run("free c", "free d", "free e")
    client.fails("sync", error)
    assert client.run("memory") == before


def test_a_compile_error_has_the_log_and_leaks_nothing(client, server):
    client.open(server)
    before = client.run("memory")
    client.run("alloc a 1000", "sync", "launch affine x 1 7", "free a")
    source = client.file(AFFINE.replace("terms.plus", "misspelt").encode())
    assert "misspelt" in client.fails(f"compile broken {source}", "CompileError")
    assert client.run("memory") == before
    client.run(f"compile mended {client.file(AFFINE.encode())}", "launch mended x 2 0")
    assert client.run("sum x") == 14


@each_failure
def test_an_object_that_was_never_made_can_be_freed_but_not_used(client, server, failing, error):
    client.open(server)
    client.run(failing, "alloc never 4")
    client.fails("sync", error)
    client.fails("sum never", "NotFoundError")
    client.run("launch affine x 1 1", "launch affine never 1 1", "launch affine x 1 10")
    client.fails("sync", "NotFoundError")
    assert client.run("free never", "launch affine x 1 100", "sum x") == 101


def test_a_repeated_free_spares_a_new_object_with_the_same_number(client, server):
    client.open(server)
    client.run("alloc old 4", "sync", "overlap x", "free old", "flush")
    client.run("alloc dropped 4", "free dropped", "flush")
    client.fails("sync", "ArgumentError")
    names = [f"new{n}" for n in range(4)]
    for name in names:
        client.run(f"alloc {name} 4", f"launch affine {name} 1 9", "sync")
    assert [client.run(f"sum {name}") for name in names] == [9] * 4


def test_a_bulk_copy_behind_a_failure_is_dropped(client, server):
    client.open(server)
    path, total = client.random_file(LARGE_WORDS)
    client.run(f"alloc y {LARGE_WORDS}", "overlap x")
    client.fails(f"write y {path}", "ArgumentError")
    assert client.run("sum y") == 0
    assert client.run(f"write y {path}", "sum y") == total


@pytest.mark.parametrize("words", [1000, LARGE_WORDS], ids=["one_chunk", "manifest"])
def test_an_evicted_blob_is_uploaded_again(client, server, words):
    client.open(server)
    path, total = client.random_file(words)
    evict(server, client.run(f"upload blob {path}"))
    client.run("launch affine x 1 1", f"alloc y {words}", "load y blob")
    assert client.run("sum y") == total
    assert client.run("sum x") == 1


def test_a_blob_that_is_evicted_with_work_queued_behind_it_is_uploaded_again(client, server, proxy):
    client.open(proxy.address, "relay", patience=1)
    path, total = client.random_file(LARGE_WORDS)
    name = client.run(f"alloc y {LARGE_WORDS}", "sync", f"upload blob {path}")
    with proxy.down():
        client.run("launch affine x 1 1")
        client.fails("load y blob", "UnavailableError")
        client.run("launch affine x 5 0", "launch affine y 1 3")
        evict(server, name)
    client.reconnect()
    assert client.run("sum y") == total + 3
    assert client.run("sum x") == 5


def test_an_evicted_blob_whose_bytes_the_client_lacks_fails_its_operation(client, server):
    client.open(server)
    evict(server, client.run("launch affine x 1 41", "store blob x"))
    client.run("launch affine x 1 1")
    client.fails("load x blob", "MissingBlobsError")
    assert client.run("sum x") == 42


@pytest.mark.parametrize("waiting", ["sync", "sum x", "sum large"])
def test_when_patience_runs_out_nothing_is_dropped(client, proxy, waiting):
    client.open(proxy.address, "relay", patience=1)
    before = client.run(f"alloc large {LARGE_WORDS}", "memory")
    client.run("alloc doomed 1000", "sync")
    with proxy.down():
        client.run("launch affine x 1 1", "alloc y 4", "launch affine y 1 7", "free doomed")
        client.fails(waiting, "UnavailableError")
        client.run("launch affine x 3 1")
        client.fails(waiting, "UnavailableError")
    client.reconnect()
    assert [client.run("sum x"), client.run("sum y")] == [4, 7]
    assert client.run("free y", "memory") == before


def test_when_patience_runs_out_a_bulk_write_still_arrives(client, proxy):
    client.open(proxy.address, "relay", patience=1)
    path, total = client.random_file(LARGE_WORDS)
    client.run(f"alloc y {LARGE_WORDS}", "sync")
    with proxy.down():
        client.run("launch affine x 1 5")
        client.fails(f"write y {path}", "UnavailableError")
    client.reconnect()
    assert [client.run("sum x"), client.run("sum y")] == [5, total]


@pytest.mark.parametrize("direction", ["requests", "replies"])
def test_after_a_cut_connection_each_launch_has_run_once(client, proxy, direction):
    client.open(proxy.address, "relay")
    # Either the launches or the 4 KiB of the read pass this.
    proxy.cut_after(direction, 3000)
    assert client.run(*["launch affine x 1 1"] * 500, "sum x") == 500
    assert proxy.cuts == 1


@pytest.mark.parametrize("direction", ["requests", "replies"])
def test_a_bulk_copy_goes_on_after_a_cut_connection(client, proxy, direction):
    client.open(proxy.address, "relay")
    path, total = client.random_file(LARGE_WORDS)
    proxy.cut_after(direction, 3 * MIB)
    assert client.run(f"alloc y {LARGE_WORDS}", f"write y {path}", "sum y") == total
    assert proxy.cuts == 1


@each_mode
def test_every_wait_on_a_session_that_ended_says_so(client, server, mode):
    request = CloseSessionRequest(session_id=str(client.open(server, mode)))
    with grpc.insecure_channel(server, [("grpc.enable_http_proxy", 0)]) as channel:
        channel.unary_unary("/farshore.v1.DeviceService/CloseSession")(request.SerializeToString())
    client.run("launch affine x 1 1")
    for command in ("sum x", "sync", "memory"):
        client.fails(command, "SessionEndedError")
    client.run("free x", "free affine")
