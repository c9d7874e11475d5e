"""Today's programs open, whole, what each release in releases/ stored.

The values here are those of make_release.py and job/.
"""

import base64
import contextlib
import json
import shutil
import sqlite3
import time

import numpy as np
import pytest
from server import HERE, TENANT, make_keys, output_of, serve
from serving import PATIENCE

import farshore
from farshore.v1 import job_service_pb2, task_pb2

RELEASES = sorted((HERE / "releases").iterdir())
X = np.arange(6, dtype=np.int32).reshape(2, 3)
OUTPUTS = {
    "small-2.npy": X * 2 + 7,
    "small-3.npy": X * 3 + 7,
    "large.npy": np.tile([X * 2 + 7, X * 3 + 7], (100, 1, 1)).astype(">i4"),
}


@contextlib.contextmanager
def catalog_of(folder):
    with contextlib.closing(sqlite3.connect(folder / "data/catalog.sqlite")) as catalog, catalog:
        yield catalog


def cache_keys(catalog):
    """By the task's name."""
    rows = catalog.execute("SELECT key, record FROM cached_results")
    return {task_pb2.TaskResult.FromString(record).name: key for key, record in rows}


def bring_up_to_date(catalog, todays_keys, queued_job):
    """Undoes what rightly makes a server drop a row. No stored message loses a byte."""
    # Ended jobs go after 30 days. In protobuf, a field that is appended overrides.
    ended = job_service_pb2.Job(end_time={"seconds": int(time.time())}).SerializeToString()
    as_info = bytes([2 << 3 | 2, len(ended)]) + ended  # StoredJob.info
    rows = catalog.execute("SELECT id, record FROM jobs WHERE id != ?", [queued_job.encode()])
    for job, record in rows.fetchall():
        catalog.execute("UPDATE jobs SET record = ? WHERE id = ?", (record + as_info, job))
    # So do cached results, whose keys also cover the release, the CPU and the driver.
    for task, key in cache_keys(catalog).items():
        catalog.execute(
            "UPDATE cached_results SET key = ?, stored = ? WHERE key = ?",
            (todays_keys[task], b"%012d" % time.time(), key),
        )


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    return make_keys(tmp_path_factory.mktemp("tls") / "keys")


@pytest.fixture(scope="module")
def todays_keys(tmp_path_factory, keys):
    """What the job file's tasks are cached under, here and now."""
    folder = tmp_path_factory.mktemp("today")
    shutil.copy(RELEASES[-1] / "access.json", folder)
    with serve(folder, keys) as server:
        assert server.client().job(server.submit_job_file()).wait().succeeded == 3
    with catalog_of(folder) as catalog:
        return cache_keys(catalog)


@pytest.fixture(scope="module", params=RELEASES, ids=lambda release: release.name)
def release(request):
    return request.param


@pytest.fixture(scope="module")
def names(release):
    return json.loads((release / "names.json").read_text())


@pytest.fixture(scope="module")
def folder(release, names, tmp_path_factory, todays_keys):
    copy = shutil.copytree(release, tmp_path_factory.mktemp("kept") / "release")
    with catalog_of(copy) as catalog:
        bring_up_to_date(catalog, todays_keys, names["queued_job"])
    return copy


@pytest.fixture(scope="module")
def server(folder, keys):
    with serve(folder, keys) as running:
        yield running


@pytest.fixture
def client(server):
    return server.client()


def assert_same(got, want):
    np.testing.assert_array_equal(got, want, strict=True)


def assert_outputs(out):
    assert {file.name for file in out.iterdir()} == OUTPUTS.keys()
    for name, want in OUTPUTS.items():
        assert_same(np.load(out / name), want)
    assert (out / "large.npy").read_bytes().startswith(b"\x93NUMPY\x02")


def made_then(result):
    return result.device.startswith("origin-")


def test_every_blob(client, release):
    blobs = list(release.glob(f"data/blobs/{TENANT}/*/*"))
    assert blobs
    for blob in blobs:
        assert client.download(farshore.Blob(blob.name)) == blob.read_bytes()


def test_a_manifest(client, names):
    manifest = farshore.Blob(names["manifest"])
    assert client.download(manifest) == b"farshore"
    with client.open(wait=PATIENCE) as gpu:
        x = gpu.zeros(8, np.uint8)
        x.load(manifest)
        assert x.get().tobytes() == b"farshore"


def test_a_checkpoint(client):
    assert [(each.name, each.architecture) for each in client.checkpoints()] == [("kept", "cpu")]
    with client.open(checkpoint="kept", wait=PATIENCE) as gpu:
        x, row, tensor = gpu.take("x"), gpu.take("row"), gpu.take("tensor")
        assert_same(x.get(), X)
        gpu.take("scale")(6, 1, (x, 3))
        graph = gpu.take("graph")
        graph.run()
        graph.run({"times": 5})
        assert_same(x.get(), X * 3 * 2 * 5)
        assert_same(row.get(), X[1] * 3 * 2 * 5)
        assert_same(tensor.numpy(), np.float32([[0.5, 1.5], [2.5, 3.5]]))
        assert_same((tensor + tensor).numpy(), np.float32([[1, 3], [5, 7]]))
        assert gpu.take("words").numpy().tolist() == [b"far", b"shore"]


def test_a_checkpoints_names_are_in_the_contracts_fields(server):
    opened = server.call("OpenSession", checkpoint="kept", wait=f"{PATIENCE}s")
    server.call("CloseSession", sessionId=opened["sessionId"])
    objects = opened["checkpoint"]["objects"]
    fields = ("offset", "size", "dtype", "shape")
    assert [objects["x"][key] for key in fields] == ["0", "24", "DTYPE_INT32", ["2", "3"]]
    assert [objects["row"][key] for key in fields] == ["12", "12", "DTYPE_INT32", ["3"]]
    assert objects["graph"]["parameters"] == ["times"]


def test_a_session_that_was_open_goes_on(server, names):
    def submit(sequence, *ops):
        reply = server.call("Submit", sessionId=names["session"], sequence=sequence, ops=ops)
        assert "error" not in reply
        return [base64.b64decode(result["data"]) for result in reply["results"]]

    read = {"copyOut": {"buffer": 1, "offset": 1}}
    assert submit(1, read) == [b"open"], "a resend gets the first reply"
    assert submit(2, read) == [b"pen"]


@pytest.mark.parametrize(("name", "cached"), [("ended_job", 0), ("cached_job", 3)])
def test_an_ended_job(server, client, names, tmp_path, name, cached):
    job = client.job(names[name])
    state = job.state()
    assert state.state == job_service_pb2.JOB_STATE_SUCCEEDED
    assert (state.name, state.priority, state.succeeded, state.cached) == ("kept", 2, 3, cached)
    assert state.job_id in [each.job_id for each in client.jobs()]
    assert all(map(made_then, job.results()))
    assert_same(job.results()[0].get(), OUTPUTS["small-2.npy"])
    server.command("jobs", "fetch", job.id, "--out", tmp_path)
    assert_outputs(tmp_path)


def test_a_failed_job(client, names):
    job = client.job(names["failed_job"])
    assert job.state().state == job_service_pb2.JOB_STATE_FAILED
    [result] = job.results()
    assert result.verdict == "wrong"
    assert list(result.comparisons) == [task_pb2.Comparison(wrong=1, worst_error=3)]


def test_a_job_that_was_queued_runs(server, client, names, tmp_path):
    job = client.job(names["queued_job"])
    assert job.wait().state == job_service_pb2.JOB_STATE_SUCCEEDED
    assert not any(map(made_then, job.results()))
    server.command("jobs", "fetch", job.id, "--out", tmp_path)
    assert_outputs(tmp_path)


def test_cached_results(server, client, tmp_path):
    job = client.job(server.submit_job_file())
    assert job.wait().cached == 3
    assert all(map(made_then, job.results()))
    server.command("jobs", "fetch", job.id, "--out", tmp_path)
    assert_outputs(tmp_path)


def test_the_job_file(server, tmp_path):
    server.command("run", "job.yaml", "--no-cache", "--out", tmp_path)
    assert_outputs(tmp_path)


def test_the_access_file(server, client, folder):
    with pytest.raises(farshore.UnauthenticatedError):
        server.client("another-token")
    with pytest.raises(farshore.ResourceExhaustedError, match="10 queued tasks"):
        client.submit([farshore.Task() for _ in range(11)])

    listed = output_of("farshore", "token", "list", "--access", folder / "access.json", "--json")
    access = json.loads(listed)
    assert [(token["role"], token["tenant"]) for token in access["tokens"]] == [
        ("ROLE_WORKER", ""),
        ("ROLE_ADMIN", "default"),
        ("ROLE_USER", TENANT),
    ]
    limits = [access["quotas"]["other"][key] for key in ("sessions", "deviceMemory", "storedBytes")]
    assert list(map(int, limits)) == [8, 16 << 30, 1 << 30]
