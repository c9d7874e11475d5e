"""Operations that compute, against NumPy."""

import itertools
import math

import numpy as np
import pytest
from tensor_support import (
    FLOATS,
    INTEGERS,
    NUMBERS,
    REALS,
    assert_holds,
    edges_of,
    floating,
    promote,
    quick_and_long,
    random_shape,
    random_values,
    rounded,
    shrunk,
)

import farshore

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def saturated(x, dtype):
    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    whole = [0 if math.isnan(v) else int(max(least, min(v, most))) for v in x.ravel().tolist()]
    return np.array(whole, dtype).reshape(x.shape)


def divide(x, y):
    if x.dtype.kind == "f":
        return x / y
    return x // y + ((x % y != 0) & ((x < 0) != (y < 0))).astype(x.dtype)


def power(x, y):
    if x.dtype.kind == "f":
        return x**y
    return np.where(y < 0, np.where(abs(x) == 1, x ** (y % 2), 0), x ** np.maximum(y, 0))


# These make floats of integers.
FLOAT_UNARY = {
    "Acos": np.arccos,
    "Acosh": np.arccosh,
    "Asin": np.arcsin,
    "Asinh": np.arcsinh,
    "Atan": np.arctan,
    "Atanh": np.arctanh,
    "Cos": np.cos,
    "Cosh": np.cosh,
    "Elu": lambda x: np.where(x > 0, x, np.expm1(x)),
    "Erf": np.vectorize(math.erf, otypes=[float]),
    "Exp": np.exp,
    "Expm1": np.expm1,
    "LeakyRelu": lambda x: np.where(x < 0, 0.2 * x, x),
    "Log": np.log,
    "Log1p": np.log1p,
    "Reciprocal": np.reciprocal,
    "Rsqrt": lambda x: 1 / np.sqrt(x),
    "Selu": lambda x: 1.0507009873554805 * np.where(x > 0, x, 1.6732632423543772 * np.expm1(x)),
    "Sigmoid": lambda x: np.exp(-np.logaddexp(0, -x)),
    "Sin": np.sin,
    "Sinh": np.sinh,
    "Softplus": lambda x: np.logaddexp(0, x),
    "Sqrt": np.sqrt,
    "Step": lambda x: np.heaviside(x, 0),
    "Tan": np.tan,
    "Tanh": np.tanh,
}
UNARY = {
    **FLOAT_UNARY,
    "Abs": np.abs,
    "Ceil": np.ceil,
    "Floor": np.floor,
    "IsFinite": np.isfinite,
    "IsInf": np.isinf,
    "IsNan": np.isnan,
    "Linear": np.copy,
    "LogicalNot": np.logical_not,
    "Neg": np.negative,
    "Relu": lambda x: np.maximum(x, 0),
    "Relu6": lambda x: np.clip(x, 0, 6),
    "Round": np.round,
    "Sign": np.sign,
    "Square": np.square,
    "ToInt": lambda x: saturated(x, "int32") if x.dtype.kind == "f" else x.astype("int32"),
}
FLOAT_BINARY = {
    "Atan2": np.arctan2,
    "EluDer": lambda x, y: np.where(y > 0, x, x * (y + 1)),
    "RealDiv": np.divide,
}
BINARY = {
    **FLOAT_BINARY,
    "Add": np.add,
    "Div": divide,
    "Equal": np.equal,
    "FloorDiv": np.floor_divide,
    "Greater": np.greater,
    "GreaterEqual": np.greater_equal,
    "Less": np.less,
    "LessEqual": np.less_equal,
    "LogicalAnd": np.logical_and,
    "LogicalOr": np.logical_or,
    "Maximum": np.maximum,
    "Minimum": np.minimum,
    "Mod": np.mod,
    "Mul": np.multiply,
    "NotEqual": np.not_equal,
    "TruncatePow": power,
    "Prelu": lambda x, y: np.where(x < 0, x * y, x),
    "SquaredDifference": lambda x, y: np.square(x - y),
    "Sub": np.subtract,
}


def check_elementwise(gpu, name, operands):
    """`operands` are pairs of values and a dtype."""
    dtype = promote(operands[0][1], operands[-1][1])
    if name in FLOAT_UNARY | FLOAT_BINARY:
        dtype = floating(dtype)
    if dtype == "bool" and name in ("FloorDiv", "Mod"):
        dtype = "int32"
    if dtype == "bool" and name in ("Neg", "Sub"):
        with pytest.raises(farshore.ArgumentError, match="takes no bools"):
            gpu.op(name, *(gpu.tensor(*operand) for operand in operands)).numpy()
        return
    wide = "float64" if dtype in FLOATS else "int32" if dtype == "bool" else dtype
    wanted = (UNARY | BINARY)[name](*(rounded(x, dtype).astype(wide) for x, _ in operands))
    result = "bool" if wanted.dtype == bool else "int32" if name == "ToInt" else dtype
    got = gpu.op(name, *(gpu.tensor(*operand) for operand in operands))
    assert_holds(got, wanted, result, f"{name} of {[dtype for _, dtype in operands]}")


@pytest.mark.parametrize(
    "kind", quick_and_long(["float32", "float64", "int8", "uint32", "random"], ["float32"])
)
@pytest.mark.parametrize("name", UNARY)
def test_unary(gpu, rng, name, kind):
    for dtype in rng.choice(REALS[:-2], 2, replace=False).tolist() if kind == "random" else [kind]:
        values = np.concatenate([edges_of(dtype), random_values(rng, 2000, dtype)])
        if dtype in FLOATS[1:]:
            values = np.concatenate([values, rounded([1e-20, -1e-20, 1e9, -1e9], dtype)])
        for x in (values, random_values(rng, random_shape(rng), dtype, 0.3), values[:0]):
            check_elementwise(gpu, name, [(x, dtype)])


@pytest.mark.parametrize(
    "dtype", quick_and_long([*INTEGERS[1:], "float32", "float64"], ["int32", "float32"])
)
@pytest.mark.parametrize("name", BINARY)
def test_binary(gpu, rng, name, dtype):
    values = np.concatenate([edges_of(dtype), random_values(rng, 30, dtype)])
    check_elementwise(gpu, name, [(values[:, None], dtype), (values, dtype)])


@pytest.mark.parametrize("name", quick_and_long(BINARY, ["Add", "Less"]))
def test_binary_with_random_shapes_and_dtypes(gpu, rng, name):
    for _ in range(4):
        shape, dtypes = random_shape(rng), rng.choice(REALS, 2).tolist()
        operands = [(random_values(rng, shrunk(rng, shape), d, 0.3), d) for d in dtypes]
        check_elementwise(gpu, name, operands)


@pytest.mark.parametrize("a", quick_and_long(NUMBERS, ["int32", "float32"]))
def test_every_pair_of_dtypes_promotes_and_casts(gpu, rng, a):
    for b in NUMBERS:
        assert (gpu.tensor([], a) + gpu.tensor([], b)).dtype == promote(a, b)
        x = random_values(rng, 200, a, 0.5)
        wanted = x if b in ("bool", "complex64") else x.real
        if b in INTEGERS and wanted.dtype.kind == "f":
            wanted = saturated(wanted, "int64" if b in ("uint32", "int64") else "int32")
        assert_holds(gpu.tensor(x, a).astype(b), wanted, b, f"{a} to {b}", exact=True)


def test_float16_rounds_every_float_as_numpy_does(gpu):
    halves = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float32)
    middles = np.append((halves[1:] + halves[:-1]) / 2, np.float32(65520))
    x = np.concatenate([halves, -middles, np.nextafter(middles, 0), np.nextafter(middles, 1e9)])
    assert_holds(gpu.tensor(x).astype("float16"), x, "float16", exact=True)
    assert_holds(gpu.tensor(halves, "float16").astype("float32"), halves, "float32", exact=True)


def test_float64_rounds_to_float16_once(gpu):
    halves = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float64)
    middles = np.append((halves[1:] + halves[:-1]) / 2, 65520)
    x = np.concatenate([middles, np.nextafter(middles, 0), -np.nextafter(middles, 1e9)])
    assert_holds(gpu.tensor(x).astype("float16"), x, "float16", exact=True)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_sines_of_huge_angles(gpu, rng, dtype):
    x = rounded(
        np.ldexp(rng.uniform(-1, 1, 4000), rng.integers(10, np.finfo(dtype).maxexp, 4000)), dtype
    )
    assert_holds(gpu.op("Sin", x), np.sin(widened(x)), dtype)
    assert_holds(gpu.op("Cos", x), np.cos(widened(x)), dtype)


def test_zero_quotients_and_remainders_have_numpys_signs(gpu):
    x, y = np.float32([-4, 4, 0, -0.0, -1]), np.float32([[2], [-2]])
    for got, wanted in ((gpu.tensor(x) % y, x % y), (gpu.tensor(x) // y, x // y)):
        assert got.numpy().tobytes() == wanted.tobytes()


def test_narrow_integers_are_summed_in_64_bits(gpu):
    full = gpu.op("Fill", shape=9_000_000, value=255, dtype="uint8")
    assert_holds(full.sum(), 9_000_000 * 255, "int64")
    large = gpu.tensor([2**31 - 1, 2**31 - 2, -(2**31), -(2**31)], "int32")
    assert_holds(large[:2].prod(), (2**31 - 1) * (2**31 - 2), "int64")
    assert_holds(large.op("Cumsum"), np.cumsum(large.numpy()), "int64")
    assert_holds(large.mean(), -0.75, "float32")
    assert_holds(gpu.tensor([1, -1]).sum(dtype=bool), True, "bool")


@pytest.mark.parametrize(
    ("name", "inputs", "attrs"),
    [
        ("Add", [np.uint8([1])], {"y": 300}),
        ("Maximum", [np.uint8([1])], {"y": -1}),
        ("SelectV2", [[True], np.uint8([1])], {"y": 256}),
        ("Fill", [], {"shape": 1, "value": 2**31, "dtype": "int32"}),
        ("Fill", [], {"shape": 1, "value": math.nan, "dtype": "int64"}),
        ("Pad", [np.uint8([1])], {"paddings": [1, 1], "constant_value": -1}),
        ("OneHot", [[0]], {"depth": 2, "on_value": 256, "dtype": "uint8"}),
    ],
)
def test_a_number_that_does_not_fit_is_refused(gpu, name, inputs, attrs):
    with pytest.raises(farshore.ArgumentError, match=f"{name}.* does not fit u?int"):
        gpu.op(name, *inputs, **attrs).numpy()


def test_a_list_of_floats_keeps_its_precision_beside_float64(gpu):
    assert_holds(gpu.tensor([0.1], "float64") == [0.1], [True], "bool")
    assert_holds(gpu.tensor([0.1]) * [0.1], [0.01], "float32")


def test_a_chain_of_casts_rounds_at_each(gpu):
    for dtype in ("int32", "int64", "float64"):
        single = gpu.tensor([(1 << 24) + 1], dtype).astype("float32")
        casts = [single.astype("float64"), single.astype("int32")]
        del single
        assert [int(each[0]) for each in casts] == [1 << 24] * 2


def test_plain_numbers_output_dtypes_and_select(gpu):
    small, halves = gpu.tensor([1, 200], "uint8"), gpu.tensor([1, -2], "float16")
    assert_holds(small + 100, [101, 44], "uint8")
    assert_holds(small < 300, [True, True], "bool")
    assert_holds(0.5 * small, [0.5, 100], "float32")
    assert_holds(1 - halves, [0, 3], "float16")
    assert_holds(small * (1 << 40), [1 << 40, 200 << 40], "int64")
    assert_holds(gpu.op("Mul", halves, y=2.5, dtype="int32"), [2, -5], "int32")
    assert_holds(gpu.op("Add", small, small, dtype="int32"), [2, 400], "int32")
    assert_holds(gpu.op("LeakyRelu", halves, alpha=0.5), [1, -1], "float16")
    assert_holds(gpu.op("Select", [[True], [False]], small, halves), [[1, 200], [1, -2]], "float16")
    assert_holds(gpu.op("Select", halves > 0, halves, y=7), [1, 7], "float16")


def test_select_picks_rows_where_its_successor_broadcasts(gpu):
    ones, condition = gpu.tensor(np.ones((2, 2), np.int32)), gpu.tensor([1, 0]) > 0
    assert_holds(gpu.op("Select", condition, ones, y=0), [[1, 1], [0, 0]], "int32")
    assert_holds(gpu.op("SelectV2", condition, ones, y=0), [[1, 0], [1, 0]], "int32")


def test_integers_past_32_bits_fill_and_count_as_int64(gpu):
    assert_holds(gpu.op("Fill", shape=[1], value=3 << 30), [3 << 30], "int64")
    first = 1 << 40
    assert_holds(gpu.op("Range", start=first, limit=first + 2), [first, first + 1], "int64")


def test_numpys_habits(gpu):
    x = gpu.tensor([[1, 3], [1, 5]], "float32")
    assert_holds(x[[-1, 0]], [[1, 5], [1, 3]], "float32")
    assert (5 in x, 4 in x) == (True, False)
    assert x[[]].shape == (0, 2)
    assert_holds(np.sum(x), 10, "float32")
    assert_holds(np.mean(x, axis=0), [1, 4], "float32")
    assert_holds(x.softmax(axis=0)[:, 0], [0.5, 0.5], "float32")
    with pytest.raises(farshore.Error, match=r'and is \{ s: "float" \}'):
        gpu.op("Cast", x, dtype="float").numpy()
    x.free()
    with pytest.raises(farshore.ArgumentError, match=r"Add of .*\(2, 2\).* has been freed"):
        x + 1


def test_complex_numbers(gpu, rng):
    x, y = random_values(rng, (5, 1), "complex64"), random_values(rng, 7, "complex64")
    for name, wanted in {"Add": x + y, "Sub": x - y, "Mul": x * y}.items():
        assert_holds(gpu.op(name, x, y), wanted, "complex64", name, 10)
    assert_holds(gpu.op("ComplexMultiplyReal", x, y), (x * y).real, "float32", scale=10)
    assert_holds(gpu.op("ComplexMultiplyImag", x, y), (x * y).imag, "float32", scale=10)
    assert_holds(gpu.op("ComplexAbs", x), abs(x), "float32")
    swapped = gpu.op("Complex", gpu.op("Imag", x), gpu.op("Real", x))
    assert_holds(gpu.op("Conj", swapped) * 2.0, 2 * (x.imag - 1j * x.real), "complex64")


@pytest.mark.parametrize("seed", quick_and_long(range(6), [0, 1]))
def test_fused_and_unfused_results_are_the_same(gpu, seed):
    def run(fused):
        rng = np.random.default_rng(seed)
        shape = random_shape(rng, 2, 3, 2)
        dtypes = ["float32", *rng.choice(REALS, 2).tolist()]
        pool = [gpu.tensor(random_values(rng, shrunk(rng, shape), d, 0.05), d) for d in dtypes]
        gpu.synchronize()
        for _ in range(10):
            name = rng.choice(["Add", "Mul", "Sub", "RealDiv", "Maximum", "Tanh", "Exp", "Neg"])
            other = [pool[rng.integers(len(pool))]] if name in BINARY else []
            pool.append(gpu.op(str(name), pool[-1] if len(pool) > 3 else pool[0], *other))
            if not fused:
                gpu.synchronize()
        last = pool.pop()
        other.clear()
        pool.clear()
        return last.numpy()

    np.testing.assert_array_equal(run(fused=True), run(fused=False))


REDUCTIONS = {
    "Sum": np.sum,
    "Prod": np.prod,
    "Mean": np.mean,
    "Min": np.min,
    "Max": np.max,
    "All": np.all,
    "Any": np.any,
    "ArgMin": np.argmin,
    "ArgMax": np.argmax,
}


def total_dtype(dtype):
    return "int64" if dtype in ("bool", *INTEGERS) else dtype


def widened(x):
    return x.astype(np.promote_types(x.dtype, np.float64)) if x.dtype.kind in "fc" else x


def check_reduction(gpu, name, x, dtype, axis, keep=False):
    result = {"Sum": total_dtype(dtype), "Prod": total_dtype(dtype), "Mean": floating(dtype)}.get(
        name, "bool" if name in ("All", "Any") else "int64" if "Arg" in name else dtype
    )
    wanted = REDUCTIONS[name](widened(x), axis, keepdims=keep)
    sizes = np.nan_to_num(abs(widened(x) * 1.0), posinf=0)
    scale = REDUCTIONS[name](sizes, axis) if name in ("Sum", "Mean") else 0
    got = gpu.op(name, gpu.tensor(x, dtype), axis=axis, keep_dims=keep)
    note = f"{dtype} {x.shape} over {axis}"
    assert_holds(got, wanted, result, note, np.nan_to_num(scale).max(initial=0))


@pytest.mark.parametrize("dtypes", quick_and_long(["common", "all"], ["common"]))
@pytest.mark.parametrize("name", REDUCTIONS)
def test_reductions(gpu, rng, name, dtypes):
    ordered = "Min" in name or "Max" in name
    every = REALS if ordered else NUMBERS
    for dtype in every * 4 if dtypes == "all" else ["int32", "float32"] * 2:
        shape = random_shape(rng, least_size=ordered)
        x = random_values(rng, shape, dtype, 0.05 * rng.integers(2))
        if name == "Prod" and dtype in ("uint8", "uint32"):
            # A product that needs uint64's last bit is refused.
            x = np.where(np.arange(x.size).reshape(shape) < 1, x, x % 2)
        if name == "Prod" and dtype not in ("bool", *INTEGERS):
            x = rounded(np.where(np.isfinite(x), 1 + np.sign(x) / 8, x), dtype)
        axis = tuple(a - len(shape) * int(rng.integers(2)) for a in range(len(shape)))
        axis = tuple(a for a in axis if rng.random() < 0.5) if rng.random() < 0.8 else None
        if "Arg" in name:
            axis = axis[0] if axis else None
        check_reduction(gpu, name, x, dtype, axis, bool(rng.integers(2)))


@pytest.mark.parametrize("shape", [(1, 3_000_001, 1), (2, 70_000, 3), (1, 600, 70_000)], ids=str)
def test_long_axes(gpu, rng, shape):
    x = rng.integers(-(10**9), 10**9, shape, np.int32)
    for name in ("Sum", "ArgMax"):
        check_reduction(gpu, name, x, "int32", 1)
    assert_holds(gpu.op("Cumsum", x[..., :9], axis=1), np.cumsum(x[..., :9], 1), "int64")


@pytest.mark.parametrize(
    "dtype", quick_and_long(NUMBERS, ["bool", "int64", "float16", "float32", "complex64"])
)
def test_running_sums_and_products(gpu, rng, dtype):
    for exclusive, reverse in itertools.product([False, True], repeat=2):
        x = random_values(rng, (*random_shape(rng, 0, 2), rng.choice([0, 5, 100])), dtype)
        axis = int(rng.integers(x.ndim))
        turned = np.flip(widened(x) * 1, axis) if reverse else widened(x) * 1
        wanted = np.cumsum(turned, axis) - turned * exclusive
        terms = gpu.tensor(x, dtype)
        got = gpu.op("Cumsum", terms, axis=axis, exclusive=exclusive, reverse=reverse)
        wanted = np.flip(wanted, axis) if reverse else wanted
        assert_holds(got, wanted, total_dtype(dtype), scale=500)
    assert_holds(gpu.op("Cumprod", gpu.tensor([1, 1, 0], dtype)), [1, 1, 0], total_dtype(dtype))


@pytest.mark.parametrize("dtype", quick_and_long(REALS[1:], ["int32", *FLOATS]))
def test_softmax_and_top_k(gpu, rng, dtype):
    for length in (1, 6, 1000):
        x = random_values(rng, (*random_shape(rng, 0, 2, 1), length), dtype)
        axis = int(rng.integers(x.ndim))
        shifted = x.astype(float) - x.max(axis, keepdims=True)
        logs = shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))
        tensor = gpu.tensor(x, dtype)
        assert_holds(tensor.op("Softmax", axis=axis), np.exp(logs), floating(dtype), scale=1)
        assert_holds(tensor.op("LogSoftmax", axis=axis), logs, floating(dtype), scale=1)

        x, k = random_values(rng, x.shape, dtype, 0.2), int(rng.integers(length + 1))
        order = (length - 1 - np.argsort(x[..., ::-1], kind="stable"))[..., ::-1][..., :k]
        values, indices = gpu.op_outputs(2, "TopKV2", gpu.tensor(x, dtype), k=k)
        assert_holds(indices, order, "int32")
        assert_holds(values, np.take_along_axis(x, order, -1), dtype, exact=True)


@pytest.mark.parametrize("dtype", quick_and_long(REALS[1:], ["int32", "int64", *FLOATS]))
def test_matrix_products(gpu, rng, dtype):
    for turn_a, turn_b in itertools.product([False, True], repeat=2):
        batch, (m, n, k) = random_shape(rng, 0, 2), rng.choice([0, 1, 5, 17, 70, 130], 3)
        a = random_values(rng, (*shrunk(rng, batch), m, k), dtype)
        b = random_values(rng, (*shrunk(rng, batch), k, n), dtype)
        factors = [gpu.tensor(x.mT if turn else x, dtype) for x, turn in ((a, turn_a), (b, turn_b))]
        got = gpu.op("BatchMatMulV2", *factors, adj_x=turn_a, adj_y=turn_b)
        scale = (abs(a * 1.0) @ abs(widened(b))).max(initial=0) if dtype in FLOATS[2:] else 1
        assert_holds(got, widened(a) @ widened(b), dtype, str((m, n, k)), scale)


@pytest.mark.parametrize(("m", "k", "n"), [(1500, 19, 1400), (3, 300_000, 2), (1100, 1, 1)])
def test_large_matrix_products_are_exact_on_small_integers(gpu, rng, m, k, n):
    a, b = (rng.integers(-3, 4, shape).astype(np.float32) for shape in ((m, k), (k, n)))
    assert_holds(gpu.tensor(a) @ b, a @ b, "float32", exact=True)


def random_window(rng, dilates=True):
    """Images, the window's size, its attributes, and a function that gives its patches."""
    size, strides = rng.integers(1, 4, 2), rng.integers(1, 4, 2)
    dilations = rng.integers(1, 2 + dilates, 2)
    reach = (size - 1) * dilations + 1
    sides = reach + rng.integers(0, 9, 2)
    attrs = {"strides": strides, "padding": str(rng.choice(["VALID", "SAME", "EXPLICIT"]))}
    pads = np.zeros((2, 2), int)
    if attrs["padding"] == "SAME":
        added = np.maximum((-(-sides // strides) - 1) * strides + reach - sides, 0)
        pads = np.stack([added // 2, added - added // 2], 1)
    elif attrs["padding"] == "EXPLICIT":
        pads = attrs["explicit_paddings"] = rng.integers(0, size[:, None], (2, 2))
    if dilates:
        attrs["dilations"] = dilations

    def patches(x, padding=0.0):
        """As [batch, y, x, channel, tap y, tap x]."""
        padded = np.pad(x, [(0, 0), *pads, (0, 0)], constant_values=padding)
        all_of = np.lib.stride_tricks.sliding_window_view(padded, tuple(reach), (1, 2))
        return all_of[:, :: strides[0], :: strides[1], :, :: dilations[0], :: dilations[1]]

    return rng.normal(size=(rng.integers(1, 3), *sides, rng.integers(1, 6))), size, attrs, patches


def spread_back(x, patches, gradient):
    """The gradient for `x`, from that for its patches."""
    places = patches(np.arange(x.size).reshape(x.shape), x.size)
    weights = np.broadcast_to(gradient, places.shape).ravel()
    return np.bincount(places.ravel(), weights, x.size + 1)[:-1].reshape(x.shape)


@pytest.mark.parametrize("name", ["Conv2D", "DepthwiseConv2dNative"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_convolutions_and_their_gradients(gpu, rng, name, dtype):
    out = "nyxf" if name == "Conv2D" else "nyxcf"
    for _ in range(12):
        x, size, attrs, patches = random_window(rng)
        w = rng.normal(size=(*size, x.shape[3], rng.choice([1, 3, 70])))
        y = np.einsum(f"nyxcij,ijcf->{out}", patches(x), w)
        dy = rng.normal(size=y.shape)
        dx = spread_back(x, patches, np.einsum(f"{out},ijcf->nyxcij", dy, w))
        dw = np.einsum(f"nyxcij,{out}->ijcf", patches(x), dy)
        tx, tw, tdy = (gpu.tensor(v, dtype) for v in (x, w, dy.reshape(*y.shape[:3], -1)))
        for got, wanted in [
            (gpu.op(name, tx, tw, **attrs), y.reshape(tdy.shape)),
            (gpu.op(f"{name}BackpropInput", tw, tdy, input_sizes=x.shape, **attrs), dx),
            (gpu.op(f"{name}BackpropFilter", tx, tdy, filter_sizes=w.shape, **attrs), dw),
        ]:
            assert_holds(got, wanted, dtype, str(attrs), 30)


def test_the_gradients_of_a_global_pool(gpu):
    # Were every tap tried for every pixel, this would be 10^12 tries.
    x = np.arange(10**6, dtype=np.float32).reshape(1, 1000, 1000, 1)
    dy = np.float32([[[[1e6]]]])
    assert_holds(gpu.op("MaxPoolGrad", x, dy, ksize=1000), (x == x.max()) * dy, "float32")
    got = gpu.op("AvgPoolGrad", dy, orig_input_shape=x.shape, ksize=1000)
    assert_holds(got, np.ones_like(x), "float32")


def test_pooling_and_its_gradients(gpu, rng):
    for _ in range(20):
        x, size, attrs, patches = random_window(rng, dilates=False)
        x, attrs["ksize"] = np.round(x).astype(np.float32) - 3, size
        taps, counts = patches(x, -np.inf), patches(np.ones_like(x)).sum((4, 5))
        assert_holds(gpu.op("MaxPool", x, **attrs), taps.max((4, 5)), "float32")
        assert_holds(gpu.op("AvgPool", x, **attrs), patches(x).sum((4, 5)) / counts, "float32")

        dy = rng.normal(size=counts.shape).astype(np.float32)
        first = taps.reshape(*dy.shape, -1).argmax(4)[..., None] == np.arange(size.prod())
        dx = spread_back(x, patches, (first * dy[..., None]).reshape(taps.shape))
        assert_holds(gpu.op("MaxPoolGrad", x, dy, **attrs), dx, "float32", scale=5)
        dx = spread_back(x, patches, (dy / counts)[..., None, None])
        got = gpu.op("AvgPoolGrad", dy, orig_input_shape=x.shape, **attrs)
        assert_holds(got, dx, "float32", scale=5)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_batch_normalisation(gpu, rng, dtype):
    x = rounded(rng.normal(5, 2, (4, 9, 7, 3)), dtype)
    scale, offset = rng.normal(size=(2, 3)).astype(np.float32)
    mean, variance = widened(x).mean((0, 1, 2)), widened(x).var((0, 1, 2))
    wanted = (x - mean) / np.sqrt(variance + 0.01) * scale + offset
    y, *moments = gpu.op_outputs(3, "FusedBatchNorm", x, scale, offset, epsilon=0.01)
    assert_holds(y, wanted, dtype, scale=2)
    assert_holds(gpu.op("Pack", *moments), [mean, variance], "float32")
    again = gpu.op("FusedBatchNorm", x, scale, offset, *moments, epsilon=0.01)
    assert_holds(again, wanted, dtype, scale=2)


@pytest.mark.parametrize("mode", ["plain", "align_corners", "half_pixel_centers"])
def test_resizing(gpu, rng, mode):
    attrs = {} if mode == "plain" else {mode: True}
    for _ in range(10):
        x = rng.integers(0, 256, (2, *rng.integers(1, 12, 2), 3), np.uint8)
        size, blended, nearest = rng.integers(1, 20, 2), x, x
        for axis, new in enumerate(size, 1):
            old, at = x.shape[axis], np.arange(new)
            source, shift = at * old / new, 0
            if mode == "align_corners":
                source, shift = at * (old - 1) / max(new - 1, 1), 0.5
            elif mode == "half_pixel_centers":
                source, shift = (at + 0.5) * old / new - 0.5, 0.5
            weights = [np.interp(source, np.arange(old), row) for row in np.eye(old)]
            blended = np.moveaxis(np.tensordot(blended, weights, (axis, 0)), -1, axis)
            nearest = nearest.take((source + shift + 1e-9).astype(int), axis, mode="clip")
        assert_holds(gpu.op("ResizeBilinear", x, size=size, **attrs), blended, "float32", scale=50)
        assert_holds(gpu.op("ResizeNearestNeighbor", x, size=size, **attrs), nearest, "uint8")
