import concurrent.futures
import contextlib
import itertools
import linecache
import math
import os
import pty
import select
import signal
import socket
import subprocess
import sys
import threading
import time
import traceback

import numpy as np
import pytest
from support import (
    AFFINE,
    EXAMPLES,
    PUBLIC_GRPC,
    SPIN,
    Cluster,
    compile_for,
    eventually,
    random_bytes,
    spin,
)

import farshore
from farshore import _blobs, _fast_grpc, _polling, _public_grpc, _route, _rpc

HERE = os.path.dirname(__file__)


def test_a_wrong_address_or_option_says_so(client):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(farshore.UnavailableError, match="FARSHORE_ADDRESS"):
            farshore.connect(f"127.0.0.1:{unused.getsockname()[1]}")
    with pytest.raises(farshore.NotFoundError, match="the cluster has"):
        client.open(device="abacus")
    with pytest.raises(TypeError, match="recoverabel"):
        client.open(recoverabel=True)
    assert client.version == farshore.__version__


@pytest.mark.parametrize("options", [{}, {"direct": False}, {"recoverable": True}], ids=str)
def test_work_goes_on_through_drains_and_restarts(cluster, options):
    cluster.add_worker()
    with farshore.connect(cluster.address, **options) as gpu:
        affine, x, rounds = compile_for(gpu, AFFINE), gpu.zeros(1, np.uint32), [0]
        going = True

        def work():
            while going:
                data = random_bytes(5_000_000, rounds[0])
                array = gpu.array(data)
                for _ in range(100):
                    affine(1, 1, (x, 1, 1))
                assert np.array_equal(array.get(), data)
                rounds[0] += 1
                assert x.get().tolist() == [100 * rounds[0]]

        def await_rounds():
            target = rounds[0] + 3
            eventually(lambda: rounds[0] >= target or worked.done())

        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            worked = pool.submit(work)
            try:
                await_rounds()
                host = cluster.host_of(gpu.id)
                host.send_signal(signal.SIGKILL if "recoverable" in options else signal.SIGTERM)
                host.wait()
                cluster.add_worker()
                await_rounds()
                cluster.scheduler.kill()
                cluster.scheduler.wait()
                cluster.start_scheduler()
                await_rounds()
            finally:
                going = False
            worked.result()
        eventually(lambda: gpu.direct == (not options))


def test_a_session_that_moved_while_on_the_relay_finds_its_new_worker(cluster):
    worker = cluster.add_worker()
    with farshore.connect(cluster.address) as gpu, socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        route = gpu._route
        unreachable = _rpc.Endpoint(
            f"127.0.0.1:{deaf.getsockname()[1]}", route.scheduler.credentials
        )
        route._worker = _route.Path(unreachable, route._worker.metadata)
        route.path = route._relay
        cluster.add_worker()
        worker.terminate()
        worker.wait()
        eventually(lambda: gpu.direct)
        assert gpu.array([1]).get().tolist() == [1]


def test_a_plain_session_ends_with_its_worker(cluster):
    worker = cluster.add_worker()
    with farshore.connect(cluster.address) as gpu:
        x = gpu.array([1])
        worker.kill()
        for _ in range(2):
            with pytest.raises(farshore.SessionEndedError, match="was lost"):
                x.get()


@pytest.mark.parametrize("size", [2, 8_000_000])
def test_a_client_that_gave_up_has_lost_nothing(cluster, size):
    cluster.add_worker()
    with farshore.Client(cluster.address, patience=1).open(direct=False) as gpu:
        x, data = gpu.zeros(size, np.uint8), random_bytes(size).copy()
        gpu.synchronize()
        cluster.scheduler.kill()
        cluster.scheduler.wait()
        # Only a large one waits.
        with contextlib.suppress(farshore.UnavailableError):
            x.set(data)
        with pytest.raises(farshore.UnavailableError, match=cluster.address):
            x.get(data)
        data[:] = 9
        cluster.start_scheduler()
        values = []

        def read():
            with contextlib.suppress(farshore.UnavailableError):
                values.append(x.get())
            return values

        eventually(read)
        assert np.array_equal(values[0], random_bytes(size))
        assert (data == 9).all()


@pytest.mark.parametrize("recoverable", [False, True])
def test_only_a_recoverable_session_outlives_a_timeout(client, recoverable):
    # On a busy machine, compiling alone can take longer than the timeout.
    with client.open() as other:
        compile_for(other, SPIN)
    with client.open(timeout=3, recoverable=recoverable) as gpu:
        x = gpu.array([1])
        spin(gpu, 20_000)
        with pytest.raises(farshore.BatchTimeoutError):
            x.get()
        if recoverable:
            assert x.get().tolist() == [1]
        else:
            with pytest.raises(farshore.SessionEndedError, match="timeout"):
                x.get()


def test_the_lease_is_renewed_and_close_ends_a_wait(client):
    with client.open(lease=2) as gpu, concurrent.futures.ThreadPoolExecutor(1) as pool:
        time.sleep(4)
        spin(gpu, 20_000)
        waited = pool.submit(gpu.synchronize)
        eventually(lambda: gpu.state().next_sequence == 3)
        gpu.close()
        with pytest.raises(farshore.SessionEndedError, match="closed"):
            waited.result()


def test_an_evicted_blob_is_sent_again(tmp_path):
    with Cluster(tmp_path, "--blob-capacity", "8MiB") as cluster:
        cluster.add_worker("--cache-capacity", "0")
        client, data = farshore.Client(cluster.address), random_bytes(5_000_000)
        blob = client.upload(data)
        client.upload(random_bytes(8_000_000, seed=2))
        with client.open() as gpu:
            array = gpu.zeros(data.size, np.uint8)
            array.load(blob)
            assert np.array_equal(array.get(), data)


@pytest.mark.parametrize("kind", ["program", "model"])
def test_a_blob_that_is_evicted_just_before_its_operation_is_sent_again(
    tmp_path, monkeypatch, kind
):
    with Cluster(tmp_path, "--blob-capacity", "8MiB") as cluster:
        cluster.add_worker("--cache-capacity", "0")
        client, upload, evicted = farshore.Client(cluster.address), _blobs.upload, []

        def upload_and_evict(scheduler, data, progress):
            blob = upload(scheduler, data, progress)
            if not evicted:
                evicted.append(blob)
                for seed in (2, 3):
                    upload(scheduler, random_bytes(6_000_000, seed).data, None)
                with pytest.raises(farshore.NotFoundError):
                    client.download(blob)
            return blob

        monkeypatch.setattr(_blobs, "upload", upload_and_evict)
        with client.open() as gpu:
            x = gpu.zeros(1, np.uint32)
            if kind == "program":
                compile_for(gpu, [source + " " * 3_000_000 for source in AFFINE])(1, 1, (x, 1, 4))
                assert x.get().tolist() == [4]
            else:
                model = gpu.load_model(EXAMPLES.parents[1] / "tests/models/dense")
                assert "serving_default" in model.signatures
        assert evicted


INTERRUPTED = """
import sys, farshore, support
with farshore.connect() as gpu:
    x = gpu.array([1])
    support.spin(gpu, int(sys.argv[1]))
    try:
        print(gpu.id, flush=True)
        x.get()
    except KeyboardInterrupt:
        print("running" if gpu.state().memory_used > 0 else "?", flush=True)
        if sys.argv[2] == "leave":
            raise
        print(x.get())
"""


@pytest.mark.parametrize("then", ["leave", "go on"])
def test_ctrl_c_ends_a_wait_but_not_the_session(shared_cluster, then):
    # One that leaves would otherwise pass the batch's timeout, and print no more.
    milliseconds = "20000" if then == "leave" else "3000"
    script = f"import sys; sys.path.insert(0, {HERE!r})\n{INTERRUPTED}"
    with shared_cluster.python("-c", script, milliseconds, then) as child:
        session_id = child.stdout.readline().strip()
        time.sleep(0.5)
        child.send_signal(signal.SIGINT)
        assert child.stdout.read() == ("running\n" if then == "leave" else "running\n[1]\n")
    assert child.returncode == (-signal.SIGINT if then == "leave" else 0)
    assert session_id not in [each["sessionId"] for each in shared_cluster.sessions()]


def test_ctrl_c_cannot_leave_a_channel_locked(client):
    """It strikes on entry to a Python function, such as one that would release a lock."""

    def strike(frame, *_):
        from_grpc = frame.f_back.f_code.co_filename.endswith("_fast_grpc.py")
        if from_grpc and frame.f_code is threading.Condition.__exit__.__code__:
            raise KeyboardInterrupt

    with client.open() as gpu:
        x = gpu.array(np.arange(3 << 20, dtype=np.uint32))
        sys.settrace(strike)
        try:
            with contextlib.suppress(KeyboardInterrupt):
                x[:1].get()
        finally:
            sys.settrace(None)
        reads = []
        other = threading.Thread(target=lambda: reads.append(x.get()[-1]), daemon=True)
        other.start()
        other.join(60)
        assert reads == [(3 << 20) - 1]


@contextlib.contextmanager
def interrupted_at(line):
    """Raises KeyboardInterrupt before the client's own so-manyth line. Gives whether it did."""
    lines, struck = itertools.count(), []

    def trace(frame, event, _):
        code = frame.f_code
        if not code.co_filename.endswith(("_queue.py", "_batch_stream.py", "_grpc.py")):
            return None
        # No signal is handled on the way out of a `with`, or usefully in a finaliser.
        skipped = linecache.getline(code.co_filename, frame.f_lineno).lstrip().startswith("with ")
        if any(each.f_code.co_name == "__del__" for each, _ in traceback.walk_stack(frame)):
            return None
        if event == "line" and not skipped and next(lines) == line:
            struck.append(True)
            raise KeyboardInterrupt
        return trace

    sys.settrace(trace)
    try:
        with contextlib.suppress(KeyboardInterrupt):
            yield struck
    finally:
        sys.settrace(None)


@pytest.fixture
def polling(monkeypatch):
    """Makes the main thread's waits poll for as long as they last, on any machine."""
    monkeypatch.setattr(_polling, "_has_spare_cores", lambda: True)
    monkeypatch.setattr(_polling, "_WINDOW_SECONDS", math.inf)
    monkeypatch.setattr(_polling, "_LONGEST_TURN_SECONDS", math.inf)


@pytest.mark.usefixtures("polling")
def test_a_wait_that_polls_finds_a_reply_that_another_wait_has_read(client):
    with client.open() as first, client.open() as second:
        arrays = [first.zeros(1, np.uint32), second.zeros(1, np.uint32)]
        for value in range(200):
            for x, gpu in zip(arrays, (first, second), strict=True):
                x.fill(value)
                gpu.flush()
            assert [x.get().item() for x in arrays] == [value, value]
        spin(first, 20_000)
        closer = threading.Timer(0.2, first.close)
        closer.start()
        with pytest.raises(farshore.SessionEndedError, match="closed"):
            first.synchronize()
        closer.join()


if not PUBLIC_GRPC:

    def test_a_reply_shows_in_the_epoll_sets_that_a_wait_polls(gpu):
        ready, x = select.poll(), gpu.zeros(1)
        for each in _rpc.transport().epoll_sets:
            ready.register(each, select.POLLIN)

        def is_seen():
            gpu.synchronize()
            idle = not ready.poll(0)
            x.fill(1)
            gpu.flush()
            return idle and ready.poll(1000)

        eventually(is_seen)


# The public transport never polls.
@pytest.mark.parametrize(
    ("size", "polls"), [(1, False), (600_000, False), *([] if PUBLIC_GRPC else [(1, True)])]
)
def test_ctrl_c_at_any_line_leaves_the_session_right(client, request, size, polls):
    if polls:
        request.getfixturevalue("polling")
    with client.open(timeout=20) as gpu:
        affine, x, mark = compile_for(gpu, AFFINE), gpu.zeros(size, np.uint32), gpu.array([777])
        for line in itertools.count():
            before, launched = int(x[0].get()), 0
            with interrupted_at(line) as struck:
                for _ in range(2):
                    affine(1, 1, (x, 1, 1))
                    launched += 1
                    gpu.flush()
                gpu.zeros(1)
                x.get()
            assert mark.get().tolist() == [777]
            assert int(x[0].get()) - before in (launched, launched + 1)
            if not struck:
                break
        assert line > 200


def test_finalisers_leave_all_that_takes_a_lock_to_other_threads(client, monkeypatch):
    gpu, callers = client.open(), {}
    gpu.synchronize()
    stream_id = session_id = None

    def watch(kind, name, is_watched):
        method = getattr(kind, name)

        def noted(self):
            if is_watched(self):
                callers[name] = threading.current_thread()
            method(self)

        monkeypatch.setattr(kind, name, noted)

    # The public transport binds the method as it opens the stream, so it is patched first.
    cancelled = _public_grpc._Call if PUBLIC_GRPC else _fast_grpc._Stream
    watch(cancelled, "cancel", lambda each: id(each) == stream_id)
    watch(_route.Route, "close", lambda each: each.session_id == session_id)
    stream = gpu._route.path.server.control.stream("Stream", gpu._route.path.metadata)
    stream_id, session_id = id(stream._call if PUBLIC_GRPC else stream), gpu.id
    del stream, gpu
    eventually(lambda: len(callers) == 2)
    assert threading.current_thread() not in callers.values()


def test_an_idle_client_still_sends_its_frees(gpu):
    x = gpu.zeros(1_000_000, np.uint8)
    for _ in range(32):
        x.fill(1)
        gpu.flush()
    eventually(lambda: gpu.state().memory_used > 0)
    del x
    eventually(lambda: gpu.state().memory_used == 0)


def test_a_progress_function_may_use_the_session_or_raise(gpu):
    data, seen = random_bytes(50_000_000), []
    x = gpu.array(data, progress=lambda done, _: seen.append((done, gpu.array([1]).get().item())))
    assert seen[-1] == (data.size, 1)
    with pytest.raises(ZeroDivisionError):
        x.get(progress=lambda done, total: done / 0)
    assert np.array_equal(x.get(), data)


def test_a_slow_upload_shows_on_a_terminal(shared_cluster):
    # The upload has to wait for the kernel before it.
    script = f"""import sys; sys.path.insert(0, {HERE!r})
import farshore, numpy, support
gpu = farshore.connect({shared_cluster.address!r})
array = gpu.zeros(90_000_000, numpy.uint8)
data = numpy.ones(array.size, numpy.uint8)
support.spin(gpu, 2500)
array.set(data)
"""
    ours, theirs = pty.openpty()
    with open(ours, "rb", buffering=0) as terminal, open(theirs, "wb") as stderr:
        subprocess.run([sys.executable, "-c", script], stderr=stderr, check=True)
        os.set_blocking(ours, False)
        assert b"uploading 90 of 90 MB (100%" in (terminal.read(65536) or b"")
