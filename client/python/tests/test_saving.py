import json

import numpy as np
import pytest
from support import AFFINE, compile_for, eventually

import farshore
from farshore.v1 import tensor_pb2


def test_a_checkpoint_resumes_with_its_objects(client, gpu):
    affine, x = compile_for(gpu, AFFINE), gpu.array(np.uint32([[1, 2], [3, 4]]))
    steps = farshore.Recording()
    steps.launch(affine, 4, 1, (x, 1, farshore.Parameter("plus", np.uint32(1))))
    gpu.save("warm", {"x": x, "row": x[1], "affine": affine, "graph": gpu.record(steps)})
    with pytest.raises(farshore.AlreadyExistsError):
        gpu.save("warm")
    assert [each.name for each in client.checkpoints()] == ["warm"]

    for _ in range(2):
        with client.open(checkpoint="warm") as fork:
            fresh, row = fork.zeros(1, np.uint32), fork.take("row")
            fork.take("affine")(4, 1, (fork.take("x"), 2, 0))
            fork.take("graph").run({"plus": 10})
            assert (row.get().tolist(), fresh.get().tolist()) == ([16, 18], [0])
            with pytest.raises(farshore.NotFoundError):
                fork.take("x")
    client.delete_checkpoint("warm")
    with pytest.raises(farshore.NotFoundError):
        client.open(checkpoint="warm")


@pytest.fixture
def resume(client, gpu):
    """Saves objects of `gpu`, and gives the checkpoint and a session that has resumed it."""
    forks = []

    def save_and_open(objects):
        checkpoint = gpu.save("saved", objects)
        forks.append(client.open(checkpoint="saved"))
        return checkpoint, forks[0]

    yield save_and_open
    forks[0].close()
    client.delete_checkpoint("saved")


def test_arrays_are_described_by_the_contract(gpu, resume):
    x = gpu.array(np.arange(8, dtype=np.int16).reshape(4, 2))
    records = gpu.array(np.array([(1, 2.5), (3, 4.5)], [("a", "<i2"), ("b", "<f4")]))
    arrays = {"rows": x[1:3], "one": x[3][1], "none": x[:0], "records": records[1:]}
    checkpoint, fork = resume(arrays)
    rows = checkpoint.objects["rows"]
    assert (rows.offset, rows.size, rows.shape) == (4, 8, [2, 2])
    assert json.loads(rows.note)["offset"] == 4
    assert rows.dtype == tensor_pb2.DTYPE_INT16
    for name, array in arrays.items():
        np.testing.assert_array_equal(fork.take(name).get(), array.get(), strict=True)


def test_names_that_share_a_buffer_free_it_together(gpu, resume):
    x = gpu.array(np.arange(8, dtype=np.float32))
    _, fork = resume({"a": x[:4], "b": x[4:], "whole": x})
    with fork.take("a") as a:
        a.fill(-1)
    with fork.take("b") as b:
        assert b.get().tolist() == [4, 5, 6, 7]
    with fork.take("whole") as whole:
        assert whole.get().tolist() == [-1, -1, -1, -1, 4, 5, 6, 7]
    eventually(lambda: fork.state().memory_used == 0)


def test_the_server_checks_a_kernel_and_a_graph_that_were_taken(gpu, resume):
    affine, x = compile_for(gpu, AFFINE), gpu.zeros(2, np.uint32)
    steps = farshore.Recording()
    steps.launch(affine, farshore.Parameter("grid", 2), 1, (x, 1, farshore.Parameter("plus", 1)))
    checkpoint, fork = resume({"x": x, "affine": affine, "graph": gpu.record(steps)})
    assert checkpoint.objects["graph"].parameters == ["grid", "plus"]
    x, affine, graph = map(fork.take, ("x", "affine", "graph"))
    graph.run({"grid": 1, "plus": 3.0})
    assert x.get().tolist() == [3, 0]
    for wrong in (lambda: affine(1, 1, (x, 1, -1)), lambda: graph.run({"plus": 0.5})):
        wrong()
        with pytest.raises(farshore.ArgumentError, match="does not fit"):
            fork.synchronize()
