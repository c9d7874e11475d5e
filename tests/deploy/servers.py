"""Real servers of other projects. Each has a loopback address of its own, so no ports collide."""

import contextlib
import json
import os
import secrets
import subprocess
import time

import yaml

# Only so that a test that hangs fails.
PATIENCE = 180


def new_address():
    return ".".join(["127", *(str(1 + secrets.randbelow(254)) for _ in range(3))])


def eventually(happened, what="it to happen"):
    """Returns the first true value that `happened` gives."""
    deadline = time.monotonic() + PATIENCE
    while not (value := happened()):
        assert time.monotonic() < deadline, f"waited in vain for {what}"
        time.sleep(0.1)
    return value


def succeeds(command, **options):
    return subprocess.run(command, capture_output=True, timeout=PATIENCE, **options).returncode == 0


@contextlib.contextmanager
def running(command, log, ready):
    with log.open("w") as file:
        process = subprocess.Popen(command, stdout=file, stderr=file)

    def started():
        assert process.poll() is None, log.read_text()
        return ready()

    try:
        eventually(started, f"the server whose log is {log}")
        yield
    finally:
        process.kill()
        process.wait()


def _store_program(folder, name, *arguments):
    """PostgreSQL refuses root, and SeaweedFS puts sockets in /tmp."""
    stores = os.environ["FARSHORE_STORES"]
    return [
        *("bwrap", "--die-with-parent", "--unshare-pid", "--unshare-user", "--uid", "65534"),
        *("--unshare-ipc", "--dev-bind", "/", "/", "--tmpfs", "/dev/shm", "--tmpfs", "/tmp"),
        *("--bind", folder, folder),
        *("--ro-bind", stores, stores, "--chdir", folder, f"{stores}/bin/{name}", *arguments),
    ]


@contextlib.contextmanager
def postgres(folder):
    """Yields the variables that lead a scheduler to it."""
    folder.mkdir()
    host, port, password = new_address(), "15432", secrets.token_hex(8)
    (folder / "password").write_text(password)
    settings = ["--no-sync", "--no-locale", "--auth=scram-sha-256", "--pwfile=password"]
    subprocess.run(
        _store_program(folder, "initdb", *settings, "-U", "farshore", "data"), check=True
    )
    server = _store_program(
        folder, "postgres", "-F", "-D", "data", "-h", host, "-p", port, "-k", ""
    )
    ready = _store_program(folder, "pg_isready", "-h", host, "-p", port, "-U", "farshore")
    with running(server, folder / "log", lambda: succeeds(ready)):
        yield {"CATALOG": f"postgresql://farshore@{host}:{port}/postgres", "PGPASSWORD": password}


@contextlib.contextmanager
def s3(folder, host, tls):
    """Serves HTTPS with the certificate in the folder `tls`. Yields variables, like `postgres`."""
    folder.mkdir()
    # It also takes these ports of 127.0.0.1. They are below those that the kernel hands out.
    first_port = 20000 + secrets.randbelow(10000)
    key, secret, url = "test", secrets.token_hex(8), f"https://{host}:{first_port}"
    login = {"accessKey": key, "secretKey": secret}
    identity = {"name": "test", "actions": ["Admin"], "credentials": [login]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    for name in ("tls.crt", "tls.key"):
        (folder / name).write_bytes((tls / name).read_bytes())
    flags = [
        *(f"-ip={host}", f"-ip.bind={host}", "-dir=.", "-master.telemetry=false"),
        *("-master.electionTimeout=200ms", "-master.heartbeatInterval=50ms"),
        *("-master.volumeSizeLimitMB=1024", "-volume.minFreeSpace=0"),
        *("-s3", "-s3.config=s3.json", "-s3.iam=false", "-s3.port.iceberg=0"),
        *("-s3.cert.file=tls.crt", "-s3.key.file=tls.key"),
    ]
    for port, part in enumerate(("s3", "master", "volume", "filer"), first_port):
        flags += [f"-{part}.port={port}", f"-{part}.port.grpc={port + 10}"]
    # The first upload makes the bucket. Later ones stall until the server is 15 s old.
    upload = [
        *("curl", "--fail", "--noproxy", "*", "--cacert", tls / "ca.crt"),
        *("--aws-sigv4", "aws:amz:us-east-1:s3", "--user", f"{key}:{secret}"),
        *("--header", "x-amz-content-sha256: UNSIGNED-PAYLOAD", "--request", "PUT"),
        *("--data-binary", "x" * 4096, f"{url}/test/probe"),
    ]
    server = _store_program(folder, "weed", "server", *flags)
    with running(server, folder / "log", lambda: succeeds(upload) and succeeds(upload)):
        yield {
            "BLOBS": "s3://test",
            "AWS_ENDPOINT_URL": url,
            "AWS_ACCESS_KEY_ID": key,
            "AWS_SECRET_ACCESS_KEY": secret,
            "AWS_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }


class Kubectl:
    """A client of one API server, which ignores the user's own clusters."""

    def __init__(self, folder, server, token):
        self._command = [
            *("kubectl", f"--kubeconfig={os.devnull}", f"--cache-dir={folder / 'cache'}"),
            *(f"--server={server}", f"--token={token}"),
            f"--certificate-authority={folder / 'apiserver.crt'}",
        ]

    def __call__(self, *arguments, objects=()):
        return subprocess.run(
            [*self._command, *arguments],
            input=yaml.safe_dump_all(objects),
            env=os.environ | {"NO_PROXY": "*"},
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )


@contextlib.contextmanager
def api_server(folder):
    """kube-apiserver and etcd, with no controllers and no nodes. Yields a Kubectl."""
    host, token = new_address(), secrets.token_hex(16)
    clients, peers = f"http://{host}:12379", f"http://{host}:12380"
    etcd = [
        *("etcd", f"--data-dir={folder / 'etcd'}", f"--initial-cluster=default={peers}"),
        *(f"--listen-client-urls={clients}", f"--advertise-client-urls={clients}"),
        *(f"--listen-peer-urls={peers}", f"--initial-advertise-peer-urls={peers}"),
        "--unsafe-no-fsync",
    ]
    (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    # The server makes this key for its own certificate, before it reads any.
    key = folder / "apiserver.key"
    server = [
        *("kube-apiserver", f"--etcd-servers={clients}", f"--cert-dir={folder}"),
        *(f"--bind-address={host}", f"--advertise-address={host}", "--secure-port=16443"),
        *("--endpoint-reconciler-type=none", "--service-cluster-ip-range=127.0.0.0/24"),
        *(f"--token-auth-file={folder / 'tokens.csv'}", "--anonymous-auth=false"),
        *(f"--service-account-key-file={key}", f"--service-account-signing-key-file={key}"),
        "--service-account-issuer=test",
        # No controller makes a namespace's default account.
        "--disable-admission-plugins=ServiceAccount",
    ]
    kubectl = Kubectl(folder, f"https://{host}:16443", token)
    healthy = ["etcdctl", f"--endpoints={clients}", "endpoint", "health"]

    def ready():
        # Its own Service shows that it can give others an address.
        questions = ("--raw=/readyz", "service/kubernetes")
        return all(kubectl("get", each).returncode == 0 for each in questions)

    with (
        running(etcd, folder / "etcd.log", lambda: succeeds(healthy)),
        running(server, folder / "log", ready),
    ):
        yield kubectl
