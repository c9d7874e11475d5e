import os

import numpy as np
import onnx
import pytest
from support import EXAMPLES, SPIN, is_cuda
from tinygrad import Context, Device, Tensor, TinyJit, Variable, dtypes
from tinygrad.device import Buffer, TinyELF
from tinygrad.engine.realize import graph_cache
from tinygrad.helpers import Target

import farshore.tinygrad
from farshore.tinygrad import ordering, renderers

RANDOM = np.random.default_rng(1)


@pytest.fixture(scope="module", autouse=True)
def device(shared_cluster):
    os.environ["FARSHORE_ADDRESS"] = shared_cluster.address
    with Context(DEV="FARSHORE", CACHELEVEL=0, PARALLEL=0):
        yield Device["FARSHORE"]
    for name in ("FARSHORE", "FARSHORE:1"):
        Device[name].finalize()


def floats(*shape):
    return RANDOM.standard_normal(shape, np.float32)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int32, np.int8])
def test_a_product_matches_numpy(dtype):
    a, b = (floats(32, 32).astype(dtype) for _ in range(2))
    np.testing.assert_allclose((Tensor(a) @ Tensor(b)).numpy(), a @ b, rtol=1e-2, atol=3e-2)


@pytest.mark.parametrize("dtype", [np.float32, np.uint8])
def test_views_may_start_anywhere(dtype):
    values = np.arange(20).astype(dtype)
    whole = Tensor(values).realize()
    assert (whole[3:10].contiguous().realize() + 1).tolist() == (values[3:10] + 1).tolist()
    view = whole[1:6].contiguous().realize()
    view.assign(view * 2).realize()
    assert view.tolist() == (values[1:6] * 2).tolist()
    assert whole[6:].tolist() == values[6:].tolist()


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_nan_differs_from_every_number(dtype):
    values = Tensor(np.array([np.nan, 1, 2], dtype))
    assert (values != 1).tolist() == [True, False, True]
    assert (values == 1).tolist() == [False, True, False]
    assert (values != values.flip(0)).tolist() == [True, False, True]


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_the_logarithm_of_zero_is_minus_infinity(dtype):
    logarithms = Tensor(np.array([0, 4], dtype)).log2()
    assert (logarithms * -0.5).exp2().tolist() == pytest.approx([np.inf, 0.5], rel=1e-3)
    assert logarithms.tolist() == pytest.approx([-np.inf, 2], rel=1e-3)


def test_a_timed_kernel_runs_once():
    count = Tensor([0]).realize()
    with Context(DEBUG=2):
        count.assign(count + 1).realize()
    assert count.tolist() == [1]


def test_a_kernel_may_read_many_buffers():
    terms = [Tensor([float(i), 1.0]).realize() for i in range(60)]
    assert sum(terms).tolist() == [1770, 60]


@pytest.mark.parametrize("dtype", [np.int32, np.uint8])
def test_a_buffer_may_be_larger_than_a_binding(dtype):
    # Lavapipe binds 128 MiB.
    values = np.resize(np.arange(251, dtype=dtype), 140_000_000 // np.dtype(dtype).itemsize)
    assert np.array_equal((Tensor(values).flip(0) + 1).numpy(), values[::-1] + 1)


def test_the_jit_runs_graphs_with_new_inputs_and_variables():
    @TinyJit
    def step(x, count):
        return ((x[:count] + 1).contiguous() * 2).contiguous().sum().realize()

    before = len(graph_cache)
    for count in range(1, 8):
        values = floats(10, 3)
        result = step(Tensor(values).realize(), Variable("count", 1, 10).bind(count))
        np.testing.assert_allclose(result.item(), ((values[:count] + 1) * 2).sum(), rtol=1e-5)
    assert len(graph_cache) > before


def test_further_devices_are_sessions_with_transfers_between_them(device):
    devices = ("FARSHORE", "FARSHORE:1")
    assert Device["FARSHORE:1"].session.id != device.session.id

    @TinyJit
    def step(x):
        return ((x * 2).sum(0) + 1).to("FARSHORE:1").realize()

    for _ in range(4):
        values = floats(4, 8)
        result = step(Tensor(values).shard(devices, axis=0).realize())
        np.testing.assert_allclose(result.numpy(), (values * 2).sum(0) + 1, atol=1e-5)


def test_a_lack_of_memory_shows_at_the_allocation(device):
    with pytest.raises(MemoryError):
        Buffer("FARSHORE", 10**13, dtypes.uint8).allocate()
    assert (Tensor([1]) + 1).tolist() == [2]


def test_a_kernel_that_does_not_compile_costs_no_other_kernel_or_buffer(device):
    def step():
        return (Tensor([1, 2, 3, 4, 5, 6, 7]) * 41).tolist()

    source = "misspelt" if is_cuda(device.session) else renderers.Layout([], []).line() + "misspelt"
    broken = device.runtime(TinyELF(source.encode(), "broken", Target(), ()))
    device.synchronize()
    broken()
    with pytest.raises(farshore.CompileError, match="misspelt"):
        step()
    assert step() == [41 * n for n in range(1, 8)]


SMALL_DEVICE = """
import farshore, farshore.tinygrad
from farshore.tinygrad.device import FarshoreDevice
from tinygrad import Device, Tensor
FarshoreDevice._kind = {"memory": 100 << 20}
"""


def test_a_full_cache_is_emptied_without_losing_work(shared_cluster):
    script = """
total = Tensor([0]).realize()
# Each buffer has a new size, so the cache grows until the device is full.
for n in range(40):
    large = (total.expand((2 << 20) + 1024 * n) + 1).contiguous().realize()
    total.assign(large[-1:]).realize()
print(total.item())
"""
    output = shared_cluster.output_of("-c", SMALL_DEVICE + script, DEV="FARSHORE", PARALLEL="0")
    assert output == "40\n"


def test_a_late_lack_of_memory_cannot_be_ignored(shared_cluster):
    script = """
x = Tensor([1]).realize()
taken = Device["FARSHORE"].session.empty(95 << 20, "u1")
y = (x.expand(2 << 20) + 1).contiguous().realize()
x.assign(x + 1).realize()
for _ in range(2):
    try:
        print(x.item())
    except farshore.Error as error:
        print(type(error).__name__, "memory" in str(error))
"""
    output = shared_cluster.output_of("-c", SMALL_DEVICE + script, DEV="FARSHORE", PARALLEL="0")
    assert output == "OutOfMemoryError True\nSessionEndedError True\n"


def test_beam_search_finds_a_right_kernel():
    values = floats(64)
    with Context(BEAM=1, IGNORE_BEAM_CACHE=1):
        np.testing.assert_allclose((Tensor(values) * 3).numpy(), values * 3)


def test_a_bad_candidate_costs_the_session_nothing(device):
    kept = Tensor([1, 2]).realize()
    words = Buffer("FARSHORE", 2, dtypes.uint32).allocate()
    signature = ((None, 0, dtypes.uint32, (2,)), ("milliseconds", 1, dtypes.uint32, ()))
    if is_cuda(device.session):
        endless, grid = SPIN[0].replace("void k", "void test"), (1, 1, 1)
    else:
        # Some minutes' work for lavapipe, and some seconds' for a GPU.
        endless = renderers.Layout([True], [1]).line() + (
            "@group(0) @binding(0) var<uniform> INFINITY: f32;"
            "@group(0) @binding(1) var<storage, read_write> x: array<atomic<u32>>;"
            "@group(0) @binding(2) var<uniform> count: u32;"
            "@compute @workgroup_size(1) fn test() {"
            " for (var i = 0u; i < count; i++) { atomicAdd(&x[0], atomicLoad(&x[1]) + i); } }"
        )
        grid = (65535, 2 if device.session.device.cpu else 20, 1)
    for source, error in (
        (endless.replace("test(", "test(oops"), farshore.CompileError),
        (endless, farshore.BatchTimeoutError),
    ):
        device.invalidate_caches()
        candidate = device.runtime(TinyELF(source.encode(), "test", Target(), signature))
        with pytest.raises(error):
            candidate(words._buf, global_size=grid, vals=(20_000,), wait=True, timeout=1)
    assert (kept + 1).tolist() == [2, 3]


def test_tensor_cores_leave_float32_alone_unless_tf32_is_allowed():
    renderer = renderers.FarshoreCUDARenderer(Target("FARSHORE", arch="sm_90"))
    assert {core.dtype_in for core in renderer.tensor_cores} >= {dtypes.half, dtypes.bfloat16}
    assert dtypes.float not in {core.dtype_in for core in renderer.tensor_cores}
    with Context(ALLOW_TF32=1):
        assert dtypes.float in {core.dtype_in for core in renderer.tensor_cores}


def test_an_unedited_script_trains_and_outlives_its_worker(cluster):
    cluster.add_worker()
    command = ("-u", "-m", "farshore.tinygrad", EXAMPLES / "train.py", "--steps", "1000")
    undisturbed = cluster.output_of(*command, PARALLEL="2").splitlines()
    assert undisturbed[0] == "training on FARSHORE"
    assert float(undisturbed[-1].split()[-1]) < float(undisturbed[1].split()[-1]) / 10

    cluster.add_worker()
    with cluster.python(*command, FARSHORE_RECOVERABLE="1", PARALLEL="0") as run:
        lines = [run.stdout.readline().strip() for _ in range(3)]
        [session] = cluster.sessions()
        cluster.host_of(session["sessionId"]).kill()
        eventually_elsewhere = run.stdout.readline().strip()
        assert run.poll() is None
        lines += [eventually_elsewhere, *run.stdout.read().splitlines()]
    assert lines == undisturbed


def test_an_unedited_scripts_children_have_the_device(shared_cluster, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.customized = True")
    (tmp_path / "parent.py").write_text("""
import multiprocessing, sys
from tinygrad import Device, Tensor

def work(n):
    return Device.DEFAULT, (Tensor([n]) + 1).item(), sys.customized

if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(*pool.apply(work, (1,)))
""")
    path = os.pathsep.join((os.fspath(tmp_path), os.environ["PYTHONPATH"]))
    command = ("-m", "farshore.tinygrad", tmp_path / "parent.py")
    assert shared_cluster.output_of(*command, PYTHONPATH=path, PARALLEL="0") == "FARSHORE 2 True\n"


def test_the_onnx_example_runs_a_model(shared_cluster, tmp_path):
    model = onnx.parser.parse_model("""
        <ir_version: 9, opset_import: ["": 18]>
        classifier (float[batch, 2] x) => (float[batch, 4] odds)
        <float[2, 4] weights = {1, 2, 3, 4, 5, 6, 7, 8}> {
            scores = MatMul(x, weights)
            odds = Softmax(scores)
        }""")
    onnx.save(model, path := tmp_path / "model.onnx")
    output = shared_cluster.output_of("-m", "farshore.tinygrad", EXAMPLES / "onnx_model.py", path)
    assert output == "odds (1, 4) on FARSHORE: mean 0.25\n"


def test_a_graph_names_only_the_dependencies_that_no_others_imply(rng):
    order, ancestors = ordering.TransitiveReduction(), []
    for step in range(200):
        after = set(rng.integers(step, size=rng.integers(6)).tolist()) if step else set()
        implied = set().union(*(ancestors[each] for each in after))
        assert sorted(order.add_step(after)) == sorted(after - implied)
        ancestors.append(after | implied)
