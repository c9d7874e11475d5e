"""A launch fits its kernel or is refused, in sessions, graphs and tasks."""

import math
import struct

import numpy as np
import pytest
from support import compile_for, is_cuda

import farshore
from farshore.v1 import batch_pb2

# Shows each scalar as a double.
SHOW = (
    """__global__ void k(double* out, float f, int i, unsigned u, unsigned long long wide) {
      out[0] = f; out[1] = i; out[2] = u; out[3] = wide % 1000;
    }""",
    """#version 450
    #extension GL_ARB_gpu_shader_int64 : require
    layout(local_size_x = 2) in;
    layout(binding = 0) buffer Out { double shown[]; };
    layout(push_constant) uniform P { float f; int i; uint u; uint64_t wide; };
    void main() { shown[0] = f; shown[1] = i; shown[2] = u; shown[3] = double(wide % 1000); }""",
)
RIGHT = {"f": 1, "i": 2, "u": 3, "wide": 4}

WRONG_SCALARS = [
    ("f", 1e39, r"float.*argument 1 is the number 1e\+39, which does not fit"),
    ("f", np.uint32(3), "float.*argument 1 is uint32"),
    ("f", np.float64(3), "float.*argument 1 is float64, of 8 bytes, where it takes 4"),
    ("i", 2.5, "int.*argument 2 is the number 2.5"),
    ("i", math.nan, "int.*argument 2 is the number nan"),
    ("i", 2**31, "int.*argument 2 is the number 2147483648"),
    ("i", np.float32(1), "int.*argument 2 is float32"),
    ("i", b"12", "int.*argument 2 is raw, of 2 bytes"),
    ("u", -1, "int.*argument 3 is the number -1"),
    ("wide", 2**64, "argument 4 is the number 1.8446744073709"),
]


@pytest.fixture(scope="module")
def gpu(shared_cluster):
    with farshore.connect(shared_cluster.address) as session:
        yield session


@pytest.fixture(scope="module")
def show(gpu):
    return compile_for(gpu, SHOW)


@pytest.mark.parametrize(
    ("scalars", "shown"),
    [
        ((3, -4.0, True, 2**64 - 1), [3, -4, 1, 615]),
        ((10**30, -(2**31), 2**32 - 1, 2**63), [np.float32(1e30), -(2**31), 2**32 - 1, 808]),
        ((-math.inf, False, 7.0, 2**62 + 1), [-math.inf, 0, 7, 905]),
        ((np.float32(0.5), np.int32(-1), np.uint32(2), np.uint64(1001)), [0.5, -1, 2, 1]),
    ],
)
def test_numbers_become_their_parameters_types(gpu, show, scalars, shown):
    out = gpu.zeros(4, np.float64)
    show(1, args=(out, *scalars))
    assert out.get().tolist() == shown


@pytest.mark.parametrize(("name", "value", "message"), WRONG_SCALARS, ids=str)
def test_a_wrong_scalar_is_refused_by_its_own_call(gpu, show, name, value, message):
    out = gpu.zeros(4, np.float64)
    args = (out, *(RIGHT | {name: value}).values())
    for launch in (show, show.time, lambda *a, **k: farshore.Recording().launch(show, *a, **k)):
        with pytest.raises(farshore.ArgumentError, match=f'kernel "(k|main)" takes .*{message}'):
            launch(1, args=args)
    assert not out.get().any()


def test_an_arrays_dtype_counts_unless_it_is_bytes_or_a_view(gpu, show):
    floats = gpu.zeros(8, np.float32)
    for wrong in (floats, floats[:8].reshape(2, 4), gpu.tensor(floats).array()):
        with pytest.raises(farshore.ArgumentError, match=r"double.* is an array of float32"):
            show(1, args=(wrong, *RIGHT.values()))
    records = gpu.zeros(4, "f4,i4")
    for free in (gpu.zeros(32, np.uint8), floats.view(np.int16)[:16].reshape(4, 4), records):
        show(1, args=(free, *RIGHT.values()))
        assert free.view(np.float64).get().tolist() == [1, 2, 3, 4]


def test_a_wrong_count_is_refused_by_its_own_call(gpu, show):
    out = gpu.zeros(4, np.float64)
    for args in ((out, 1, 2, 3), (out, 1, 2, 3, 4, 5)):
        with pytest.raises(farshore.ArgumentError, match=f"takes 5 arguments .* has {len(args)}"):
            show(1, args=args)
    with pytest.raises(farshore.ArgumentError, match="argument 1 is an array"):
        show(1, args=(out, out, 2, 3, 4))
    with pytest.raises(TypeError, match="args="):
        show(1, (out, 1, 2, 3, 4))
    gpu.synchronize()


@pytest.mark.parametrize("described", [True, False])
def test_the_quick_encoding_of_a_launch_equals_the_general_one(client, gpu, show, rng, described):
    kernel = show if described else farshore.Kernel(gpu, show._handle)
    out, freed = gpu.zeros(400, np.float64), gpu.zeros(4, np.float64)
    show(1, args=(freed, *RIGHT.values()))
    freed.free()
    other = client.open()
    edges = [sign * 2**bits + by for sign in (1, -1) for bits in range(66) for by in (-1, 0)]
    values = [out, out[300:], out.view(np.int8), gpu.zeros(8), freed, other.zeros(4, np.float64)]
    values += [0.0, -0.0, 2.5, 3.4028235e38, 2.0**128 - 2.0**103, -1e39, math.inf, math.nan, True]
    values += [np.dtype(code).type(1) for code in "?bBhHiIlLqQefdF"] + [
        bytes(n) for n in (0, 4, 8, 200)
    ]
    sizes = [
        1,
        1.0,
        True,
        np.int8(2),
        2**32,
        -1,
        (2,),
        (2.0,),
        (2, 1, 1),
        (300, 2),
        [2],
        (),
        ((2,),),
    ]
    options = [{"shared_memory": n} for n in (1, 1.0, -1, 2**32)] + [
        {"cooperative": True},
        {"x": 1},
    ]

    def often(usual, others):
        return usual if rng.random() < 0.8 else others[rng.integers(len(others))]

    quick = 0
    for _ in range(5000):
        args = [often(often(each, edges), values) for each in RIGHT.values()]
        args = (often(out, values), *args)[: often(5, range(5))]
        launch = often(1, sizes), often((), sizes), args, often({}, options)
        if encoded := kernel._encoder.encode(*launch):
            [op] = batch_pb2.SubmitRequest.FromString(encoded).ops
            assert op.SerializeToString() == kernel._op(*launch).SerializeToString()
            quick += 1
    assert quick > 300
    other.close()


def test_a_launch_that_has_run_is_still_checked(gpu):
    show, out = compile_for(gpu, SHOW), gpu.zeros(4, np.float64)
    kept, args = gpu.zeros(4, np.float64), tuple(RIGHT.values())
    for array in (out, kept):
        show((1,), args=(array, *args))
    with pytest.raises(TypeError, match="whole numbers"):
        show((1.0,), args=(out, *args))
    out.free()
    with pytest.raises(farshore.ArgumentError, match="has been freed"):
        show((1,), args=(out, *args))
    show.free()
    with pytest.raises(farshore.ArgumentError, match="has been freed"):
        show((1,), args=(kept, *args))
    assert kept.get().tolist() == [1, 2, 3, 4]


def test_a_shader_takes_only_its_own_block_and_may_take_its_constants_whole(gpu, show):
    out = gpu.zeros(4, np.float64)
    show(1, (2, 1), (out, *RIGHT.values()))
    assert out.get().tolist() == [1, 2, 3, 4]
    if not is_cuda(gpu):
        with pytest.raises(farshore.ArgumentError, match=r"of \[2, 1, 1\], .* asks for \[2, 2\]"):
            show(1, (2, 2), (out, *RIGHT.values()))
        show(1, args=(out, struct.pack("<fiI4xQ", 5, 6, 7, 8)))
        assert out.get().tolist() == [5, 6, 7, 8]


def test_a_graphs_run_converts_and_checks_its_values(gpu, show):
    out, steps = gpu.zeros(4, np.float64), farshore.Recording()
    scalars = [farshore.Parameter(name, value) for name, value in RIGHT.items()]
    steps.fill(farshore.Parameter("cleared", out))
    steps.launch(show, 1, args=(farshore.Parameter("out", out), *scalars))
    graph = gpu.record(steps)
    graph.run({"f": 2.5, "i": -7.0, "wide": 2**40})
    for values, message in (
        ({"i": 2.5}, "'i' is the number 2.5"),
        ({"f": np.int32(1)}, "'f' is int32"),
        ({"out": gpu.zeros(8, np.float32)}, "'out' is an array of float32"),
        ({"cleared": gpu.zeros(5, np.float64)}, "4 of float64, and 'cleared' is 5 of float64"),
    ):
        with pytest.raises(farshore.ArgumentError, match=message):
            graph.run(values)
    assert out.get().tolist() == [2.5, -7, 3, 776]


def test_a_tasks_launch_is_converted_and_checked(client, gpu):
    def task_with(dtype, *scalars, view=False):
        task = farshore.Task()
        kernel = task.compile(SHOW[0], "k") if is_cuda(gpu) else task.compile(SHOW[1])
        out = task.zeros(32 // np.dtype(dtype).itemsize, dtype)
        task.launch(kernel, 1, args=(out.view(dtype) if view else out, *scalars))
        task.output(out.view(np.float64))
        return task

    job = client.submit(
        [
            task_with(np.float64, 1, 2.0, 3, 4),
            task_with(np.float32, 1, 2.0, 3, 4, view=True),
            task_with(np.float32, 1, 2, 3, 4),
            task_with(np.float64, np.uint32(1), 2, 3, 4),
            task_with(np.float64, 1, 2, -3, 4),
        ]
    )
    job.wait()
    results = job.results()
    assert [result.get().tolist() for result in results[:2]] == [[1, 2, 3, 4]] * 2
    for result, given in zip(results[2:], ("of float32", "is uint32", "number -3"), strict=True):
        assert not result.succeeded
        assert given in result.message
    job.release()


def test_a_define_may_be_a_bool(gpu):
    body = "\n#if FLAG\n x[0] = 1;\n#else\n x[0] = 2;\n#endif\n}"
    cuda = "__global__ void k(int* x) {"
    glsl = "#version 450\nlayout(binding = 0) buffer X { int x[]; };\nvoid main() {"
    source, name = (cuda + body, "k") if is_cuda(gpu) else (glsl + body, "main")
    x = gpu.zeros(1, np.int32)
    for flag, expected in ((True, 1), (np.False_, 2)):
        gpu.compile(source, name, defines={"FLAG": flag})(1, args=(x,))
        assert x.get().tolist() == [expected]
    with pytest.raises(farshore.ArgumentError, match="FLAG is None"):
        gpu.compile(source, name, defines={"FLAG": None})
