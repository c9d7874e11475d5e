import re
from fractions import Fraction

import numpy as np
import pytest
from support import compile_for, is_cuda

import farshore
from farshore import Histogram, Operator, Reduction, Texture

DTYPES = ["uint8", "int8", "uint16", "int16", "float16", "uint32", "int32", "float32"]


def tiles(values, width, height):
    """Each workgroup's values, row-major."""
    return [
        [values[y : y + height, x : x + width] for x in range(0, values.shape[1], width)]
        for y in range(0, values.shape[0], height)
    ]


@pytest.mark.parametrize(("height", "width"), [(1, 1), (1, 67), (131, 3), (257, 129), (4320, 7680)])
def test_reductions_of_all_negative_data(gpu, rng, height, width):
    values = -1 - rng.random((height, width), np.float32)
    texture = Texture(gpu.array(values))
    for name, reference in {
        "sum": lambda part: part.sum(dtype=float),
        "min": np.min,
        "max": np.max,
        "min_max": lambda part: [part.min(), part.max()],
    }.items():
        close = {"rtol": 1e-5 if name == "sum" else 0}
        np.testing.assert_allclose(Reduction(name)(texture), reference(values), **close)
        partials = [[reference(part) for part in row] for row in tiles(values, 64, 64)]
        np.testing.assert_allclose(Reduction(name, partial=True)(texture), partials, **close)
    counts = Reduction(Histogram(16, (-2, -1)))(texture)
    assert np.array_equal(counts, np.histogram(values, 16, (-2, -1))[0])


@pytest.mark.parametrize("channels", [1, 2, 4])
def test_every_format_loads_its_components(gpu, rng, channels):
    for dtype in DTYPES:
        limits = np.finfo(np.float16) if "float" in dtype else np.iinfo(dtype)
        values = rng.uniform(float(limits.min), float(limits.max), (5, 9, channels)).astype(dtype)
        array, component = gpu.array(values), int(rng.integers(channels))
        extremes = Reduction("min_max", component="rgba"[component])
        wanted = [values[..., component].min(), values[..., component].max()]
        assert extremes(Texture(array)).get().tolist() == wanted, dtype
        if dtype in ("uint8", "uint16"):
            scaled = extremes(Texture(array, normalized=True))
            np.testing.assert_allclose(scaled, np.divide(wanted, limits.max), 1e-6)
        if channels == 1:
            assert Reduction("min_max")(array).get().tolist() == wanted, dtype
            assert Reduction("sum", component="a")(Texture(array)).get() == 45


@pytest.mark.parametrize(
    ("block", "threads"), [((1, 1), (1, 1)), ((3, 5), (7, 3)), ((2, 2), (32, 8))]
)
def test_blocks_and_workgroups_shape_the_partial_results(gpu, rng, block, threads):
    values = rng.integers(0, 256, (37, 70, 4), np.uint8)
    array, layout = gpu.array(values), {"block": block, "threads": threads, "component": "g"}
    parts = tiles(values[..., 1], block[0] * threads[0], block[1] * threads[1])
    sums = Reduction("sum", partial=True, **layout)(Texture(array))
    assert sums.get().tolist() == [[part.sum() for part in row] for row in parts]
    assert Reduction("sum", **layout)(Texture(array)).get() == values[..., 1].sum()
    counts = Reduction(Histogram(256), partial=True, **layout)(Texture(array, normalized=True))
    wanted = [[np.bincount(part.ravel(), minlength=256) for part in row] for row in parts]
    assert np.array_equal(counts, wanted)


def test_your_own_load_and_operator(gpu, rng):
    values = rng.integers(0, 1000, (33, 41, 2), np.int32)
    values[20, 7, 0] = 5000
    texture = Texture(gpu.array(values))
    mean = Reduction("sum", load="0.5f * float(texel.r + texel.g) // halved", dtype="float32")
    assert mean(texture).get() == values.sum() / 2
    assert Reduction(Operator("0", "a ^ b"))(texture).get() == np.bitwise_xor.reduce(
        values[..., 0], None
    )
    brightest = Operator(
        identity=["-1", "0", "0"],
        load=["value", "x", "y"],
        combine=[f"a[0] > b[0] ? a[{i}] : b[{i}]" for i in range(3)],
    )
    assert Reduction(brightest)(texture).get().tolist() == [5000, 7, 20]


@pytest.mark.parametrize("dtype", ["int32", "uint32"])
def test_an_integer_sum_is_exact_or_an_error(gpu, dtype):
    most = int(np.iinfo(dtype).max)
    values, total = gpu.array(np.full(40_000, most, dtype)), Reduction("sum", label="all")
    assert total(values[:1]).get() == most
    with pytest.raises(farshore.ArgumentError, match=f"all: the sum {40_000 * most} does not fit"):
        total(values).get()
    with pytest.raises(farshore.ArgumentError, match="does not fit"):
        Reduction("sum", partial=True)(values).get()

    steps, wide = farshore.Recording(), gpu.zeros((), np.int64)
    steps.reduce(Reduction("sum", dtype="int64"), values, wide)
    gpu.record(steps).run()
    assert wide.get() == 40_000 * most
    steps.reduce(total, values, gpu.zeros((), dtype))
    with pytest.raises(farshore.ArgumentError, match="a graph cannot report"):
        (gpu.record(steps), gpu.synchronize())


def test_a_dtype_holds_the_values_or_is_refused(gpu):
    for values, dtype in [
        (np.uint32([4e9, 5]), "int32"),
        (np.int32([-1, 5]), "uint32"),
        (np.float32([0.5, 0.5]), "int64"),
    ]:
        with pytest.raises(farshore.ArgumentError, match=f"which {dtype} cannot hold"):
            Reduction("max", dtype=dtype)(gpu.array(values)).get()
    squares = Reduction("sum", load="texel.r * texel.r", dtype="int64")
    assert squares(gpu.array(np.int32([100_000]))).get() == 10**10
    for dtype in ("int64", "float32"):
        difference = Reduction("sum", load="texel.r - texel.g", dtype=dtype)
        assert difference(Texture(gpu.array(np.uint8([[[1, 3]]])))).get() == -2


def test_fractions_of_integers_are_not_dropped(gpu):
    values = gpu.array(np.uint8([1, 2, 3]))
    halves = Reduction(Histogram(4, (0, 2)), load="0.5f * texel.r")
    assert halves(values).get().tolist() == [0, 1, 1, 1]
    for reduction in (
        Reduction("sum", load="0.5f * texel.r"),
        Reduction(Operator("0", "a + b", load="sqrt(float(value))")),
    ):
        with pytest.raises(farshore.CompileError, match="integer_unless_dtype_is_float32"):
            reduction(values).get()


def test_a_remainder_has_its_meaning_in_c(gpu):
    loads = {
        "value % 3": -1,
        "-value % -3": 1,
        "1 + 2 * -value % 5 * 3 /* % */": 13,
        "value % 4 % 2 << 1": -2,
        "value < 0 ? min(value % (9 % 5), 0) : 0 // %": -3,
    }
    count = len(loads)
    each = Operator(["0"] * count, [f"a[{i}] + b[{i}]" for i in range(count)], list(loads))
    assert Reduction(each)(gpu.array(np.int32([-7]))).get().tolist() == list(loads.values())


@pytest.mark.parametrize(
    ("dtype", "bins", "least", "most"),
    [
        ("int32", 10, 0, 410),
        ("float32", 10, 0, 410),
        ("float32", 97, -1000, 2977),
        ("float16", 6, 0, 246),
        ("uint8", 6, 0, 246),
        ("int16", 7, -20.5, 700.5),
        ("int32", 10, 1_700_000_000, 1_700_000_100),
        ("int32", 4095, -(2**31), 2**31 - 1),
        ("uint32", 4096, 0, 2**32),
    ],
)
def test_whole_numbers_are_counted_exactly(gpu, dtype, bins, least, most):
    least, width = Fraction(least), Fraction(most - least) / bins
    near_edges = [int(least + edge * width) + by for edge in range(bins + 1) for by in (-1, 0, 1)]
    limits = np.finfo(dtype) if dtype.startswith("float") else np.iinfo(dtype)
    values = [n for n in near_edges if limits.min <= n <= limits.max]
    wanted = [min((n - least) // width, bins - 1) for n in values if least <= n <= most]
    counts = Reduction(Histogram(bins, (float(least), most)))(gpu.array(np.array(values, dtype)))
    assert np.array_equal(counts, np.bincount(wanted, minlength=bins))


@pytest.mark.parametrize("most", [1e-36, 3e38])
def test_floats_are_counted_over_any_range(gpu, most):
    centres = np.float32((np.arange(4) + 0.5) / 4 * most)
    assert Reduction(Histogram(4, (0, most)))(gpu.array(centres)).get().tolist() == [1] * 4


def test_a_tensor_is_reduced_and_the_label_is_in_the_trace(gpu):
    for dtype in ("float32", "bfloat16"):
        assert Reduction("sum", label="energy")(gpu.tensor([1, 2.5], dtype)).get() == 3.5
    assert '"labels": "energy"' in gpu.trace()
    with pytest.raises(farshore.ArgumentError, match=re.escape("tensor.array()")):
        Texture(gpu.tensor([[1]]))


def test_an_operator_too_large_for_the_device_has_its_label(gpu):
    wide = Operator(["0"] * 16, [f"a[{i}] + b[{i}]" for i in range(16)])
    with pytest.raises(farshore.Error, match="mine: "):
        Reduction(wide, threads=(1024, 1), label="mine")(gpu.zeros(6)).get()


def test_nothing_and_nan(gpu):
    assert Reduction("sum")(gpu.zeros(0)).get() == 0
    with pytest.raises(farshore.ArgumentError, match="no least or greatest"):
        Reduction("min_max")(gpu.zeros(0)).get()
    values = gpu.array(np.float32([0, np.nan, 1, 2, -1]))
    assert np.isnan(Reduction("max")(values).get())
    assert Reduction(Histogram(2))(values).get().tolist() == [1, 1]


def test_it_compiles_once_and_runs_again_in_a_graph(cluster, rng):
    cluster.add_worker()
    with farshore.connect(cluster.address) as gpu:
        count, pixels = Reduction(Histogram(4)), gpu.zeros((300, 200), np.uint8)
        counts = count(Texture(gpu.zeros((2, 3), np.uint8)))
        assert counts.get().tolist() == [6, 0, 0, 0]
        steps = farshore.Recording()
        steps.reduce(count, Texture(pixels), counts)
        graph = gpu.record(steps)
        for _ in range(3):
            values = rng.integers(0, 4, pixels.shape, np.uint8)
            pixels.set(values)
            graph.run()
            assert np.array_equal(counts, np.bincount(values.ravel()))
    assert cluster.compiled_programs() == 1


@pytest.mark.parametrize(
    ("operator", "options", "message"),
    [
        ("mean", {}, 'not "mean"'),
        ("sum", {"load": "texel.q"}, "does not compile"),
        ("sum", {"component": "x"}, 'component is "x"'),
        ("sum", {"threads": (64, 64)}, "threads is [64, 64]"),
        (Histogram(5000), {}, "not 5000"),
        (Operator(["0", "0"], "a"), {}, "have 2, 2 and 1"),
    ],
)
def test_an_error_has_the_label(gpu, operator, options, message):
    with pytest.raises(farshore.Error, match=f"exposure: .*{re.escape(message)}"):
        Reduction(operator, label="exposure", **options)(Texture(gpu.zeros((2, 2)))).get()


# Writes the blend of each texel of the first and the one to its right.
BLEND = (
    """__global__ void k(cudaTextureObject_t from, cudaSurfaceObject_t to) {
      float4 blend = tex2D<float4>(from, blockIdx.x + 1.0f, blockIdx.y + 0.5f);
      surf2Dwrite(blend.y, to, 4 * blockIdx.x, blockIdx.y);
    }""",
    """#version 450
    layout(binding = 0) uniform sampler2D from;
    layout(binding = 1, r32f) uniform writeonly image2D to;
    void main() {
      vec2 at = (vec2(gl_WorkGroupID) + vec2(1, 0.5)) / vec2(textureSize(from, 0));
      imageStore(to, ivec2(gl_WorkGroupID), textureLod(from, at, 0).gggg);
    }""",
)
BLEND_WGSL = """@group(0) @binding(0) var source: texture_2d<f32>;
@group(0) @binding(1) var blending: sampler;
@group(0) @binding(2) var to: texture_storage_2d<r32float, write>;
@compute @workgroup_size(1) fn k(@builtin(workgroup_id) id: vec3u) {
  let at = (vec2f(id.xy) + vec2f(1, 0.5)) / vec2f(textureDimensions(source));
  textureStore(to, id.xy, textureSampleLevel(source, blending, at, 0).gggg);
}"""


@pytest.mark.parametrize("shader", [BLEND[1], BLEND_WGSL], ids=["glsl", "wgsl"])
def test_kernels_sample_and_write_textures(gpu, rng, shader):
    blend = compile_for(gpu, (BLEND[0], shader))
    for height, width in [(5, 7), (5, 7), (1, 1)]:
        values = rng.integers(0, 256, (height, width, 4), np.uint8)
        source = Texture(gpu.array(values), normalized=True, linear=True)
        result = gpu.zeros((height, width))
        blend((width, height), 1, (source, Texture(result, writable=True)))
        green = np.pad(values[..., 1] / 255, [(0, 0), (0, 1)], "edge")
        np.testing.assert_allclose(result, (green[:, :-1] + green[:, 1:]) / 2, atol=0.005)
    if is_cuda(gpu):
        return
    for wrong in (Texture(result), Texture(gpu.zeros((1, 1), np.float16), writable=True)):
        blend(1, 1, (source, wrong))
        with pytest.raises(farshore.ArgumentError, match="takes a writable texture of R32f"):
            gpu.synchronize()
