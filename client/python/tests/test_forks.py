"""A fork, at any moment, harms neither the parent nor the child."""

import pytest

# `busy` repeats some work on a thread while its block runs, and `fork` runs a child to its end.
PRELUDE = """
import contextlib, gc, multiprocessing, os, signal, subprocess, sys, threading, time, warnings
import numpy as np
import farshore

warnings.simplefilter("ignore", DeprecationWarning)
signal.alarm(200)
client = farshore.Client()
gpu = client.open()

@contextlib.contextmanager
def busy(work):
    stop, started, ended_well = threading.Event(), threading.Event(), []

    def repeat():
        while not stop.is_set():
            work()
            started.set()
        ended_well.append(True)

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    started.wait()
    yield
    stop.set()
    thread.join()
    assert ended_well

def fork(child, leave=os._exit):
    if (pid := os.fork()) == 0:
        signal.alarm(30)
        child()
        leave(0)
    assert os.waitpid(pid, 0)[1] == 0

def round_trips(size):
    x, values = gpu.zeros(size, np.uint32), np.arange(size, dtype=np.uint32)

    def once():
        np.add(values, 1, out=values)
        x.set(values)
        assert np.array_equal(x.get(), values)

    return once

def own_session(n=7):
    with farshore.connect() as own:
        values = np.full(1_000_000, n)
        assert np.array_equal(own.array(values).get(), values)
    return n
"""


@pytest.fixture
def run(shared_cluster):
    """Runs a script on the fast transport, unless told otherwise."""
    return lambda script, first="", way="auto": shared_cluster.output_of(
        "-c", first + PRELUDE + script, FARSHORE_GRPC=way
    )


def test_200_children_connect_beside_a_busy_thread(run):
    script = """
def connect():
    assert farshore.Client().devices()

with busy(round_trips(4)):
    for n in range(200):
        fork(connect if n % 100 else own_session, os._exit if n % 20 else sys.exit)
print("done")
"""
    assert run(script) == "done\n"


@pytest.mark.parametrize("way", ["auto", "public"])
@pytest.mark.parametrize("size", [4, 5_000_000], ids=["small", "bulk"])
def test_a_child_can_neither_use_nor_harm_its_parents_session(run, size, way):
    script = f"""
x = gpu.array([1, 2])

def use():
    large = np.zeros(1 << 22)
    for call in (x.get, gpu.synchronize, lambda: x.fill(0), lambda: gpu.array(large)):
        try:
            call()
        except farshore.ArgumentError as error:
            assert str(error) == "a forked process has to open a session of its own"
        else:
            os._exit(1)

def close():
    x.free()
    gpu.close()

def drop():
    global x, gpu, client
    del x, gpu, client
    gc.collect()
    assert {way == "public"} or farshore.Client().devices()

with busy(round_trips({size})):
    for child in (use, close, drop) * 3:
        fork(child, sys.exit)
print(x.get())
"""
    assert run(script, way=way) == "[1 2]\n"


def test_a_child_uses_its_parents_client_and_forks_again(run):
    script = """
blob = client.upload(b"shared")

def descend(depth):
    assert client.download(blob) == b"shared"
    if depth:
        with busy(client.devices):
            fork(lambda: descend(depth - 1))

descend(3)
print("done")
"""
    assert run(script) == "done\n"


def test_pools_and_subprocesses_run_beside_a_bulk_copy(run):
    script = """
with busy(round_trips(5_000_000)):
    with multiprocessing.get_context("fork").Pool(2) as pool:
        print(pool.map(own_session, range(3)))
    for before_exec in (None, os.getpid) * 10:
        variables = subprocess.check_output("env", preexec_fn=before_exec)
        assert b"GRPC_EXPERIMENTS" not in variables and b"GRPC_ENABLE_FORK" not in variables
"""
    assert run(script) == "[0, 1, 2]\n"


def test_the_programs_own_grpc_may_connect_in_a_child(run):
    script = """
def own_grpc():
    with grpc.insecure_channel(client.address) as channel:
        assert channel.unary_unary("/farshore.v1.ClusterService/GetVersion")(b"", timeout=20)

with busy(round_trips(4)):
    for _ in range(20):
        fork(own_grpc)
print("done")
"""
    assert run(script, first="import grpc") == "done\n"


@pytest.mark.parametrize(
    ("first", "way"),
    [("", "public"), ("import sys, farshore; sys.platform = 'freebsd'", "auto")],
    ids=["chosen", "no private copy"],
)
def test_on_the_public_transport_a_child_is_told_that_it_cannot_connect(run, first, way):
    script = """
def connect():
    for attempt in (farshore.connect, client.devices):
        try:
            attempt()
        except farshore.Error as error:
            print(error, flush=True)

with busy(round_trips(4)):
    for n in range(20):
        fork(connect, os._exit if n % 5 else sys.exit)
"""
    assert run(script, first, way).count("use the start method 'spawn'") == 40


def test_on_the_public_transport_children_run_beside_a_bulk_copy(run):
    script = """
with busy(round_trips(5_000_000)):
    with multiprocessing.get_context("fork").Pool(2) as pool:
        print(pool.map(abs, range(3)))
    for before_exec in (None, os.getpid) * 10:
        subprocess.run("true", preexec_fn=before_exec, check=True)
# A child that lives for a moment would run any thread that gRPC's fork handlers had started.
for _ in range(100):
    fork(lambda: time.sleep(0.02))
    round_trips(4)()
"""
    assert run(script, way="public") == "[0, 1, 2]\n"


def test_on_the_public_transport_a_child_connects_if_its_parent_has_not(shared_cluster):
    script = """
import os, farshore
if os.fork() == 0:
    print(farshore.connect().array([7]).get())
else:
    os.wait()
"""
    assert shared_cluster.output_of("-c", script, FARSHORE_GRPC="public") == "[7]\n"
