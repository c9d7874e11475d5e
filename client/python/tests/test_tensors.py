"""Tensors as objects of a session: their memory, their errors, and what they survive."""

import re
import signal
import subprocess
import sys

import numpy as np
import pytest
from support import AFFINE, DEVICES, EXAMPLES, compile_for, random_bytes
from tensor_support import NUMBERS

import farshore

ROOT = EXAMPLES.parents[1]
MIB = 1 << 20


def test_values_come_back(gpu):
    assert len(gpu.abilities().dtypes) == len(NUMBERS) + 1
    large = random_bytes(9 * MIB).view(">i4").reshape(3, -1)[:, ::-1]
    assert np.array_equal(gpu.tensor(large), large)
    assert (gpu.tensor(1.5).dtype, gpu.tensor(1.5).shape) == ("float32", ())
    assert [int(row) for row in gpu.tensor([3, 4])] == [3, 4]
    assert (np.ones(2) + gpu.tensor([1, 2])).dtype == "float64"
    words = gpu.tensor([["å", ""], ["nul\0", b"\xff"]], "string").reshape(4)
    assert words.numpy().tolist() == ["å".encode(), b"", b"nul\0", b"\xff"]


def test_kernels_and_operations_share_memory(gpu):
    affine, array = compile_for(gpu, AFFINE), gpu.array(np.arange(6, dtype=np.int32))
    tail = gpu.tensor(array[1:])
    affine(6, 1, (array, 10, 1))
    doubled = tail * 2
    del array
    affine(5, 1, (doubled.array(), 1, 5))
    assert doubled.numpy().tolist() == [27, 47, 67, 87, 107]
    memory = gpu.memory()
    assert (memory.tensors, memory.tensor_bytes, memory.bytes) == (2, 44, 44)


def test_a_chain_stores_only_its_result(gpu):
    x, y = (gpu.op("Fill", shape=MIB, value=value) for value in (0.5, 0.25))
    assert gpu.memory(reset_peak=True).bytes == 8 * MIB
    z = ((x * y + x).relu() - y).tanh() * x
    assert gpu.memory().peak_bytes == 12 * MIB
    np.testing.assert_allclose(z, np.tanh(0.375) * 0.5, 1e-6)
    for _ in range(300):
        z = z + 1
    np.testing.assert_allclose(z, np.tanh(0.375) * 0.5 + 300, 1e-5)


def test_a_new_shape_or_number_compiles_nothing(cluster):
    cluster.add_worker()
    compiled = []
    with farshore.connect(cluster.address) as gpu:
        for rows, columns in [(3, 5), (40, 7), (9, 300)]:
            x = gpu.tensor(np.ones((rows, columns), np.float32))
            got = ((x * rows + np.ones(columns, np.float32)) @ x.T).sum(1)
            assert got.numpy().tolist() == [(rows + 1) * columns * rows] * rows
            compiled.append(cluster.compiled_programs())
    assert 0 < compiled[0] == compiled[2]


def test_a_span_times_its_own_work(gpu):
    x = gpu.op("Fill", shape=(400, 400), value=1.0)
    with gpu.span() as whole:
        y = x @ x
        with gpu.span() as idle:
            pass
    assert 0 <= idle.seconds < whole.seconds
    assert y[0, 0] == 400


def test_rounds_of_a_model_leave_memory_where_it_began(gpu):
    rng = np.random.default_rng(1)
    x = gpu.tensor(rng.normal(size=(16, 4)), "float32")
    target = (x @ gpu.tensor(rng.normal(size=(4, 2)), "float32")).tanh()
    w = gpu.tensor(np.zeros((4, 2), np.float32))

    def improved(w):
        y = (x @ w).tanh()
        return w - 0.05 * x.op("MatMul", (y - target) * (1 - y * y), transpose_a=True)

    before = gpu.memory()
    for _ in range(10_000):
        w = improved(w)
    after = gpu.memory()
    assert (after.tensors, after.bytes) == (before.tensors, before.bytes)
    assert after.peak_bytes < 4 * before.bytes
    assert float(abs((x @ w).tanh() - target).max()) < 1e-3


@pytest.mark.parametrize("fault", [signal.SIGTERM, signal.SIGKILL])
def test_tensors_and_textures_outlive_their_worker(cluster, fault):
    cluster.add_worker()
    with farshore.connect(cluster.address, recoverable=fault == signal.SIGKILL) as gpu:
        pixels = gpu.array(np.arange(12, dtype=np.float32).reshape(3, 4))
        texture, total = farshore.Texture(pixels), gpu.zeros(())
        steps = farshore.Recording()
        steps.reduce(farshore.Reduction("sum"), texture, total)
        graph, words = gpu.record(steps), gpu.tensor(["kept"])
        graph.run()
        row, found = gpu.tensor(pixels[1]).reshape(2, 2), gpu.op("Where", gpu.tensor(pixels) > 9)
        gpu.save("halfway", {"row": row})
        with gpu.span() as span:
            squares = row * row
            before = gpu.memory()
            cluster.add_worker()
            host = cluster.host_of(gpu.id)
            host.send_signal(fault)
            host.wait()
        after = gpu.memory()
        assert (after.tensors, after.bytes) == (before.tensors, before.bytes)
        assert span.seconds is None or fault == signal.SIGKILL
        pixels.fill(1)
        graph.run()
        assert total.get() == 12
        assert (squares + row).numpy().tolist() == [[17, 26], [37, 50]]
        assert (found.numpy().tolist(), words.numpy().tolist()) == ([[2, 2], [2, 3]], [b"kept"])
    with farshore.connect(cluster.address, checkpoint="halfway") as resumed:
        assert (resumed.take("row") + 1).numpy().tolist() == [[5, 6], [7, 8]]


ONES = np.ones((2, 3), np.float32)
IMAGES = np.ones((1, 2, 2, 3), np.float32)
HUGE = 1 << 62


@pytest.mark.parametrize(
    ("name", "inputs", "attrs", "message"),
    [
        ("Add", [ONES, [1, 2]], {}, "Add(float32 [2, 3], int64 [2]): the shapes [2, 3] and [2]"),
        ("add", [ONES], {}, "no such operation; there is Add"),
        ("Sum", [ONES], {"axes": 0}, 'Sum(float32 [2, 3]): there is no attribute "axes"'),
        ("Sum", [ONES], {"axis": 0.5}, "axis takes the type ints"),
        ("Sum", [ONES], {"axis": -3}, "no axis -3 among 2"),
        ("Sum", [ONES], {"axis": [1, -1]}, "[1, -1] name one twice"),
        ("Max", [ONES[:0]], {"axis": 0}, "an empty axis"),
        ("Fill", [], {"shape": [1 << 32, 1 << 32], "value": 0}, "4294967296] overflows"),
        ("Fill", [], {"shape": [0, HUGE], "value": 0}, "overflows"),
        ("Fill", [], {"shape": [1] * 9, "value": 0}, "more than 8 dimensions"),
        ("Fill", [], {"shape": [1 << 45], "value": 0}, "out of memory"),
        ("Tile", [ONES], {"multiples": [1 << 47, 1 << 47]}, "overflows"),
        ("Range", [], {"limit": 1, "delta": 0}, "by 0 has no end"),
        ("Reshape", [ONES], {"shape": [4, -1]}, "[4, -1] 6 elements"),
        ("Reshape", [ONES], {}, "needs the attribute shape"),
        ("MatMul", [ONES, ONES], {}, "inner sizes 3 and 2 differ"),
        ("Slice", [ONES], {"begin": [1, 0], "size": [2, 1]}, "[2, 1] from [1, 0] leaves axis 0"),
        ("ConcatV2", [ONES, ONES.T], {}, "[3, 2] does not go with [2, 3]"),
        ("GatherV2", [ONES, ONES], {}, "indices are integers"),
        ("Conv2D", [IMAGES, np.ones((3, 3, 3, 1))], {}, "the window spans 3"),
        ("TopKV2", [ONES], {}, "2 outputs, and is given numbers for 1"),
        ("Exp", [[1j]], {}, "takes no complex64"),
        ("Neg", [["a"]], {}, "takes no string"),
        ("Cast", [ONES], {"dtype": "uint16"}, "cannot have the dtype uint16"),
    ],
)
def test_an_error_names_the_operation_and_the_values(gpu, name, inputs, attrs, message):
    kept = gpu.tensor([1]) + 1
    with pytest.raises(
        farshore.Error, match=f"{name}.*{re.escape(message.split(': ')[-1])}"
    ) as bad:
        gpu.op(name, *inputs, **attrs).numpy()
    assert message in str(bad.value)
    assert kept.numpy().tolist() == [2]


def test_an_operation_that_runs_out_of_memory_leaves_nothing(client):
    with client.open(memory=10 * MIB) as gpu:
        x = gpu.op("Fill", shape=MIB, value=1.0)
        for overreach in (lambda: (x + 1, x + 2), lambda: gpu.op_outputs(2, "TopKV2", x)):
            with pytest.raises(farshore.OutOfMemoryError):
                [each.numpy() for each in overreach()]
            assert (gpu.memory().tensors, gpu.memory().bytes) == (1, 4 * MIB)


def test_the_manual_lists_the_operations_of_the_code(shared_cluster):
    listed = shared_cluster.output_of(ROOT / "tools/operations_page.py")
    assert listed == (ROOT / "docs/tensor-operations.md").read_text()


def test_the_histogram_example_draws_the_photograph(shared_cluster, tmp_path):
    job = ROOT / "examples/histogram/job.yaml"
    command = ["farshore", "run", job, "--address", shared_cluster.address, "--out", tmp_path]
    subprocess.run(command, check=True, stdout=sys.stderr)
    counts, grey = np.load(tmp_path / "counts.npy"), np.load(tmp_path / "grey.npy")
    assert np.array_equal(counts, np.bincount(grey.ravel(), minlength=256))
    assert np.count_nonzero(counts) > 100
    assert (tmp_path / "histogram.png").read_bytes().startswith(b"\x89PNG")


def test_a_job_reduces_tiles_with_its_own_operator(shared_cluster, tmp_path):
    x = np.arange(24, dtype=np.int32).reshape(4, 6)
    np.save(tmp_path / "x.npy", x)
    (tmp_path / "job.yaml").write_text("""
buffers: {x: {file: x.npy}, tiles: {dtype: int32, shape: [2, 2]}}
steps:
  - reduce: {identity: 0, load: value * value, combine: a + b}
    texture: x
    partial: true
    block: [3, 1]
    threads: [1, 2]
    into: tiles
outputs: {tiles: tiles.npy}""")
    flags = ["--address", shared_cluster.address, "--out", tmp_path]
    subprocess.run(["farshore", "run", tmp_path / "job.yaml", *flags], check=True)
    assert np.array_equal(np.load(tmp_path / "tiles.npy"), (x * x).reshape(2, 2, 2, 3).sum((1, 3)))


def test_a_job_sums_in_64_bits_and_fails_for_a_bad_index(shared_cluster, tmp_path):
    def run(step):
        (tmp_path / "job.yaml").write_text(f"""
buffers: {{x: {{file: x.npy}}, total: {{dtype: int64, shape: []}}}}
steps: [{step}]
outputs: {{total: total.npy}}""")
        flags = ["--address", shared_cluster.address, "--out", tmp_path]
        command = ["farshore", "run", tmp_path / "job.yaml", *flags]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    np.save(tmp_path / "x.npy", np.full(3, 2**31 - 1, np.int32))
    for step in ("{op: Sum, inputs: x, outputs: total}", "{reduce: sum, elements: x, into: total}"):
        assert run(step).returncode == 0
        assert np.load(tmp_path / "total.npy") == 3 * (2**31 - 1)
        (tmp_path / "total.npy").unlink()
    failed = run("{op: Gather, inputs: [x, x], outputs: picked}")
    assert failed.returncode != 0
    assert "the index 2147483647 is outside axis 0" in failed.stdout + failed.stderr


if DEVICES != "cpu":

    def test_a_tensor_of_more_than_two_billion_elements(gpu):
        rows, columns = 2049, 1 << 20
        column = gpu.op("Range", limit=rows).astype("uint8").reshape(rows, 1)
        x = (column + gpu.op("Fill", shape=columns, value=1, dtype="uint8")).reshape(-1)
        wanted = int(((np.arange(rows) + 1) % 256).sum()) * columns
        assert int(x.op("Sum", dtype="int64")) == wanted
        assert x[:: -(1 << 30)].numpy().tolist() == [1, 1, 1]
        assert x[[rows * columns - 1, (rows - 2) * columns]].numpy().tolist() == [1, 0]
        assert int((x == 0)[::-1].argmax()) == columns
