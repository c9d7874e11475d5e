import functools
import http.client
import json
import os
import shutil
import ssl
import subprocess
import traceback

import numpy as np
import pytest
from support import AFFINE, DEVICES, EXAMPLES, Cluster, compile_for, eventually, random_bytes
from test_cloud import Caller, alloc, digest

import farshore
from farshore.v1.trace_service_pb2 import GetTraceRequest

WRONG_TOKEN = "fs_" + "ab" * 32


def command(*arguments):
    return subprocess.check_output(["farshore", *arguments], text=True).strip()


class Authority:
    """A folder that `farshore credentials` has filled."""

    def __init__(self, folder):
        command("credentials", folder)
        self.folder = folder
        self.ca = folder / "ca.crt"
        self._access = ["--access", folder / "access.json"]
        self.scheduler_flags = ["--tls", folder / "scheduler", *self._access]
        self.worker_flags = ["--tls", folder / "worker", "--token-file", folder / "worker.token"]

    def new_token(self, tenant):
        return command("token", "create", *self._access, "--role", "user", "--tenant", tenant)

    def limit(self, tenant, *flags):
        command("quota", tenant, *self._access, *flags)

    def revoke(self, tenant):
        listed = json.loads(command("token", "list", *self._access, "--json"))["tokens"]
        [token] = [each for each in listed if each.get("tenant") == tenant]
        command("token", "revoke", token["id"], *self._access)


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("credentials"))


@pytest.fixture(scope="module")
def tokens(authority):
    """By tenant. Those that are named for a test are revoked by it."""
    tenants = ("ada", "bob", "direct", "relayed", "limited")
    return {tenant: authority.new_token(tenant) for tenant in tenants}


@pytest.fixture(scope="module")
def secured(tmp_path_factory, authority, tokens):
    authority.limit("limited", "--sessions", "1", "--stored-bytes", "1MiB")
    with Cluster(tmp_path_factory.mktemp("secured"), *authority.scheduler_flags) as cluster:
        for _ in range(2):
            cluster.add_worker(*authority.worker_flags)
        yield cluster


@pytest.fixture
def client_of(secured, authority, tokens):
    """A refusal that was tried again would end in UnavailableError, or never."""
    return lambda tenant: farshore.Client(secured.address, token=tokens[tenant], ca=authority.ca)


def counting_task():
    task = farshore.Task()
    x = task.array(np.uint32([1, 2]))
    task.launch(task.compile(AFFINE[DEVICES != "cuda"], "k"), 2, 1, (x, 3, 1))
    task.output(x)
    return task


def shown(raised):
    """All that a program that lets the error go prints, and what it hides behind it."""
    return "".join(traceback.format_exception(raised.value)) + repr(raised.value.__context__)


@pytest.mark.parametrize("direct", [True, False], ids=["direct", "relayed"])
def test_a_session_runs_kernels_and_moves_bulk_data(client_of, direct):
    with client_of("ada").open(direct=direct) as gpu:
        eventually(lambda: gpu.direct == direct)
        x = gpu.array(np.uint32([1, 2]))
        compile_for(gpu, AFFINE)(2, 1, (x, 3, 1))
        assert x.get().tolist() == [4, 7]
        data = random_bytes(20_000_001)
        assert np.array_equal(gpu.array(data).get(), data)
        assert gpu.direct == direct


def test_an_array_goes_from_worker_to_worker(client_of):
    client = client_of("ada")
    first, second = sorted({device.worker for device in client.devices()})
    data = random_bytes(5_000_000)
    with client.open(worker=first) as here, client.open(worker=second) as there:
        assert np.array_equal(there.array(here.array(data)).get(), data)


def test_blobs_and_jobs_are_their_tenants_alone(client_of):
    ada, bob = client_of("ada"), client_of("bob")
    data = random_bytes(7_000_000, seed=2).tobytes()
    blob = ada.upload(data)
    assert ada.download(blob) == data
    job = ada.submit([counting_task()])
    assert job.wait().succeeded == 1
    assert job.results()[0].get().tolist() == [4, 7]
    with pytest.raises(farshore.NotFoundError):
        bob.download(blob)
    with pytest.raises(farshore.NotFoundError):
        bob.job(job.id).wait()


def test_a_checkpoint_is_its_tenants_alone(client_of):
    ada, bob = client_of("ada"), client_of("bob")
    with ada.open() as gpu:
        gpu.save("warm", {"x": gpu.array([7])})
    with ada.open(checkpoint="warm") as gpu:
        assert gpu.take("x").get().tolist() == [7]
    assert (len(ada.checkpoints()), len(bob.checkpoints())) == (1, 0)
    with pytest.raises(farshore.NotFoundError):
        bob.open(checkpoint="warm")


def test_a_trace_has_its_sessions_batches_and_is_its_tenants_alone(client_of):
    def batches():
        return [event for event in json.loads(gpu.trace())["traceEvents"] if event["ph"] == "X"]

    with client_of("ada").open() as gpu:
        x = gpu.zeros(1)
        for _ in range(3):
            x.get()
        eventually(lambda: len(batches()) >= 3)
        assert all(batch["ts"] >= 0 and batch["dur"] >= 0 for batch in batches())
        with pytest.raises(farshore.NotFoundError):
            client_of("bob")._scheduler.call("GetTrace", GetTraceRequest(session_id=gpu.id))


def test_unchanged_programs_read_the_environment(secured, authority, tokens, tmp_path):
    (tmp_path / "token").write_text(f"\ufeff {tokens['ada']}\r\n", encoding="utf-8")
    variables = {"FARSHORE_CA": str(authority.ca), "FARSHORE_TOKEN_FILE": str(tmp_path / "token")}
    output = secured.output_of(EXAMPLES / "scale.py", FARSHORE_TOKEN="", **variables)
    assert output == "[0. 3. 6. 9.]\n"
    (tmp_path / "double.py").write_text(
        "from tinygrad import Tensor\nx = Tensor([1, 2]) * 2\nprint(x.device, x.tolist())"
    )
    output = secured.output_of("-m", "farshore.tinygrad", tmp_path / "double.py", **variables)
    assert output == "FARSHORE [2, 4]\n"


def test_an_argument_comes_before_a_variable_and_that_before_a_file(
    secured, authority, tokens, monkeypatch, tmp_path
):
    monkeypatch.setenv("FARSHORE_TOKEN_FILE", str(tmp_path / "absent"))
    monkeypatch.setenv("FARSHORE_CA", str(tmp_path / "absent"))
    monkeypatch.setenv("FARSHORE_TOKEN", tokens["ada"])
    assert farshore.Client(secured.address, ca=authority.ca).devices()
    monkeypatch.setenv("FARSHORE_TOKEN", WRONG_TOKEN)
    with farshore.connect(secured.address, token=tokens["ada"], ca=authority.ca) as gpu:
        assert gpu.zeros(1).get().tolist() == [0]


def test_a_host_name_and_a_file_of_several_authorities(secured, authority, tokens, tmp_path):
    bundle = f"\ufeff{Authority(tmp_path).ca.read_text()}# Zo\u00eb's\n{authority.ca.read_text()}"
    (tmp_path / "both.crt").write_text(bundle, encoding="utf-8", newline="\r\n")
    address = secured.address.replace("127.0.0.1", "localhost")
    with farshore.connect(address, token=tokens["ada"], ca=tmp_path / "both.crt") as gpu:
        eventually(lambda: gpu.direct)


@pytest.mark.parametrize("name", ["SSL_CERT_FILE", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH"])
def test_without_a_ca_the_systems_are_trusted(secured, authority, tokens, monkeypatch, name):
    monkeypatch.delenv("GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", raising=False)
    with pytest.raises(farshore.CertificateError, match="FARSHORE_CA"):
        farshore.Client(secured.address, token=tokens["ada"])
    variables = {"FARSHORE_TOKEN": tokens["ada"], name: str(authority.ca)}
    assert secured.output_of(EXAMPLES / "scale.py", **variables) == "[0. 3. 6. 9.]\n"


def test_a_certificate_of_another_authority_or_host_is_refused(authority, tokens, tmp_path):
    # A worker's certificate is from the right authority, and does not name 127.0.0.1.
    shutil.copytree(authority.folder, tmp_path / "swapped")
    shutil.copytree(authority.folder / "worker", tmp_path / "swapped/scheduler", dirs_exist_ok=True)
    Authority(tmp_path / "other")
    for folder in (tmp_path / "other", tmp_path / "swapped"):
        flags = ["--tls", folder / "scheduler", "--access", folder / "access.json"]
        with Cluster(folder, *flags) as cluster, pytest.raises(farshore.CertificateError):
            farshore.Client(cluster.address, token=tokens["ada"], ca=authority.ca)


@pytest.mark.parametrize("token", [None, WRONG_TOKEN], ids=["none", "wrong"])
def test_a_call_needs_a_token_that_the_cluster_knows(secured, authority, token):
    with pytest.raises(farshore.UnauthenticatedError, match="token") as raised:
        farshore.connect(secured.address, token=token, ca=authority.ca)
    assert WRONG_TOKEN not in shown(raised)


def test_a_workers_token_opens_no_session(secured, authority):
    token = (authority.folder / "worker.token").read_text()
    with pytest.raises(farshore.PermissionDeniedError):
        farshore.connect(secured.address, token=token, ca=authority.ca)


@pytest.mark.parametrize("tenant", ["direct", "relayed"])
def test_revoking_a_token_stops_its_session(authority, client_of, tenant):
    client = client_of(tenant)
    with client.open(direct=tenant == "direct") as gpu:
        x = gpu.zeros(5_000_000, np.uint8)
        eventually(lambda: gpu.direct == (tenant == "direct"))
        authority.revoke(tenant)
        with pytest.raises(farshore.UnauthenticatedError):
            eventually(lambda: x[:4].get().any())
        for call in (x.get, client.devices):
            with pytest.raises(farshore.UnauthenticatedError):
                call()


def test_revoking_a_token_ends_a_wait_for_a_job(tmp_path):
    authority = Authority(tmp_path / "credentials")
    token = authority.new_token("ada")
    # Once, when the wait has begun.
    revoke = functools.cache(lambda: authority.revoke("ada"))
    with Cluster(tmp_path, *authority.scheduler_flags) as cluster:
        cluster.add_worker(*authority.worker_flags)
        client = farshore.Client(cluster.address, token=token, ca=authority.ca)
        # So that the job gets no device.
        with client.open(exclusive=True):
            job = client.submit([counting_task()], deadline=120)
            with pytest.raises(farshore.UnauthenticatedError):
                job.wait(lambda _done, _total: revoke())


def test_a_session_outlasts_new_certificates_a_drain_and_a_restart(tmp_path):
    authority = Authority(tmp_path / "credentials")
    token = authority.new_token("ada")
    data = random_bytes(5_000_000)
    with Cluster(tmp_path, *authority.scheduler_flags) as cluster:
        worker = cluster.add_worker(*authority.worker_flags)
        with farshore.connect(cluster.address, token=token, ca=authority.ca) as gpu:
            x = gpu.array(data)
            gpu.synchronize()
            first = gpu.state().worker
            command("credentials", authority.folder)
            cluster.add_worker(*authority.worker_flags)
            worker.terminate()
            worker.wait()
            assert np.array_equal(x.get(), data)
            eventually(lambda: gpu.direct)
            assert gpu.state().worker != first
            cluster.scheduler.kill()
            cluster.scheduler.wait()
            cluster.start_scheduler(*authority.scheduler_flags)
            gpu.save("restarted", {"x": x})
            assert np.array_equal(x.get(), data)


def test_a_quota_is_named_and_binds_its_tenant_alone(client_of):
    limited = client_of("limited")
    data = random_bytes(2_000_000, seed=3)
    with pytest.raises(farshore.ResourceExhaustedError, match=r"quota of .* stored bytes"):
        limited.upload(data)
    with limited.open():
        with pytest.raises(farshore.ResourceExhaustedError, match="quota of 1 session"):
            limited.open()
        with client_of("ada").open() as gpu:
            assert np.array_equal(gpu.array(data).get(), data)


def test_tls_on_one_side_only_is_explained(secured, cluster):
    with pytest.raises(farshore.UnavailableError, match="if it has TLS, set FARSHORE_TOKEN"):
        farshore.Client(secured.address)
    with pytest.raises(farshore.UnavailableError, match="has no TLS"):
        farshore.Client(cluster.address, token=WRONG_TOKEN)


BAD_SETTINGS = {
    "two lines": ("FARSHORE_TOKEN", f"{WRONG_TOKEN}\nx: y", "printable ASCII"),
    "curly quotes": ("FARSHORE_TOKEN", f"\u201c{WRONG_TOKEN}\u201d", "printable ASCII"),
    "blank": ("FARSHORE_TOKEN", " ", "printable ASCII"),
    "absent token file": ("FARSHORE_TOKEN_FILE", "absent", "cannot read absent.*No such file"),
    "empty token file": ("FARSHORE_TOKEN_FILE", "empty", "empty does not hold a token"),
    "token in UTF-16": ("FARSHORE_TOKEN_FILE", "wide", "wide does not hold a token"),
    "token for a file": ("FARSHORE_TOKEN_FILE", WRONG_TOKEN, "where a file's name belongs"),
    "folder for a CA": ("FARSHORE_CA", ".", "FARSHORE_CA names: Is a directory"),
    "empty CA": ("FARSHORE_CA", "empty", "no certificate"),
    "token for a CA": ("FARSHORE_CA", "wide", "no certificate"),
}


@pytest.mark.parametrize(("name", "value", "why"), BAD_SETTINGS.values(), ids=BAD_SETTINGS)
def test_a_bad_setting_is_named_and_not_shown(secured, monkeypatch, tmp_path, name, value, why):
    (tmp_path / "empty").touch()
    (tmp_path / "wide").write_text(WRONG_TOKEN, encoding="utf-16")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv(name, value)
    with pytest.raises(farshore.ArgumentError, match=why) as raised:
        farshore.Client(secured.address)
    assert WRONG_TOKEN not in shown(raised)


def test_no_object_shows_the_token(client_of, tokens):
    client = client_of("ada")
    with client.open() as gpu:
        for thing in (client, gpu, gpu._route, gpu._route.scheduler, gpu.zeros(1), client.job("j")):
            assert tokens["ada"] not in repr(thing) + repr(vars(thing))


class SecureCaller(Caller):
    """What a proxy makes of a CLOUD client."""

    def __init__(self, cluster, authority, token):
        super().__init__(cluster)
        context = ssl.create_default_context(cafile=authority.ca)
        self.connection = http.client.HTTPSConnection(cluster.cloud_address, context=context)
        self._login = {"Authorization": f"Bearer {token}"} if token else {}

    def request(self, method, path, body=None, **headers):
        return super().request(method, path, body, **headers, **self._login)


def store(caller, data):
    return caller.run(
        f"[{alloc(1, len(data))}, CopyIn(buffer_num=1, datahash='{digest(data)}')]", data
    )


@pytest.mark.parametrize("token", [None, WRONG_TOKEN], ids=["none", "wrong"])
def test_the_cloud_port_needs_a_token(secured, authority, token):
    with SecureCaller(secured, authority, token) as caller:
        assert caller.request("GET", "/renderer")[0] == 401
    with SecureCaller(secured, authority, token) as caller:
        assert store(caller, b"mine")[0] == 401


def test_the_cloud_port_outlasts_an_unusable_certificate(tmp_path):
    authority = Authority(tmp_path / "credentials")
    with Cluster(tmp_path, *authority.scheduler_flags) as cluster:
        (tmp_path / "credentials/scheduler/tls.crt").write_text("junk")
        with SecureCaller(cluster, authority, None) as caller:
            assert caller.request("GET", "/renderer")[0] == 401


def test_the_cloud_port_needs_tls(secured, tokens):
    with Caller(secured) as caller, pytest.raises((ConnectionError, http.client.BadStatusLine)):
        caller.request("GET", "/renderer", Authorization=f"Bearer {tokens['ada']}")


def test_two_tenants_cloud_sessions_of_one_name_stay_apart(secured, authority, tokens):
    with (
        SecureCaller(secured, authority, tokens["ada"]) as ada,
        SecureCaller(secured, authority, tokens["bob"]) as bob,
    ):
        bob.session = ada.session
        assert store(ada, b"ada's") == (200, b"")
        status, why = bob.run("[CopyOut(buffer_num=1)]")
        assert (status, b"no buffer 1" in why) == (400, True)
        assert store(bob, b"bob's") == (200, b"")
        assert ada.run("[CopyOut(buffer_num=1)]") == (200, b"ada's")
        assert bob.run("[CopyOut(buffer_num=1)]") == (200, b"bob's")


def test_an_old_cloud_client_acts_as_the_token_in_a_file(tmp_path):
    authority = Authority(tmp_path / "credentials")
    for tenant in ("ada", "bob"):
        (tmp_path / tenant).write_text(authority.new_token(tenant) + "\n")
    flags = [*authority.scheduler_flags, "--cloud-token-file", tmp_path / "ada"]
    with Cluster(tmp_path, *flags) as cluster, Caller(cluster) as caller:

        def sessions_of(tenant):
            login = ["--ca", authority.ca, "--token-file", tmp_path / tenant]
            status = command("status", "--json", "--address", cluster.address, *login)
            return json.loads(status).get("sessions", [])

        cluster.add_worker(*authority.worker_flags)
        assert store(caller, b"mine") == (200, b"")
        assert (len(sessions_of("ada")), len(sessions_of("bob"))) == (1, 0)
        output = cluster.output_of(
            "-c",
            "from tinygrad import Tensor; x = Tensor([1, 2]) * 2; print(x.device, x.tolist())",
            program=os.environ["FARSHORE_CLOUD_PYTHON"],
            CLOUD="1",
            HOST=cluster.cloud_address,
            PYTHONPATH="",
        )
        assert output == "CLOUD [2, 4]\n"
        authority.revoke("ada")
        eventually(lambda: caller.run("[CopyOut(buffer_num=1)]")[0] == 401)
