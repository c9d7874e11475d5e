import json
import subprocess

import jsonschema
import numpy as np
import pytest
import yaml
from support import AFFINE, DEVICES, EXAMPLES, random_bytes

import farshore
from farshore.v1 import job_service_pb2

SOURCE = AFFINE[0 if DEVICES == "cuda" else 1]
SCHEMA = json.loads((EXAMPLES.parents[1] / "docs/job.schema.json").read_text())


def affine(values, times, plus, name=""):
    task = farshore.Task(name)
    x = task.array(values)
    task.launch(task.compile(SOURCE, "k"), x.shape[0], 1, (x, times, plus))
    return task, x


def test_tasks_take_arrays_and_each_others_outputs(client, tmp_path):
    big = random_bytes(5_000_000).view(np.uint32).reshape(2, -1)
    first, x = affine(big, 1, 0)
    second, y = affine(first.output(x), 3, 1)
    second.output(y, "deep/y.npy")
    small = [affine(np.uint32([n, 1]), 2, 5, f"n={n}") for n in range(300)]
    for task, array in small:
        task.output(array)
    job = client.submit([first, second, *(task for task, _ in small)], name="mine")
    seen = []
    assert job.wait(lambda *counts: seen.append(counts)).succeeded == 302
    assert seen[-1] == (302, 302)

    results = client.job(job.id).results()
    expected = big.copy()
    expected[0, :2] = expected[0, :2] * 3 + 1
    assert np.array_equal(results[1].get("deep/y.npy"), expected)
    assert [(r.name, r.get().tolist()) for r in results[2:]] == [
        (f"n={n}", [2 * n + 5, 7]) for n in range(300)
    ]
    assert (client.jobs()[0].job_id, client.jobs()[0].name) == (job.id, "mine")
    fetch = ["farshore", "jobs", "fetch", job.id, "--out", tmp_path, "--address", client.address]
    subprocess.run(fetch, check=True)
    assert np.array_equal(np.load(tmp_path / "deep/y.npy"), expected)
    assert job.release().released


def test_candidates_get_their_verdicts(client):
    tasks = []
    for source, plus in ((SOURCE, 1), (SOURCE, 2), (SOURCE.replace("id.x", "oops", 1) + "}", 1)):
        task = farshore.Task()
        x, kernel = task.zeros(2, np.uint32), task.compile(source, "k")
        task.launch(kernel, 2, 1, (x, 1, plus))
        task.compare(x, [1, 1])
        task.time(kernel, 2, 1, (x, 1, plus), repeats=5)
        tasks.append(task)
    job = client.submit(tasks)
    assert job.wait().state == job_service_pb2.JOB_STATE_FAILED
    good, wrong, broken = job.results()
    assert 0 < good.timings[0].least <= good.timings[0].median
    assert (wrong.verdict, wrong.comparisons[0].wrong, len(wrong.timings)) == ("wrong", 2, 0)
    assert broken.verdict == "compile_failed"
    with pytest.raises(farshore.Error, match="element 0 is 2, not 1"):
        wrong.get()


def test_mistakes_are_refused_before_anything_runs(client):
    first, x = affine(np.uint32([1]), 1, 1)
    second, _ = affine(first.output(x), 1, 1)
    with pytest.raises(farshore.ArgumentError, match="not before it"):
        client.submit([second, first])
    with pytest.raises(farshore.ArgumentError, match="another task"):
        second.output(x)
    for dtype, reference in ((np.int32, 0.9), (np.uint8, 256), (np.float16, 1e6)):
        with pytest.raises(farshore.ArgumentError, match="do not fit"):
            second.compare(second.zeros(1, dtype), [reference])
    with pytest.raises(farshore.ArgumentError, match="from 1 to"):
        client.submit([])
    with pytest.raises(farshore.NotFoundError, match="abacus"):
        client.submit([farshore.Task(device="abacus")])
    with pytest.raises(farshore.NotFoundError, match="no job"):
        client.job("absent").wait()


def test_the_stencil_runs_on_a_gang(shared_cluster):
    output = shared_cluster.output_of(EXAMPLES / "stencil.py")
    assert output == "100 steps on 2 devices match NumPy's\n"


@pytest.mark.parametrize("path", sorted(EXAMPLES.parent.glob("*/job.yaml")), ids=str)
def test_the_schema_takes_the_examples_and_refuses_a_wrong_key(path):
    jsonschema.validate(yaml.safe_load(path.read_text()), SCHEMA)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(yaml.safe_load(path.read_text().replace("outputs:", "outs:")), SCHEMA)


@pytest.mark.parametrize(
    ("text", "definition"),
    [
        ("{?: 1}", None),
        ("{stages: {a: {?: 1}}}", "stage"),
        ("{programs: {a: {?: 1}}}", "program"),
        ("{buffers: {a: {?: 1}}}", "buffer"),
        ("{device: {?: 1}}", "device"),
        ("{steps: [{time: a, ?: 1}]}", "time"),
        ("{steps: [{compare: a, ?: 1}]}", "compare"),
    ],
)
def test_the_schema_has_the_keys_that_the_reader_has(tmp_path, text, definition):
    (tmp_path / "job.yaml").write_text(text.replace("?", "oops"))
    run = subprocess.run(["farshore", "run", tmp_path / "job.yaml"], capture_output=True, text=True)
    keys = run.stderr.splitlines()[0].partition("the keys are ")[2].split(", ")
    assert set(keys) == set((SCHEMA["$defs"][definition] if definition else SCHEMA)["properties"])
