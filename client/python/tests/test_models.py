"""SavedModels that TensorFlow wrote, and TensorFlow's operations by name."""

import json
import os
import pathlib
import shutil
import signal
import subprocess

import numpy as np
import pytest
from processes import children_of, read_proc, resident_bytes
from support import eventually

import farshore
from farshore.v1 import model_pb2, ops_pb2, tensor_pb2

MODELS = pathlib.Path(__file__).parents[3] / "tests/models"
EXPECTED = json.loads((MODELS / "expected.json").read_text())
X = np.float32([[1, 2, 3]])


def as_array(described):
    values, dtype = described["values"], described["dtype"]
    if dtype == "string":
        values, dtype = [each.encode() for each in values], object
    return np.array(values, dtype).reshape(described["shape"])


def assert_repeats(model, run):
    outputs = model(run["signature"], **{k: as_array(v) for k, v in run["inputs"].items()})
    assert outputs.keys() == run["outputs"].keys()
    for name, wanted in run["outputs"].items():
        assert outputs[name].dtype == wanted["dtype"]
        if wanted["dtype"] == "float32":
            np.testing.assert_allclose(outputs[name].numpy(), as_array(wanted), 1e-6, strict=True)
        else:
            np.testing.assert_array_equal(outputs[name].numpy(), as_array(wanted), strict=True)


def tensorflows_of(worker):
    children = children_of(worker.pid)
    return [pid for pid in children if b"farshore-tensorflow" in read_proc(pid, "cmdline")]


def new_variable(gpu, value):
    variable = gpu.op("VarHandleOp", dtype="float32", shape=value.shape, shared_name="v")
    gpu.op_outputs(0, "AssignVariableOp", variable, value)
    return variable


@pytest.mark.parametrize("name", EXPECTED)
def test_a_model_gives_tensorflows_own_results(gpu, name):
    model = gpu.load_model(MODELS / name)
    for run in EXPECTED[name]:
        assert_repeats(model, run)


def test_signatures_and_the_graphs_own_names(gpu):
    model = gpu.load_model(MODELS / "dense")
    assert list(model.signatures) == ["pair", "serving_default"]
    [x] = model.signatures["serving_default"].inputs
    assert (x.name, x.dtype, x.shape.values) == ("x", tensor_pb2.DTYPE_FLOAT32, [-1, 3])
    pair = model.signatures["pair"]
    assert not pair.inputs[0].HasField("shape")

    # Its inputs come from kernels, and kernels go on with its outputs, all in one batch.
    names = {each.name: each.graph_name for each in [*pair.inputs, *pair.outputs]}
    large = np.arange(1 << 20, dtype=np.float32)
    inputs = {names["x"]: gpu.tensor(large) + 1, names["y"].removesuffix(":0"): X[0, 2]}
    same, difference = model.run(inputs, [names["same"], names["difference"]])
    np.testing.assert_array_equal((difference * same).numpy(), (large - 2) * 3)
    assert float(model("pair", x=5, y=[1])["difference"][0]) == 4


def test_a_mistake_is_named_and_the_session_goes_on(gpu):
    model = gpu.load_model(MODELS / "dense")
    for inputs, outputs, signature, message in [
        ({"x": X}, ["logits"], "best", 'no signature "best"; it has pair, serving_default'),
        ({"z": X}, ["logits"], "serving_default", 'no input "z"; it has x'),
        ({"x": X}, ["odds"], "serving_default", 'no output "odds"; it has logits, probabilities'),
        ({"x": X}, ["same"], "pair", 'it needs the input "y"'),
        ({"x": X}, [], "pair", "at least one output"),
        ({"x": [[1, 2, 3]]}, ["logits"], "serving_default", r"takes float32 \[-1, 3\], and is int"),
        ({"x": X.T}, ["logits"], "serving_default", r"and is float32 \[3, 1\]"),
        ({"x": X, "y": X[0, :2]}, ["difference"], "pair", "Incompatible shapes"),
        ({"nowhere": X}, ["pair_x"], "", 'no tensor "nowhere"'),
        ({}, ["pair_x:1"], "", 'no tensor "pair_x:1"'),
        ({"pair_x": 1, "pair_y": X}, ["PartitionedCall"], "", "float but int64"),
    ]:
        model.run(inputs, outputs, signature=signature)
        with pytest.raises(farshore.Error, match=f"(?s)model 1: .*{message}"):
            gpu.synchronize()
    assert_repeats(model, EXPECTED["dense"][0])
    assert gpu.memory().tensors == 0


def test_a_damaged_model_is_refused(gpu, tmp_path):
    folder = tmp_path / "model"
    graph, index = "saved_model.pb", "variables/variables.index"
    data = "variables/variables.data-00000-of-00001"
    for file, change, message in [
        (graph, lambda old: old[:1000], "saved_model.pb is damaged"),
        (graph, lambda old: b"", "saved_model.pb is damaged"),
        (graph, lambda old: old.replace(b"Softmax", b"Softmix"), "not registered 'Softmix'"),
        (index, None, "no variables/variables.index"),
        (index, lambda old: old[:100], "variables/ cannot be read"),
        (data, None, " variables/variables.data-00000-of-00001"),
        (data, lambda old: bytes(len(old)), "[Cc]hecksum"),
    ]:
        shutil.copytree(MODELS / "dense", folder, dirs_exist_ok=True)
        if change:
            (folder / file).write_bytes(change((folder / file).read_bytes()))
        else:
            (folder / file).unlink()
        with pytest.raises(farshore.Error, match=message):
            gpu.load_model(folder)(x=X)["logits"].numpy()
    with pytest.raises(farshore.ArgumentError, match=r"tags \{gpu\}, only with \{serve\}"):
        gpu.load_model(MODELS / "dense", "gpu")
    with pytest.raises(FileNotFoundError):
        gpu.load_model(tmp_path)
    assert_repeats(gpu.load_model(MODELS / "dense"), EXPECTED["dense"][0])


def test_a_model_touches_no_file_but_its_variables(gpu, tmp_path):
    for name, operation in [("reader", "ReadFile"), ("restorer", "restore|serving_default")]:
        with pytest.raises(farshore.ArgumentError, match=f"({operation}).*other than its own"):
            gpu.load_model(MODELS / name)

    escaping = shutil.copytree(MODELS / "dense", tmp_path / "model") / "saved_model.pb"
    escaping.write_bytes(escaping.read_bytes().replace(b"_temp/part", b"/../../abc"))
    with pytest.raises(farshore.ArgumentError, match="SaveV2"):
        gpu.load_model(escaping.parent)

    model = gpu.load_model(MODELS / "graph", ["old", "train"])
    for output in ["save/Identity:0", "save/RestoreV2", "save/Identity\0y"]:
        with pytest.raises(farshore.ArgumentError, match="may touch files"):
            model.run({"save/Const": str(tmp_path / "stolen")}, [output])[0].numpy()
    assert [each.name for each in tmp_path.iterdir()] == ["model"]

    load = ops_pb2.ModelLoad(model=9)
    load.files["saved_model.pb"].data = b"none"
    load.files[str(tmp_path / "planted")].data = b"text"
    with pytest.raises(farshore.ArgumentError, match="damaged"):
        gpu._queue.wait(ops_pb2.Op(model_load=load))
    assert not (tmp_path / "planted").exists()


@pytest.mark.parametrize("how", ["drain", "kill", "checkpoint"])
def test_a_model_moves_with_its_variables_current_values(cluster, how):
    worker = cluster.add_worker()
    client = farshore.Client(cluster.address)
    gpu = client.open(recoverable=how == "kill")
    counter = gpu.load_model(MODELS / "counter")
    graph = gpu.load_model(MODELS / "graph", ["train", "old"])
    first, second, *rest = EXPECTED["counter"]
    assert_repeats(counter, first)
    assert float(graph.run({"x": 2.0}, ["y"])[0]) == 5
    variable = new_variable(gpu, X)
    assert_repeats(counter, second)

    cluster.add_worker()
    if how == "checkpoint":
        gpu.save("counted", {"counter": counter, "graph": graph, "variable": variable})
        gpu.close()
        gpu = client.open(checkpoint="counted")
        counter, graph, variable = map(gpu.take, ["counter", "graph", "variable"])
    else:
        worker.send_signal(signal.SIGTERM if how == "drain" else signal.SIGKILL)
        worker.wait()
    for run in rest:
        assert_repeats(counter, run)
    assert float(graph.run({"x": 2.0}, ["y"])[0]) == 7
    assert_repeats(gpu.load_model(MODELS / "counter"), first)
    if how != "kill":
        with pytest.raises(farshore.TensorFlowError, match="resource was lost"):
            gpu.op("ReadVariableOp", variable, dtype="float32").numpy()
    gpu.close()


def test_a_number_that_an_input_cannot_hold_is_refused(gpu):
    model = gpu.load_model(MODELS / "dtypes")
    for signature, x in [("uint8", [300]), ("uint8", [-1]), ("int64", [1.5]), ("int64", [1e30])]:
        with pytest.raises(farshore.ArgumentError, match=f'"x" takes {signature}, which cannot'):
            model(signature, x=x)
    assert model("uint8", x=[2.0, 7])["y"].numpy().tolist() == [12, 42]


def test_a_model_reads_its_assets_and_no_other_file(cluster, tmp_path):
    # Confinement would hide a fault in the guards.
    cluster.add_worker("--no-confine")
    secret = tmp_path / "secret.txt"
    secret.write_text("secret")
    folder = shutil.copytree(MODELS / "vocabulary", tmp_path / "model")
    (folder / "assets/more").mkdir()
    (folder / "assets/more/.deep").write_text("deep")
    with farshore.connect(cluster.address) as gpu:
        model = gpu.load_model(folder)

        def read(cut, end):
            return model("read", cut=cut, end=end)["text"].numpy().item()

        name = len("motto.txt")
        assert read(name, "more/.deep") == b"deep"
        for cut, end in [
            (9999, str(secret)),
            (9999, f"file://{secret}"),
            (name, "../" * 30 + str(secret)),
            (name, "more/../../variables/variables.index"),
            (name, "..\0"),
            (9999, b"\xff\n" + bytes(secret)),
        ]:
            with pytest.raises(farshore.TensorFlowError, match="only its own assets"):
                read(cut, end)

        old = gpu.load_model(MODELS / "local")
        assert old.run({}, ["text"])[0].numpy().item() == b"far shore"
        with pytest.raises(farshore.TensorFlowError, match="only its own assets"):
            old.run({"path": str(secret)}, ["read"])[0].numpy()
        with pytest.raises(farshore.ArgumentError, match="may touch files"):
            old.run({"farshore_asset_guard1": str(secret)}, ["read"])[0].numpy()

        graph = (folder / "saved_model.pb").read_bytes()
        for before, after, message in [
            (b"words.txt", b"../../abc", "is not within assets/"),
            (b"asset_path_initializer", b"farshore_asset_guard99", "reserved name"),
            (b"words.txt", b"other.txt", "assets/other.txt"),
        ]:
            (folder / "saved_model.pb").write_bytes(graph.replace(before, after))
            with pytest.raises(farshore.Error, match=message):
                gpu.load_model(folder)


def draw(gpu):
    """Two generators share a seed, and a third is given new data each time."""
    seeds = {"seed": 1, "seed2": 2}
    logits = np.full((1, 300_000), np.random.default_rng().random(), np.float32)
    drawn = [
        gpu.op("RandomUniform", [3], dtype="float32", **seeds),
        gpu.op("RandomUniform", [5], dtype="float32", **seeds),
        gpu.op("RandomShuffle", np.arange(20), **seeds),
        gpu.op("Multinomial", logits, np.int32(4), seed=3),
    ]
    return [each.numpy().tolist() for each in drawn]


@pytest.mark.parametrize("how", ["drain", "kill", "checkpoint"])
def test_assets_and_hidden_state_are_kept(cluster, how):
    worker = cluster.add_worker("--confine")
    client = farshore.Client(cluster.address)
    with client.open() as unmoved:
        draws = [draw(unmoved) for _ in range(3)]
    assert draws[0] != draws[1]
    gpu = client.open(recoverable=how == "kill")
    models = {name: gpu.load_model(MODELS / name) for name in ["dice", "vocabulary", "local"]}
    for step, roll in enumerate(EXPECTED["dice"][:3]):
        if step:
            # A recovery then starts from here, and does not replay the whole session.
            gpu.save("hidden", models, replace=True)
        if step and how == "checkpoint":
            gpu.close()
            gpu = client.open(checkpoint="hidden")
            models = {name: gpu.take(name) for name in models}
        elif step:
            leaving, worker = worker, cluster.add_worker()
            leaving.send_signal(signal.SIGTERM if how == "drain" else signal.SIGKILL)
            leaving.wait()
        assert draw(gpu) == draws[step]
        assert_repeats(models["dice"], roll)
        for run in EXPECTED["vocabulary"]:
            assert_repeats(models["vocabulary"], run)
        sums = models["local"].run({"x": 2.0}, ["local_sum", "reset_sum"])
        assert list(map(float, sums)) == [3 + 2 * step, 12 + 2 * step]
    gpu.close()


def test_hidden_state_that_cannot_be_kept_is_an_error(client):
    def shuffle(gpu, seed):
        return gpu.op("RandomShuffle", ["a" * (1 << 20), "b"], seed=seed).numpy()

    def table(gpu):
        types = {"key_dtype": "int64", "value_dtype": "int64"}
        return gpu.op("MutableHashTableV2", shared_name="t", **types)

    with client.open() as gpu:
        models = {name: gpu.load_model(MODELS / name) for name in ["dice", "local"]}
        models["dice"]("both", sides=6)
        models["local"].run({"x": 2.0}, ["reset_sum"])
        shuffle(gpu, seed=1)
        gpu.op_outputs(0, "LookupTableInsertV2", table(gpu), [1], [2])
        gpu.op("RandomUniform", [4], dtype="float32")
        gpu.save("unkept", models, replace=True)
    with client.open(checkpoint="unkept") as gpu:
        dice = gpu.take("dice")
        for _ in range(2):
            with pytest.raises(farshore.TensorFlowError, match="seeded random numbers was lost"):
                dice(sides=6)["y"].numpy()
            with pytest.raises(farshore.TensorFlowError, match="seeded random numbers was lost"):
                shuffle(gpu, seed=1)
        with pytest.raises(farshore.TensorFlowError, match="what this table held was lost"):
            gpu.op("LookupTableSizeV2", table(gpu)).numpy()

        # All else goes on.
        assert int(gpu.op("LookupTableSizeV2", table(gpu))) == 0
        assert len(shuffle(gpu, seed=2)) == 2
        assert len(set(gpu.op("RandomUniform", [4], dtype="float64").numpy())) == 4
        assert int(dice("unseeded", sides=6)["rolls"]) == 1
        assert float(gpu.take("local").run({"x": 2.0}, ["reset_sum"])[0]) == 14


def test_a_crash_of_tensorflow_costs_only_what_it_held(cluster):
    worker = cluster.add_worker()
    with farshore.connect(cluster.address) as gpu:
        model, kept = gpu.load_model(MODELS / "dense"), gpu.tensor(X)
        first = draw(gpu)
        [process] = tensorflows_of(worker)
        # A sanitizer would catch SIGSEGV, and exit in its own way.
        os.kill(process, signal.SIGABRT)
        for _ in range(2):
            with pytest.raises(farshore.TensorFlowError, match=r"process .*Aborted") as told:
                model(x=kept)["logits"].numpy()
            assert "WARNING" not in str(told.value)
        gpu.save("crashed", {"model": model})
        model.free()
        assert_repeats(gpu.load_model(MODELS / "dense"), EXPECTED["dense"][0])
        np.testing.assert_array_equal(kept.numpy(), X)
        second = draw(gpu)
        assert second != first
    with farshore.connect(cluster.address, checkpoint="crashed") as gpu:
        model = gpu.take("model")
        with pytest.raises(farshore.TensorFlowError, match="load it again"):
            model.run({}, ["pair_x"])[0].numpy()
        assert draw(gpu) == second
    eventually(lambda: not tensorflows_of(worker))


def test_tensorflow_is_stopped_past_its_memory(cluster):
    cluster.add_worker("--executor-memory", "1GiB")
    with farshore.connect(cluster.address) as gpu:
        with pytest.raises(farshore.TensorFlowError, match=r"more than 1(\.0)? GiB of memory"):
            gpu.op("Fill", [300 << 20], 1.0, on_tensorflow=True).numpy()
        assert gpu.op("Invert", [1]).numpy().tolist() == [-2]


def test_a_worker_without_tensorflow_says_so(cluster, monkeypatch, tmp_path):
    monkeypatch.setenv("FARSHORE_TENSORFLOW", str(tmp_path / "absent.so"))
    cluster.add_worker()
    with farshore.connect(cluster.address) as gpu:
        assert not gpu.tensorflow().version
        assert "absent.so" in gpu.tensorflow().problem
        with pytest.raises(farshore.TensorFlowError, match=r"no TensorFlow.*FARSHORE_TENSORFLOW"):
            gpu.load_model(MODELS / "dense")
        with pytest.raises(farshore.ArgumentError, match=r"no such operation.*no TensorFlow"):
            gpu.op("Unique", X).numpy()
        assert float((gpu.tensor(X) + 1).sum()) == 9
    assert "absent.so" in subprocess.check_output(["farshore", "doctor"], text=True)


def test_the_reply_says_where_an_operation_ran(gpu):
    assert (gpu.tensorflow().version, gpu.tensorflow().gpu) == ("2.19.1", False)
    x = gpu.tensor(X)
    for name, forced, where in [
        ("Neg", False, ""),
        ("Neg", True, "tensorflow:cpu"),
        ("Lgamma", False, "tensorflow:cpu"),
    ]:
        op = tensor_pb2.TensorOp(
            name=name, inputs=[x._number_in(gpu._queue)], outputs=[99], on_tensorflow=forced
        )
        result = gpu._queue.wait(ops_pb2.Op(tensor_op=op))
        assert result.ran_on == where
        assert [each.shape for each in result.tensors] == [[1, 3]] * bool(where)
        gpu._queue.wait(ops_pb2.Op(tensor_release=tensor_pb2.TensorRelease(tensor=99)))
    with pytest.raises(farshore.NotFoundError, match="there is no model 4"):
        gpu._queue.wait(ops_pb2.Op(model_describe=model_pb2.ModelDescribe(model=4)))


def test_operations_take_every_type_of_attribute(gpu):
    def values(name, *inputs, count=1, **attrs):
        outputs = gpu.op_outputs(count, name, *inputs, on_tensorflow=True, **attrs)
        return [each.numpy().tolist() for each in outputs]

    assert values("Unique", [3, 1, 3], count=2, out_idx=np.int64) == [[3, 1], [0, 1, 0]]
    assert values("Sum", X, np.int32(1), keep_dims=True) == [[[6]]]
    assert (
        values("LeakyRelu", -X, alpha=2) == values("LeakyRelu", -X, alpha=2.0) == [[[-2, -4, -6]]]
    )
    assert values("StringJoin", ["a", ""], "b", "c", separator="-") == [[b"a-b-c", b"-b-c"]]
    assert values("Bucketize", X, boundaries=[1.5, 3]) == [[[0, 1, 2]]]
    assert values("Squeeze", X, squeeze_dims=[0]) == values("Squeeze", X) == [[1, 2, 3]]
    assert values("EnsureShape", X, shape=[-1, 3]) == [X.tolist()]
    assert values("IdentityN", X, "a", count=2, T=[np.float32, object]) == [X.tolist(), b"a"]
    assert values("DecodeCSV", ["1,x"], np.int32([]), [""], count=2) == [[1], [b"x"]]
    assert values("DynamicStitch", *np.int32([[1], [0]]), [5.0], [6.0]) == [[6, 5]]
    assert values("Unique", X[0, :0], count=2) == [[], []]

    shapes = tensor_pb2.Attr(shapes={"values": [{"values": [1]}]})
    parse = {"sparse_keys": [], "num_sparse": 0, "sparse_types": [], "dense_shapes": shapes}
    assert values("ParseSingleExample", b"", [7], dense_keys=["a"], **parse) == [[7]]

    image = np.arange(24, dtype=np.uint8).reshape(2, 4, 3)
    np.testing.assert_array_equal(gpu.op("DecodePng", gpu.op("EncodePng", image)).numpy(), image)


@pytest.mark.parametrize(
    ("name", "inputs", "attrs", "message"),
    [
        ("Lgamma", [X, X], {}, r"Lgamma: it takes the inputs \(x\), and has 2"),
        ("Lgamma", [X], {"axis": 1}, r'no attribute "axis"; it has \(T\)'),
        ("Lgamma", [["a"]], {}, "string"),
        ("Bucketize", [X], {}, "needs the attribute boundaries"),
        ("Bucketize", [X], {"boundaries": [True]}, r"takes the type list\(float\)"),
        ("Unique", [X[0]], {}, "Unique: .*2 outputs"),
        ("Bitcast", [X], {"type": "uint16"}, "cannot have the dtype uint16"),
        ("TensorListFromTensor", [X, [3]], {}, "variant"),
        ("Cholesky", [X], {}, "square"),
        ("Nothing", [], {"on_tensorflow": True}, "TensorFlow 2.19.1 has no such operation"),
        *[
            (name, ["/nowhere"], {}, f"{name}: it is refused")
            for name in [
                *("ReadFile", "WriteFile", "MatchingFiles", "ImmutableConst", "RestoreV2"),
                *("SaveV2", "PrintV2", "TextLineDataset", "CreateSummaryFileWriter", "RpcClient"),
                *("DebugIdentity", "DecodeProtoV2", "InitializeTableFromTextFile", "PyFunc"),
            ]
        ],
    ],
)
def test_a_wrong_operation_is_named(gpu, name, inputs, attrs, message):
    with pytest.raises(farshore.Error, match=message):
        gpu.op(name, *inputs, **attrs).numpy()
    assert gpu.memory().tensors == 0


def test_a_resource_is_a_handle_that_only_tensorflow_takes(gpu):
    variable = new_variable(gpu, X)
    gpu.op_outputs(0, "AssignAddVariableOp", variable, X)
    assert gpu.op("ReadVariableOp", variable, dtype="float32").numpy().tolist() == [[2, 4, 6]]
    assert (variable.dtype, variable.shape) == ("resource", ())
    with pytest.raises(farshore.ArgumentError, match="takes no resource"):
        variable.reshape(1).numpy()
    with pytest.raises(farshore.ArgumentError, match="no values"):
        variable.numpy()


def test_freed_models_and_resources_leave_tensorflows_memory(cluster):
    worker = cluster.add_worker()
    with farshore.connect(cluster.address) as gpu:
        keys = gpu.tensor(np.arange(1 << 20))
        sizes = []
        for _ in range(12):
            table = gpu.op("AnonymousHashTable", key_dtype="int64", value_dtype="int64")
            gpu.op_outputs(0, "LookupTableImportV2", table, keys, keys)
            assert_repeats(gpu.load_model(MODELS / "counter"), EXPECTED["counter"][0])
            [process] = tensorflows_of(worker)
            sizes.append(resident_bytes(process))
        # Each table takes over 16 MiB.
        assert sizes[-1] - sizes[3] < 100 << 20
