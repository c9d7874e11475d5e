"""What a long link needs: few round trips, waits that overlap, and a patient first call.

tests/clients has the cases that all three clients share.
"""

import asyncio
import concurrent.futures
import contextlib
import socket
import threading

import numpy as np
import pytest
from lockstep import Lockstep
from proxy import Proxy
from support import (
    AFFINE,
    EXAMPLES,
    compile_for,
    eventually,
    is_cuda,
    random_bytes,
    spin,
)

import farshore
from farshore import _downloads, _route
from farshore.v1 import device_service_pb2

MIB = 1 << 20


@pytest.fixture
def lockstep(shared_cluster):
    with contextlib.closing(Lockstep(shared_cluster.address)) as proxy:
        yield proxy


@pytest.fixture
def far(lockstep):
    with farshore.connect(lockstep.address, direct=False) as gpu:
        yield gpu


def affine_source(gpu):
    return AFFINE[0 if is_cuda(gpu) else 1]


def fail_later(array):
    array[1:].set(array[:-1])


def test_deferred_kernels_and_allocations_share_a_round_trip(far, lockstep):
    with lockstep.counting() as flights:
        x = far.zeros(8 * MIB, np.uint32, wait=False)
        for _ in range(100):
            far.compile(affine_source(far), "k", wait=False)(1, 1, (x, 1, 1))
        assert x[0].get() == 100
    # The allocation also opens the connections for bulk copies, which nothing waits for.
    assert sum("DATA" in flight for flight in flights) == 1, flights


def test_a_later_call_raises_a_deferred_error(gpu):
    x, source = gpu.zeros(1, np.uint32), affine_source(gpu)
    broken = gpu.compile(source.replace("+", "+ misspelt +"), "k", wait=False)
    x.fill(1)
    with pytest.raises(farshore.CompileError, match="misspelt"):
        x.get()
    broken(1, 1, (x, 1, 1))
    with pytest.raises(farshore.NotFoundError):
        x.get()
    gpu.empty(10**13, np.uint8, wait=False)
    with pytest.raises(farshore.OutOfMemoryError):
        x.get()
    gpu.compile(source, "k", wait=False)(1, 1, (x, 1))
    with pytest.raises(farshore.ArgumentError):
        x.get()
    gpu.compile(source + " " * 3_000_000, "k", wait=False)(1, 1, (x, 1, 4))
    assert x.get().tolist() == [4]


def test_an_array_that_does_not_fit_raises_its_own_error(client):
    with client.open(memory=20 * MIB) as gpu:
        with pytest.raises(farshore.OutOfMemoryError):
            gpu.array(np.zeros(40 * MIB, np.uint8))
        assert np.array_equal(gpu.array(random_bytes(5 * MIB)).get(), random_bytes(5 * MIB))


def test_awaited_reads_overlap(far, lockstep):
    arrays = [far.array([n]) for n in range(25)]
    tensors = [far.tensor([n]) + 25 for n in range(25)]
    far.synchronize()

    async def read_all():
        return await asyncio.gather(*(each.get_async() for each in arrays + tensors))

    with lockstep.counting() as flights:
        values = asyncio.run(read_all())
    assert [each.item() for each in values] == list(range(50))
    assert len(flights) <= 3, flights


@pytest.mark.parametrize("size", [10_000, MIB], ids=["small", "bulk"])
def test_the_loop_runs_and_launches_during_a_read(shared_cluster, size):
    async def work(gpu, stall):
        affine, x = compile_for(gpu, AFFINE), gpu.zeros(size, np.uint32)
        await gpu.synchronize_async()
        reads = [asyncio.create_task(x.get_async()) for _ in range(2)]
        await asyncio.to_thread(eventually, lambda: gpu._queue._count_awaited() == 2)
        for _ in range(1000):
            affine(1, 1, (x, 1, 1))
        gpu.flush()
        reads[0].cancel()
        stall.end()
        return (await reads[1])[0], (await x.get_async())[0]

    with (
        contextlib.closing(Proxy(shared_cluster.address)) as proxy,
        proxy.stalling("replies", 20_000) as stall,
        farshore.connect(proxy.address, direct=False) as gpu,
    ):
        assert asyncio.run(work(gpu, stall)) == (0, 1000)


def test_each_awaited_read_behind_a_failure_raises_it(gpu):
    async def work():
        x = gpu.zeros(2, np.uint32)
        # All reads start before the failure is known.
        spin(gpu, 2000)
        fail_later(gpu.zeros(4))
        x.fill(1)
        outcomes = await asyncio.gather(*(x.get_async() for _ in range(40)), return_exceptions=True)
        assert {type(each) for each in outcomes} == {farshore.ArgumentError}
        assert (await x.get_async()).tolist() == [0, 0]

    asyncio.run(work())


def test_a_read_does_not_wait_for_later_work_or_get_its_error(gpu):
    x, later = gpu.array([1]), gpu.zeros(4)
    spin(gpu, 1500)
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        read = pool.submit(x.get)
        eventually(lambda: gpu._queue._count_awaited() or read.done())
        fail_later(later)
        with pytest.raises(farshore.ArgumentError):
            gpu.synchronize()
        assert read.result().tolist() == [1]


def test_threads_that_fail_and_read_at_once_get_right_values_or_errors(gpu):
    affine = compile_for(gpu, AFFINE)
    arrays = [gpu.zeros(100_000, np.uint32) for _ in range(40)]
    gpu.synchronize()

    def work(index):
        x = arrays[index]
        for step in range(30):
            with contextlib.suppress(farshore.ArgumentError):
                if failing := index == 0 and step % 3 == 0:
                    fail_later(x)
                affine(1, 1, (x, 0, step + 1))
                value = x.get()[0]
                assert value == step + 1
                assert not failing

    with concurrent.futures.ThreadPoolExecutor(len(arrays)) as pool:
        list(pool.map(work, range(len(arrays))))


def test_all_waiting_threads_give_up_together(shared_cluster):
    with (
        contextlib.closing(Proxy(shared_cluster.address)) as proxy,
        farshore.Client(proxy.address, patience=3).open(direct=False) as gpu,
        concurrent.futures.ThreadPoolExecutor(25) as pool,
    ):
        x = gpu.array([1])
        gpu.synchronize()
        with proxy.down():
            reads = [pool.submit(x.get) for _ in range(25)]
            concurrent.futures.wait(reads, return_when="FIRST_COMPLETED")
            # One after another, they would take longer than this waits.
            eventually(lambda: all(read.done() for read in reads))
        assert {type(read.exception()) for read in reads} == {farshore.UnavailableError}
        assert x.get().tolist() == [1]


def submit_copies(client, values):
    tasks = [farshore.Task(str(n)) for n in range(len(values))]
    for task, each in zip(tasks, values, strict=True):
        task.output(task.array(each))
    job = client.submit(tasks)
    job.wait()
    return job


def test_a_loop_over_results_fetches_ahead(client, lockstep):
    values = [random_bytes(10_000, seed) for seed in range(30)]
    job = farshore.Client(lockstep.address).job(submit_copies(client, values).id)
    with lockstep.counting() as flights:
        fetched = [result.get() for result in job.results()]
    assert np.array_equal(fetched, values)
    assert len(flights) <= 3, flights


def test_outputs_of_any_size_come_in_any_order(client, monkeypatch):
    sizes = [8, 10_000, 3 * MIB, 11 * MIB, 8, 10_000, 10_000]
    values = [random_bytes(size, seed) for seed, size in enumerate(sizes)]
    job = submit_copies(client, values)
    monkeypatch.setattr(_downloads, "_BLOBS_AHEAD", 2)
    for (result, [output]), wanted in zip(job.outputs(), values, strict=True):
        assert np.array_equal(output, wanted)
        assert len(result._read_ahead._ahead) <= 2
    results = job.results()
    for index in (6, 1, 2, 2, 3, 0, 5, 1):
        assert np.array_equal(results[index].get(), values[index])


def test_a_blobs_chunks_travel_together(lockstep):
    client, data = farshore.Client(lockstep.address), random_bytes(40 * MIB, seed=21)
    with lockstep.counting() as up:
        blob = client.upload(data)
    with lockstep.counting() as down:
        assert client.download(blob) == data.tobytes()
    assert len(up) <= 5, up
    assert len(down) <= 4, down


HUNDRED_KERNELS = """
from tinygrad import Device, Tensor
x = Tensor([0]).realize()
Device[Device.DEFAULT].synchronize()
print(flush=True)
input()
for n in range(100):
    x = (x + n).realize()
print(x.item(), flush=True)
"""
# A recoverable session has no direct path, which would go around the proxy.
TINYGRAD = {"FARSHORE_RECOVERABLE": "1", "PARALLEL": "0"}


def test_tinygrad_does_not_wait_for_new_kernels(shared_cluster, lockstep, tmp_path):
    (script := tmp_path / "script.py").write_text(HUNDRED_KERNELS)
    variables = TINYGRAD | {"FARSHORE_ADDRESS": lockstep.address}
    with shared_cluster.python("-m", "farshore.tinygrad", script, **variables) as run:
        run.stdout.readline()
        with lockstep.counting() as flights:
            print(file=run.stdin, flush=True)
            assert run.stdout.readline() == "4950\n"
    assert len(flights) <= 3, flights


def test_the_training_example_reaches_its_first_step_soon(shared_cluster, lockstep):
    command = ("-u", "-m", "farshore.tinygrad", EXAMPLES / "train.py", "--steps", "0")
    variables = TINYGRAD | {"FARSHORE_ADDRESS": lockstep.address}
    with lockstep.counting() as flights, shared_cluster.python(*command, **variables) as run:
        assert [run.stdout.readline().split()[0] for _ in range(2)] == ["training", "step"]
    assert len(flights) <= 10, flights


def test_an_open_does_not_wait_for_a_distant_worker(client, monkeypatch):
    answered, probe = threading.Event(), _route.Route._probe

    def slow_probe(route):
        assert answered.wait(60)
        probe(route)

    monkeypatch.setattr(_route.Route, "_probe", slow_probe)
    with client.open() as gpu:
        x = gpu.array([1])
        assert x.get().tolist() == [1]
        answered.set()
        assert gpu.direct
        assert x.get().tolist() == [1]
        assert gpu._queue._stream._call.path is gpu._route.path


def test_a_worker_without_an_address_is_reached_through_the_relay(gpu, monkeypatch):
    call, x = _route.Path.call, gpu.array([1])
    assert gpu.direct

    def behind_nat(path, name, *arguments, **options):
        if name == "LocateSession":
            return device_service_pb2.LocateSessionResponse()
        return call(path, name, *arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(_route.Path, "call", behind_nat)
        gpu._route.path = gpu._route._relay
        eventually(lambda: gpu._route._worker is None)
        assert x.get().tolist() == [1]
        assert not gpu.direct
    eventually(lambda: gpu.direct)


def test_a_first_call_that_is_held_is_waited_for(shared_cluster):
    with (
        contextlib.closing(Proxy(shared_cluster.address)) as proxy,
        concurrent.futures.ThreadPoolExecutor(1) as pool,
    ):
        with proxy.stalling("replies", 0):
            connecting = pool.submit(farshore.connect, proxy.address)
            # Longer than gRPC itself waits for a connection.
            assert not concurrent.futures.wait([connecting], 22).done
        with connecting.result() as gpu:
            assert gpu.array([1]).get().tolist() == [1]


def test_a_first_call_that_is_refused_is_tried_a_few_times():
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        concurrent.futures.ThreadPoolExecutor(1) as pool,
    ):
        address, attempts = f"127.0.0.1:{listener.getsockname()[1]}", 0
        connecting = pool.submit(farshore.Client, address, patience=1000)
        listener.settimeout(0.05)
        while not connecting.done():
            with contextlib.suppress(TimeoutError):
                listener.accept()[0].close()
                attempts += 1
        with pytest.raises(farshore.UnavailableError, match="no Farshore server answers"):
            connecting.result()
    # gRPC may reconnect by itself during a pause.
    assert 2 <= attempts <= 12
