"""Operations that move elements, against NumPy."""

import numpy as np
import pytest
from tensor_support import NUMBERS, assert_holds, random_shape, random_values, shrunk

import farshore

IGNORE = {"bad_indices_policy": "IGNORE"}


@pytest.fixture
def cases(gpu, rng):
    """Gives random values, their tensor, and a check that a tensor holds certain values."""

    def each(count=30, **limits):
        for _ in range(count):
            dtype = str(rng.choice(NUMBERS))
            x = random_values(rng, random_shape(rng, **limits), dtype, 0.2)

            def check(got, wanted, dtype=dtype, shape=x.shape):
                assert_holds(got, wanted, dtype, str(shape), exact=True)

            yield x, gpu.tensor(x, dtype), check

    return each


def test_reshapes(cases, rng):
    for x, tensor, check in cases():
        axis = int(rng.integers(-x.ndim - 1, x.ndim + 1))
        check(tensor.reshape(x.shape[::-1]), x.reshape(x.shape[::-1]))
        check(tensor.reshape(-1), x.reshape(-1))
        check(tensor.op("ExpandDims", axis=axis), np.expand_dims(x, axis))
        check(tensor.op("ExpandDims", axis=axis).op("Squeeze", axis=axis), x)
        check(tensor.op("Squeeze"), x.squeeze())


def test_strided_copies(cases, rng):
    for x, tensor, check in cases():
        order, counts = rng.permutation(x.ndim), rng.integers(0, 4, x.ndim)
        pads, axes = rng.integers(0, 3, (x.ndim, 2)), tuple(order[::2].tolist())
        check(tensor.T, x.T)
        check(tensor.op("Transpose", perm=order), x.transpose(order))
        check(tensor.op("ReverseV2", axis=axes), np.flip(x, axes))
        check(tensor.op("Tile", multiples=counts), np.tile(x, counts))
        padded = np.pad(x, pads, constant_values=1) if x.ndim else x
        check(tensor.op("PadV2", paddings=pads, constant_value=1), padded)
        shape = (2, *(3 if size == 1 else size for size in x.shape))
        check(tensor.op("BroadcastTo", shape=shape), np.broadcast_to(x, shape))


def test_slices(cases, rng):
    def bound():
        return None if rng.random() < 0.3 else int(rng.integers(-13, 13))

    for x, tensor, check in cases(150):
        index = [
            int(rng.integers(-size, size))
            if size and rng.random() < 0.25
            else slice(bound(), bound(), bound() or None)
            for size in x.shape
        ]
        start, stop = sorted(rng.integers(0, x.ndim + 1, 2))
        index[start:stop] = [...] if stop < x.ndim or rng.random() < 0.5 else []
        index.insert(rng.integers(len(index) + 1), None)
        check(tensor[tuple(index)], x[tuple(index)])

        begin = [int(rng.integers(size + 1)) for size in x.shape]
        sizes = [int(rng.integers(-1, n - at + 1)) for at, n in zip(begin, x.shape, strict=True)]
        box = [slice(a, None if n < 0 else a + n) for a, n in zip(begin, sizes, strict=True)]
        check(tensor.op("Slice", begin=begin, size=sizes), x[tuple(box)])


def test_joins_and_splits(gpu, cases, rng):
    for x, tensor, check in cases(least_rank=1):
        axis = int(rng.integers(-x.ndim, x.ndim))
        first, second = sorted(rng.integers(0, x.shape[axis] + 1, 2))
        sizes = [first, -1, x.shape[axis] - second]
        parts = gpu.op_outputs(3, "SplitV", tensor, axis=axis, size_splits=sizes)
        wanted = np.split(x, [first, second], axis)
        for part, values in zip(parts, wanted, strict=True):
            check(part, values)
        check(gpu.op("ConcatV2", *parts[::-1], axis=axis), np.concatenate(wanted[::-1], axis))
        stacked = gpu.op("Pack", tensor, tensor[::-1], axis=axis)
        check(stacked, np.stack([x, x[::-1]], axis))
        check(gpu.op_outputs(2, "Unpack", stacked, axis=axis)[1], x[::-1])
    assert_holds(gpu.op("ConcatV2", [1, 2], [0.5]), [1, 2, 0.5], "float32")


def wild_indices(rng, shape, sizes):
    """Most are below `sizes`, and the rest far outside."""
    dtype = rng.choice([np.int32, np.int64])
    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    outside = rng.choice([-1, least, most, most // 2 + 1], shape)
    inside = rng.integers(0, np.add(sizes, 1), shape)
    return np.where(rng.random(shape) < 0.1, outside, inside).astype(dtype)


def test_gathers_that_ignore_bad_indices_give_zeros(cases, rng):
    for x, tensor, check in cases(60, least_rank=1):
        axis = int(rng.integers(x.ndim))
        batch, size = int(rng.integers(axis + 1)), x.shape[axis]
        indices = wild_indices(rng, x.shape[:batch] + random_shape(rng, 0, 2), size)
        padded = np.pad(x, [(0, int(each == axis)) for each in range(x.ndim)])
        safe = np.where((indices >= 0) & (indices < size), indices, size)
        wanted = np.zeros(x.shape[:axis] + indices.shape[batch:] + x.shape[axis + 1 :], x.dtype)
        for at in np.ndindex(x.shape[:batch]):
            wanted[at] = padded[at].take(safe[at], axis - batch)
        check(tensor.op("GatherV2", indices, axis=axis, batch_dims=batch, **IGNORE), wanted)


def test_coordinates_gather_and_scatter_only_within_the_tensor(gpu, cases, rng):
    for x, tensor, check in cases(40, least_rank=1):
        depth, rows = int(rng.integers(1, x.ndim + 1)), random_shape(rng, 0, 2)
        indices = wild_indices(rng, (*rows, depth), x.shape[:depth])
        updates = rng.integers(0, 3, rows + x.shape[depth:]).astype(x.dtype)
        gathered, replaced, added = np.zeros_like(updates), x.copy(), np.zeros_like(x)
        for row in np.ndindex(rows):
            if ((indices[row] >= 0) & (indices[row] < x.shape[:depth])).all():
                at = tuple(indices[row])
                gathered[row], replaced[at] = x[at], updates[row]
                added[at] += updates[row]
        given = gpu.tensor(updates, tensor.dtype)
        check(tensor.op("GatherNd", indices, **IGNORE), gathered)
        check(tensor.op("TensorScatterUpdate", indices, given, **IGNORE), replaced)
        summed = gpu.op("ScatterNd", indices, given, shape=x.shape, **IGNORE)
        check(summed, added)
        check(summed.op("TensorScatterAdd", indices, given, **IGNORE), added + added)


def test_negative_coordinates_count_from_the_end(gpu):
    x, at = gpu.tensor([[1, 2, 3], [4, 5, 6]]), gpu.tensor([[-1, -3], [0, -1], [1, 0]])
    assert_holds(x.op("GatherNd", at), [4, 3, 4], "int64")
    assert_holds(x.op("TensorScatterAdd", at, [10, 20, 30]), [[1, 2, 23], [44, 5, 6]], "int64")
    assert_holds(x.op("TensorScatterUpdate", at, [7, 8, 9]), [[1, 2, 8], [9, 5, 6]], "int64")


@pytest.mark.parametrize("bad", [3, -4, 1 << 32, -(1 << 63)])
def test_a_bad_index_that_only_the_device_has_fails_its_operation(gpu, bad):
    x, at = gpu.tensor([[1, 2, 3], [4, 5, 6]]), gpu.tensor([[0, 0], [0, bad]]) + 0
    before = gpu.memory()
    outside = f"the index {bad} is outside axis 1, whose size is 3"
    for name, inputs, attrs, message in [
        ("Gather", [x, at], {"axis": 1}, outside),
        ("GatherNd", [x, at], {}, outside),
        ("ScatterNd", [at, [1, 1]], {"shape": [2, 3]}, outside),
        ("TensorScatterAdd", [x, at, [1, 1]], {}, outside),
        ("TensorScatterUpdate", [x, at, [1, 1]], {}, outside),
        ("OneHot", [at], {"depth": 3}, f"the index {bad} is not one of 3 classes"),
    ]:
        with pytest.raises(farshore.ArgumentError, match=rf"^{name}\(.*: {message}"):
            (gpu.op(name, *inputs, **attrs) + 1).numpy()
        after = gpu.memory()
        assert (after.tensors, after.bytes) == (before.tensors, before.bytes)


def test_many_updates_of_one_element(gpu, rng):
    indices = (rng.random((300_000, 1)) < 0.01).astype(np.int32) * 2
    updates = rng.integers(-99, 99, 300_000)
    wanted = np.bincount(indices[:, 0], updates, 4)
    assert_holds(gpu.op("ScatterNd", indices, updates, shape=4), wanted, "int64")


def test_one_hot_fill_range_and_where(gpu, cases, rng):
    for x, tensor, check in cases(20):
        assert_holds(tensor.op("Where"), np.argwhere(x), "int64")
        check(gpu.op("Fill", shape=x.shape, value=1, dtype=tensor.dtype), np.ones_like(x))
        indices, axis = wild_indices(rng, shrunk(rng, x.shape), 4), int(rng.integers(-1, 1))
        hot = np.moveaxis(indices[..., None] == np.arange(4), -1, axis)
        assert_holds(gpu.op("OneHot", indices, depth=4, axis=axis, **IGNORE), hot, "float32")
    for start, limit, delta in [(0, 5, 1), (7, -8, -3), (3, 3, 1), (5, 0, 1), (0.5, 2.0, 0.25)]:
        got = gpu.op("Range", start=start, limit=limit, delta=delta)
        assert_holds(got, np.arange(start, limit, delta), "int32" if delta != 0.25 else "float32")
    far = gpu.op("Range", start=1 << 62, limit=(1 << 62) + 2, dtype="int64")
    assert_holds(far, [1 << 62, (1 << 62) + 1], "int64")
    sparse = rng.random((700, 300)) < 0.01
    assert_holds(gpu.op("Where", sparse), np.argwhere(sparse), "int64")
