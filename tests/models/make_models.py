"""Writes the SavedModels beside this file, and TensorFlow's own results in expected.json.

It needs `pip install tensorflow-cpu==2.19.1`, which the tests do without.
"""

import contextlib
import json
import pathlib
import shutil
import tempfile

import numpy as np
import tensorflow as tf

HERE = pathlib.Path(__file__).resolve().parent


def signature(**specs):
    named = [tf.TensorSpec(shape, dtype, name) for name, (dtype, shape) in specs.items()]
    return tf.function(input_signature=named)


class Dense(tf.Module):
    """Variables, and several signatures, inputs and outputs."""

    def __init__(self):
        random = np.random.default_rng(1)
        self.weights = tf.Variable(random.normal(size=(3, 2)).astype(np.float32))
        self.bias = tf.Variable([0.5, -0.5])

    @signature(x=("float32", [None, 3]))
    def serving_default(self, x):
        logits = x @ self.weights + self.bias
        return {"logits": logits, "probabilities": tf.nn.softmax(logits)}

    @signature(x=("float32", None), y=("float32", None))
    def pair(self, x, y):
        return {"difference": x - y, "doubled": 2 * x, "same": y}


class Dtypes(tf.Module):
    def __init__(self):
        self.small = tf.Variable(6, dtype=tf.uint8)
        self.large = tf.Variable(3 << 40, dtype=tf.int64)

    @signature(x=("uint8", [None]))
    def uint8(self, x):
        return {"y": x * self.small}

    @signature(x=("int64", [None]))
    def int64(self, x):
        return {"y": x * self.large + 1}

    @signature(x=("string", [None]))
    def string(self, x):
        return {"length": tf.strings.length(x), "y": tf.strings.upper(x) + "!"}


class Counter(tf.Module):
    """Its runs change a variable and a table."""

    def __init__(self):
        self.total = tf.Variable(100, dtype=tf.int32)
        self.seen = tf.lookup.experimental.MutableHashTable(tf.int32, tf.int32, 0)

    @signature(x=("int32", []))
    def serving_default(self, x):
        times = self.seen.lookup(x) + 1
        self.seen.insert(x, times)
        return {"times": times, "total": self.total.assign_add(x)}


class Reader(tf.Module):
    @signature(path=("string", []))
    def serving_default(self, path):
        return {"text": tf.cond(path == "", lambda: path, lambda: tf.io.read_file(path))}


class Restorer(tf.Module):
    """It has a saver's operation, but with a path of the caller's."""

    @signature(path=("string", []))
    def serving_default(self, path):
        [value] = tf.raw_ops.RestoreV2(
            prefix=path, tensor_names=["x"], shape_and_slices=[""], dtypes=[tf.float32]
        )
        return {"value": value}


class Scalar(tf.Module):
    """Its signature says that it takes a scalar, and TensorFlow takes more."""

    def __init__(self):
        self.factor = tf.Variable(5.0)

    @signature(x=("float32", []))
    def serving_default(self, x):
        return {"y": x * self.factor}


def scratch_file(name, text):
    """A graph keeps this path, so it is a relative one."""
    pathlib.Path(name).write_text(text)
    return name


class Vocabulary(tf.Module):
    """It reads one asset as it loads, and another as it runs."""

    def __init__(self):
        words = scratch_file("words.txt", "oak\nelm\n")
        index = tf.lookup.TextFileIndex
        lines = tf.lookup.TextFileInitializer(
            words, tf.string, index.WHOLE_LINE, tf.int64, index.LINE_NUMBER
        )
        self.table = tf.lookup.StaticHashTable(lines, -1)
        self.motto = tf.saved_model.Asset(scratch_file("motto.txt", "far shore"))

    @signature(x=("string", [None]))
    def serving_default(self, x):
        return {"y": self.table.lookup(x)}

    @signature(cut=("int32", []), end=("string", []))
    def read(self, cut, end):
        """Its caller can replace the end of the asset's path, or all of it."""
        own = self.motto.asset_path
        start = tf.strings.substr(own, 0, tf.maximum(tf.strings.length(own) - cut, 0))
        return {"text": tf.io.read_file(start + end)}


class Dice(tf.Module):
    """How far its seeded generator advances depends on a variable."""

    def __init__(self):
        self.rolls = tf.Variable(0)

    @signature(sides=("int32", []))
    def serving_default(self, sides):
        count = self.rolls.assign_add(1)
        return {"y": tf.random.uniform([count], 0, sides, tf.int32, seed=7)}

    @signature(sides=("int32", []))
    def unseeded(self, sides):
        return {"y": tf.random.uniform([4], 0, sides, tf.int32), "rolls": self.rolls + 0}

    @signature(sides=("int32", []))
    def both(self, sides):
        return {"y": self.serving_default(sides)["y"][0] + self.unseeded(sides)["y"]}


# By model, its runs in order: a signature and its inputs.
RUNS = {
    Dense: [
        ("serving_default", {"x": [[1, 2, 3], [-0.5, 0, 0.25]]}),
        ("pair", {"x": [[1, 2], [3, 4]], "y": [10, 0.5]}),
    ],
    Dtypes: [
        ("uint8", {"x": [0, 7, 200]}),
        ("int64", {"x": [1, -2, 1000]}),
        ("string", {"x": ["far", "", "shore, naïve"]}),
    ],
    Counter: [("serving_default", {"x": x}) for x in (5, 7, 5, 5)],
    Reader: [],
    Restorer: [],
    Scalar: [("serving_default", {"x": [1, 2]})],
    Vocabulary: [
        ("serving_default", {"x": ["elm", "ash"]}),
        ("read", {"cut": 0, "end": ""}),
    ],
    Dice: [("serving_default", {"sides": 1000})] * 5,
}


def describe(tensor):
    values = np.ravel(tensor.numpy()).tolist()
    if tensor.dtype == tf.string:
        values = [each.decode() for each in values]
    return {"dtype": tensor.dtype.name, "shape": list(tensor.shape), "values": values}


def record(folder, runs):
    loaded = tf.saved_model.load(str(folder))
    for name, given in runs:
        function = loaded.signatures[name]
        specs = function.structured_input_signature[1]
        inputs = {key: tf.constant(value, specs[key].dtype) for key, value in given.items()}
        yield {
            "signature": name,
            "inputs": {key: describe(value) for key, value in inputs.items()},
            "outputs": {key: describe(value) for key, value in sorted(function(**inputs).items())},
        }


def save_module(kind, folder):
    module = kind()
    names = [name for name, value in vars(kind).items() if callable(value) and name[0] != "_"]
    tf.saved_model.save(module, str(folder), {name: getattr(module, name) for name in names})


def save_graph(folder):
    """TensorFlow 1's form, whose saver lies in the graph itself, under two tags."""
    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, [], name="x")
        total = v1.get_variable("total", initializer=3.0, use_resource=False)
        tf.identity(v1.assign_add(total, x), name="y")
        session.run(v1.global_variables_initializer())
        builder = v1.saved_model.Builder(str(folder))
        builder.add_meta_graph_and_variables(session, ["train", "old"])
        builder.save()


def save_local(folder):
    """TensorFlow 1's assets, a variable that is not saved, and one that loading resets."""
    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, [], name="x")
        local = v1.get_variable("local", initializer=1.0, collections=["local_variables"])
        reset = v1.get_variable("reset", initializer=10.0)
        tf.identity(local.assign_add(x), name="local_sum")
        tf.identity(reset.assign_add(x), name="reset_sum")
        path = tf.constant(scratch_file("motto.txt", "far shore"), name="path")
        motto = v1.get_variable("motto", initializer=tf.io.read_file(path, "read"), collections=[])
        tf.identity(motto, name="text")
        session.run(v1.global_variables_initializer())
        prepare = tf.group([each.initializer for each in (local, reset, motto)])
        builder = v1.saved_model.Builder(str(folder))
        builder.add_meta_graph_and_variables(
            session, ["serve"], assets_collection=[path], main_op=prepare
        )
        builder.save()


def main():
    for folder in filter(pathlib.Path.is_dir, HERE.iterdir()):
        shutil.rmtree(folder)
    expected = {}
    for kind, runs in RUNS.items():
        folder = HERE / kind.__name__.lower()
        save_module(kind, folder)
        (folder / "fingerprint.pb").unlink()
        if runs:
            expected[folder.name] = list(record(folder, runs))
    save_graph(HERE / "graph")
    save_local(HERE / "local")
    lines = ",\n".join(
        f' "{name}": [\n' + ",\n".join(f"  {json.dumps(run)}" for run in runs) + "\n ]"
        for name, runs in expected.items()
    )
    (HERE / "expected.json").write_text(f"{{\n{lines}\n}}\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        main()
