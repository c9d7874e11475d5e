"""Reading and assigning by index on tensors, against NumPy's on arrays."""

import operator
import threading

import numpy as np
import pytest
from support import AFFINE, compile_for
from tensor_support import (
    INTEGERS,
    NUMBERS,
    assert_holds,
    quick_and_long,
    random_shape,
    random_values,
    rounded,
    shrunk,
)

import farshore

MIB = 1 << 20
SWEEPS = [("int16", 150), *(pytest.param(dtype, 400, marks=pytest.mark.long) for dtype in NUMBERS)]


def random_index(rng, shape):
    """Mostly valid for `shape`."""

    def bound():
        if rng.random() < 0.03:
            return int(rng.choice([-1, 1])) << 70
        return int(rng.integers(-6, 7)) if rng.random() < 0.5 else None

    def as_given(array):
        return array.tolist() if rng.random() < 0.3 else array

    picks, index, axis = random_shape(rng, 1, 2), [], 0
    while axis < len(shape) + (rng.random() < 0.03) and rng.random() < 0.9:
        size = shape[axis] if axis < len(shape) else 1
        reach = max(size, 1) + (rng.random() < 0.04)
        kind = rng.choice(
            ["int", "slice", "array", "mask", "none", "dots", "bool"],
            p=[0.2, 0.3, 0.25, 0.1, 0.07, 0.06, 0.02],
        )
        if kind == "int":
            index.append(int(rng.integers(-reach, reach)))
        elif kind == "slice":
            index.append(slice(bound(), bound(), bound() or (0 if rng.random() < 0.02 else None)))
        elif kind == "array":
            dtype = rng.choice(INTEGERS) if rng.random() < 0.98 else "float32"
            least = 0 if dtype[0] == "u" else -reach
            index.append(as_given(rng.integers(least, reach, shrunk(rng, picks)).astype(dtype)))
        elif kind == "mask":
            covered = shape[axis : axis + rng.integers(1, 4)] if rng.random() < 0.95 else (2,)
            index.append(as_given(np.asarray(rng.random(covered) < 0.6)))
            axis += len(covered) - 1 if covered else 0
        elif kind == "dots":
            index.append(...)
            axis += int(rng.integers(max(len(shape) - axis, 0) + 1))
        else:
            index.append(None if kind == "none" else bool(rng.random() < 0.8))
        axis += kind in ("int", "slice", "array", "mask")
    return index[0] if len(index) == 1 and rng.random() < 0.7 else tuple(index)


def partly_on_device(gpu, rng, index):
    if isinstance(index, tuple):
        return tuple(partly_on_device(gpu, rng, each) for each in index)
    return gpu.tensor(index) if isinstance(index, np.ndarray) and rng.random() < 0.5 else index


def error_of(compute, *operands):
    try:
        compute(*operands)
    except (IndexError, ValueError, TypeError, OverflowError) as error:
        return error
    return None


@pytest.mark.parametrize(("dtype", "count"), SWEEPS)
def test_reading(gpu, rng, dtype, count):
    for _ in range(count):
        x = random_values(rng, random_shape(rng, least_size=rng.random() < 0.8), dtype, 0.2)
        index = random_index(rng, x.shape)
        tensor, given = gpu.tensor(x, dtype), partly_on_device(gpu, rng, index)
        note = f"{index!r} of {x.shape}"
        if wanted := error_of(operator.getitem, x, index):
            got = error_of(lambda t, at: t[at].numpy(), tensor, given)
            assert isinstance(got, IndexError | farshore.ArgumentError), f"{note}: {wanted!r}"
        else:
            assert_holds(tensor[given], x[index], dtype, note, exact=True)


@pytest.mark.parametrize(("dtype", "count"), SWEEPS)
def test_assigning(gpu, rng, dtype, count):
    def assign(tensor, index, values):
        tensor[index] = values
        gpu.synchronize()

    for _ in range(count):
        x = random_values(rng, random_shape(rng, least_size=rng.random() < 0.9), dtype, 0.2)
        index = random_index(rng, x.shape)
        bad_index = error_of(operator.getitem, x, index)
        shape = () if bad_index else x[index].shape
        others = [(), shrunk(rng, shape), (1, *shape), (2, *shape)]
        shape = [shape, *others][rng.choice(5, p=[0.4, 0.2, 0.3, 0.07, 0.03])]
        values = random_values(rng, shape, dtype, 0.2)
        tensor, note = gpu.tensor(x, dtype), f"{shape} to {index!r} of {x.shape}"
        given = gpu.tensor(values, dtype) if rng.random() < 0.5 else values
        got = error_of(assign, tensor, partly_on_device(gpu, rng, index), given)
        wanted = bad_index or error_of(operator.setitem, x, index, values)
        if got and not wanted:
            # NumPy lets these pass by accident, or by a deprecated rule.
            assert values.size == 0 or (values.size == 1 and x[index].ndim == 0), f"{note}: {got}"
            continue
        assert bool(got) == bool(wanted), f"{note}: {wanted!r}"
        assert_holds(tensor, x, dtype, note, exact=True)


@pytest.mark.parametrize(
    ("index", "values"),
    [
        (2, 0),
        ((0, 0, 0), 0),
        ((..., ...), 0),
        (1.0, 0),
        ("name", 0),
        (slice(0.5), 0),
        (slice(None, None, 0), 0),
        ([0, 2], 0),
        ([0.0], 0),
        ([[0], [0, 1]], 0),
        ([True], 0),
        (([0, 1], [0, 1, 2]), 0),
        (0, [1, 2]),
        (0, 300),
        (0, [1, 2, -1]),
        (0, float("nan")),
        (0, 1j),
        (0, "one"),
        ((0, 0), np.ones(2)),
        (np.ones((2, 3), bool), np.ones((1, 6))),
    ],
    ids=str,
)
def test_errors_have_numpys_types(gpu, index, values):
    x = np.ones((2, 3), np.uint8)
    tensor = gpu.tensor(x)
    with pytest.raises(type(error_of(operator.setitem, x.copy(), index, values))):
        tensor[index] = values
    if wanted := error_of(operator.getitem, x, index):
        with pytest.raises(type(wanted)):
            tensor[index]
    assert_holds(tensor, x, "uint8")


def test_indices_from_the_device(gpu):
    x = gpu.tensor([[1, 9, 3], [4, 5, 6]], "int16")
    assert x[x > 4].tolist() == [9, 5, 6]
    assert x[x.sum(1).argmax(), : x[0, 2] - 1].tolist() == [4, 5]
    assert x[:, gpu.array(np.int32([2, 0]))].tolist() == [[3, 1], [6, 4]]
    x[:, gpu.tensor([0, 3])] = 0
    with pytest.raises(farshore.ArgumentError, match="the index 3 is outside"):
        x.numpy()
    assert x.tolist() == [[1, 9, 3], [4, 5, 6]]


def test_common_indices_and_products_do_not_wait(gpu):
    x = gpu.tensor(np.ones((3, 3), np.float32))
    before = gpu._queue.round_trips
    y = (x @ x)[1:][[0, 1]][gpu.tensor([0])] @ x[0]
    x[0], x[1:, ::2], x[[0, 2], 1] = 1, [2, 3], 4
    assert gpu._queue.round_trips == before
    assert y.tolist() == [9]


@pytest.mark.parametrize("dtype", quick_and_long(NUMBERS, ["int16"]))
def test_values_are_cast(gpu, dtype):
    x, values = gpu.tensor(np.zeros((4, 3)), dtype), np.float32([0, 2.7, 100.1])
    x[0], x[1], x[2], x[3] = values, gpu.tensor(values), gpu.array(values), True
    assert_holds(x, rounded([values] * 3 + [[1] * 3], dtype), dtype, exact=True)


def test_an_assignment_shows_in_all_that_shares_the_memory(gpu):
    array = gpu.array(np.arange(-2, 8, dtype=np.int32))
    x = gpu.tensor(array[4:]).reshape(2, 3)
    flat, earlier, row = x.reshape(-1), x * 2 + 1, x[0]
    x[0, 1:] = -1
    flat[flat == 7] = 0
    compile_for(gpu, AFFINE)(6, 1, (x, 10, 1))
    x[:, 0] += 1
    assert array.get().tolist() == [-2, -1, 0, 1, 22, -9, -9, 52, 61, 1]
    assert (earlier.tolist(), row.tolist()) == ([[5, 7, 9], [11, 13, 15]], [2, 3, 4])


def test_values_may_overlap_their_place(gpu):
    x = gpu.tensor(np.arange(6, dtype=np.int16))
    x[1:] = x.array()[:-1]
    x[::-1] = x
    x[...] = x
    assert x.tolist() == [4, 3, 2, 1, 0, 0]


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x[0],
        lambda x: x[:, ::2],
        lambda x: x[...],
        lambda x: x[x[:, 0].argmax()],
        lambda x: x.T,
        lambda x: x[0].reshape(-1, 1),
        lambda x: x[0].op("ExpandDims"),
        lambda x: next(iter(x)),
        lambda x: operator.iadd(x[0], 1),
    ],
)
def test_writing_to_what_numpy_makes_a_view_is_refused(gpu, view):
    x = gpu.tensor(np.ones((2, 3), np.int16))
    for write in (lambda t: operator.setitem(t, 0, 5), farshore.Tensor.sort):
        with pytest.raises(farshore.ArgumentError, match="is a copy"):
            write(view(x))
    for own in (view(x).copy(), x[[0]]):
        own[0] = 5
        assert (own.numpy()[0] == 5).all()
    assert x.tolist() == [[1] * 3] * 2


def test_augmented_assignment(gpu):
    x = np.arange(6, dtype=np.int16)
    tensor = gpu.tensor(x)
    for each in (x, tensor):
        each[1:3] += 1
        each[[0, 0, 5]] -= 3
        each[each > 2] <<= 2
        each[4] /= 3
        with pytest.raises(TypeError):
            each[1:3] += 0.5
        with pytest.raises(OverflowError):
            each[1:3] += 1 << 40
    assert_holds(tensor, x, "int16")


def test_assigning_a_row_takes_only_a_rows_memory(gpu):
    x, row = gpu.op("Fill", shape=(1024, 1024), value=0.0), gpu.tensor(np.ones(1024, np.float32))
    before = gpu.memory(reset_peak=True).bytes
    x[0], x[1], x[2:4], x[[4]], x[gpu.tensor(5)] = row, row.numpy(), 1, row, row
    x[6, ::2] = 1
    x[7] += 1
    assert gpu.memory().peak_bytes < before + MIB // 8
    assert x.sum().item() == 7.5 * 1024


def test_an_integer_scalar_indexes_a_list_and_an_array(gpu):
    x = gpu.tensor([3.0, 1.0, 2.0])
    assert ["a", "b", "c"][x.argmin()] == "b"
    assert np.arange(3)[x.argsort()].tolist() == [1, 2, 0]
    for other in (x.argsort(), x.min()):
        with pytest.raises(TypeError):
            operator.index(other)


def test_threads_that_assign_to_different_columns_lose_nothing(gpu):
    x = gpu.tensor(np.zeros((2, 200), np.int16))

    def fill(first):
        for column in range(first, 200, 2):
            x[:, column] = 1

    threads = [threading.Thread(target=fill, args=[first]) for first in range(2)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert x.numpy().all()


def test_a_loop_cannot_seem_to_change_the_rows(gpu):
    x = gpu.tensor(np.ones((2, 3), np.int16))
    for row in x:
        with pytest.raises(farshore.ArgumentError, match="are copies"):
            operator.iadd(row, 1)
        # NumPy's elements are scalars, so this leaves an array unchanged too.
        assert [int(operator.iadd(element, 1)) for element in row] == [2, 2, 2]
    assert sum(x).tolist() == [2, 2, 2]
