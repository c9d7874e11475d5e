"""Each way to compute a product or a convolution: tiles, tensor cores, cuBLAS and cuDNN.

Sums of small integers are exact in float32, so every way has to give the same bits.
"""

import itertools
import math

import numpy as np
import pytest
from tensor_support import assert_holds, quick_and_long

DTYPES = ["float16", "bfloat16", "float32", "float64"]


def small_integers(rng, *shape):
    return rng.integers(-3, 4, shape).astype(np.float32)


def product(gpu, a, b, dtype, turn_a=False, turn_b=False):
    factors = [gpu.tensor(x.mT if turn else x, dtype) for x, turn in ((a, turn_a), (b, turn_b))]
    return gpu.op("MatMul", *factors, transpose_a=turn_a, transpose_b=turn_b)


def convolved(x, w, dy, stride, dilation, pads):
    """The output, and the gradients for `x` and `w` from `dy(the output's shape)`."""
    padded = np.pad(x, [(0, 0), pads[:2], pads[2:], (0, 0)])
    height, width = (
        (side - (size - 1) * dilation - 1) // stride + 1
        for side, size in zip(padded.shape[1:3], w.shape[:2], strict=True)
    )
    gradient = dy((len(x), height, width, w.shape[3]))
    y, dx, dw = np.zeros_like(gradient), np.zeros_like(padded), np.zeros_like(w)
    for i, j in np.ndindex(w.shape[:2]):
        under = np.s_[
            :,
            i * dilation : i * dilation + (height - 1) * stride + 1 : stride,
            j * dilation : j * dilation + (width - 1) * stride + 1 : stride,
        ]
        y += padded[under] @ w[i, j]
        dx[under] += gradient @ w[i, j].T
        dw[i, j] = np.tensordot(padded[under], gradient, [(0, 1, 2)] * 2)
    return gradient, y, dx[:, pads[0] :, pads[2] :][:, : x.shape[1], : x.shape[2]], dw


def check_convolution(gpu, rng, dtype, images, size, filters, stride, dilation, pads):
    x, w = small_integers(rng, *images), small_integers(rng, *size, images[3], filters)
    dy, y, dx, dw = convolved(
        x, w, lambda shape: small_integers(rng, *shape), stride, dilation, pads
    )
    tx, tw, tdy = (gpu.tensor(v, dtype) for v in (x, w, dy))
    attrs = {"strides": stride, "dilations": dilation, "explicit_paddings": pads}
    for got, wanted in [
        (gpu.op("Conv2D", tx, tw, **attrs), y),
        (gpu.op("Conv2DBackpropInput", tw, tdy, input_sizes=x.shape, **attrs), dx),
        (gpu.op("Conv2DBackpropFilter", tx, tdy, filter_sizes=w.shape, **attrs), dw),
    ]:
        assert_holds(got, wanted, dtype, f"{x.shape} {w.shape} {attrs}", exact=True)


@pytest.mark.parametrize("dtype", quick_and_long(DTYPES[:3], ["float16"]))
def test_products_of_rows_that_are_whole_packs(gpu, rng, dtype):
    for turns in itertools.product([False, True], repeat=2):
        a, b = small_integers(rng, 2, 72, 88), small_integers(rng, 88, 136)
        assert_holds(product(gpu, a, b, dtype, *turns), a @ b, dtype, str(turns), exact=True)


@pytest.mark.long
@pytest.mark.parametrize("dtype", [*DTYPES[:3], "uint32"])
@pytest.mark.parametrize(
    ("m", "k", "n"), [(2056, 72, 2040), (2055, 37, 2041), (33000, 40, 56), (200, 600_000, 40)]
)
def test_products_in_large_tiles(gpu, rng, dtype, m, k, n):
    a, b = small_integers(rng, m, k), small_integers(rng, k, n)
    if dtype == "uint32":
        a, b = abs(a), abs(b)
    for turn in (False, True):
        assert_holds(product(gpu, a, b, dtype, turn, turn), a @ b, dtype, exact=True)


@pytest.mark.parametrize("dtype", quick_and_long(DTYPES[:2], ["float16"]))
def test_16_bit_floats_are_summed_in_float32(gpu, dtype):
    # In 16 bits, a sum of ones stops growing at 2048 or before.
    got = product(gpu, np.ones((8, 20480)), np.ones((20480, 8)), dtype)
    assert_holds(got, np.full((8, 8), 20480), dtype, exact=True)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_a_factor_may_start_anywhere_in_a_buffer(gpu, rng, dtype):
    def shifted(values):
        buffer = gpu.array(np.append(np.nan, values).astype(dtype))
        return gpu.tensor(buffer[1:].reshape(*values.shape))

    x, w = small_integers(rng, 2, 8, 8, 16), small_integers(rng, 1, 1, 16, 8)
    assert_holds(shifted(x) @ shifted(w), x @ w, dtype, exact=True)
    assert_holds(gpu.op("Conv2D", shifted(x), shifted(w)), x @ w, dtype, exact=True)


@pytest.mark.parametrize("dtype", quick_and_long(DTYPES, ["float16", "float32"]))
def test_convolutions_of_channels_that_are_whole_packs(gpu, rng, dtype):
    for case in range(8):
        images = (rng.integers(1, 4), *rng.integers(7, 15, 2), 8 * rng.integers(1, 5))
        size, filters, pads = rng.integers(1, 4, 2), 8 * rng.integers(1, 10), rng.integers(0, 5, 4)
        stride, dilation = rng.integers(1, 4), rng.integers(1, 3)
        if case % 2:  # cuDNN takes only even padding.
            pads = pads[[0, 0, 2, 2]]
        check_convolution(gpu, rng, dtype, images, size, filters, stride, dilation, pads)


@pytest.mark.long
@pytest.mark.parametrize("dtype", DTYPES[:3])
@pytest.mark.parametrize(
    ("images", "size", "filters", "stride", "pads"),
    [
        ((12, 56, 56, 64), 3, 64, 1, (1, 1, 1, 1)),
        ((24, 56, 56, 72), 3, 136, 2, (0, 1, 0, 1)),
        ((3, 224, 224, 3), 7, 64, 2, (3, 3, 3, 3)),
        ((2, 9, 9, 5), 2, 3, 3, (0, 0, 0, 0)),
    ],
)
def test_convolutions_of_real_networks(gpu, rng, dtype, images, size, filters, stride, pads):
    check_convolution(gpu, rng, dtype, images, (size, size), filters, stride, 1, pads)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_a_nan_reaches_only_the_windows_that_cover_it(gpu, dtype):
    x = np.ones((4, 14, 14, 64), dtype)
    x[1, 5, 6, 7] = np.nan
    y = gpu.op("Conv2D", x, np.ones((3, 3, 64, 64), dtype)).numpy()
    wanted = np.full(y.shape, 576.0)
    wanted[1, 3:6, 4:7] = np.nan
    np.testing.assert_array_equal(y, wanted)


def test_a_convolution_keeps_every_bit_of_float32(gpu, rng):
    x = rng.normal(size=(8, 14, 14, 64)).astype(np.float32)
    w = np.zeros((3, 3, 64, 64), np.float32)
    w[1, 1] = np.eye(64)
    assert_holds(gpu.op("Conv2D", x, w, padding="SAME"), x, "float32", exact=True)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_a_convolution_repeats_its_bits_in_another_session(client, rng, dtype):
    x, dy = rng.normal(size=(2, 4, 28, 28, 32)).astype(dtype)
    w = rng.normal(size=(3, 3, 32, 32)).astype(dtype)
    results = set()
    for memory in (64 << 20, None):
        with client.open(memory=memory) as gpu:
            tensors = [
                gpu.op("Conv2D", x, w, padding="SAME"),
                gpu.op("Conv2DBackpropInput", w, dy, input_sizes=x.shape, padding="SAME"),
                gpu.op("Conv2DBackpropFilter", x, dy, filter_sizes=w.shape, padding="SAME"),
            ]
            results.add(b"".join(tensor.numpy().tobytes() for tensor in tensors))
    assert len(results) == 1


def test_a_convolution_gives_its_workspace_back(client):
    shape = (4, 32, 32, 64)
    # The operation's tensors, and a workspace that is as large as it may be.
    budget = 4 * math.prod(shape) * 4 + (17 << 20)
    with client.open(memory=budget) as gpu:
        x, w = gpu.tensor(np.ones(shape, np.float32)), gpu.tensor(np.ones((1, 3, 64, 64), "f4"))
        for _ in range(24):
            assert gpu.op("Conv2D", x, w).min().item() == 192
