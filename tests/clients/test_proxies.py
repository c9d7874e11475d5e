"""The three clients and the command line, through a real nginx. Sessions use the relay."""

import concurrent.futures
import contextlib
import json
import os
import pathlib
import re
import secrets
import socket
import subprocess
import time

import numpy as np
import pytest
from drivers import DRIVERS, LARGE_WORDS, MIB, driving, run_together, stopped
from processes import children_of
from proxy import Proxy
from serving import PATIENCE, serving

import farshore

CHECKOUT = pathlib.Path(__file__).parents[2]
# Above the period of the signs of life, which is 2 s.
PROXY_TIMEOUT = 3
SHORT_PATIENCE = 5
# Longer than two of nginx's timeouts, and than the short patience.
LONG_WAIT = 8

# nginx's defaults, but for the timeouts, which are a minute or more.
DEFAULT_SITE = """
server {{
    listen {listen} http2;
    grpc_read_timeout {timeout}s;
    grpc_send_timeout {timeout}s;
    client_body_timeout {timeout}s;
    send_timeout {timeout}s;
    keepalive_timeout {timeout}s;
    location / {{ grpc_pass grpc://{server}; }}
}}
"""


def unused_address():
    """nginx cannot take a free port and tell it, so it gets a loopback address of its own."""
    return "127.{}.{}.{}:7443".format(*(1 + secrets.randbelow(254) for _ in range(3)))


def accepts_connections(address):
    host, port = address.split(":")
    with socket.socket() as probe:
        return probe.connect_ex((host, int(port))) == 0


@contextlib.contextmanager
def running_nginx(folder, address, site):
    """Runs it as one process, with all of its files in `folder`."""
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    temporary = "".join(f"{kind}_temp_path {kind};\n" for kind in kinds)
    (folder / "nginx.conf").write_text(
        "daemon off; master_process off; pid nginx.pid; error_log stderr; events {}\n"
        f"http {{\naccess_log off;\n{temporary}{site}}}\n"
    )
    command = ["/usr/sbin/nginx", "-e", "stderr", "-p", folder, "-c", "nginx.conf"]
    with subprocess.Popen(command) as process:
        try:
            deadline = time.monotonic() + PATIENCE
            while not accepts_connections(address):
                assert process.poll() is None, "nginx did not start"
                assert time.monotonic() < deadline, "nginx does not listen"
                time.sleep(0.05)
            yield
        finally:
            process.kill()


@pytest.fixture(scope="module")
def server():
    with serving("--temporary") as address:
        yield address


@pytest.fixture(scope="module")
def nginx(server, tmp_path_factory):
    address = unused_address()
    site = DEFAULT_SITE.format(listen=address, timeout=PROXY_TIMEOUT, server=server)
    with running_nginx(tmp_path_factory.mktemp("nginx"), address, site):
        yield address


@pytest.fixture
def proxy(nginx):
    """Counts the bytes that go to nginx."""
    with contextlib.closing(Proxy(nginx)) as started:
        yield started


@contextlib.contextmanager
def started(*arguments):
    """Yields a function that waits for the command line to succeed, and returns its output."""
    with subprocess.Popen(["farshore", *arguments], stdout=subprocess.PIPE, text=True) as process:

        def finish():
            output, _ = process.communicate(timeout=PATIENCE)
            assert process.returncode == 0, arguments
            return output

        try:
            yield finish
        finally:
            process.kill()


def executors_under(pid):
    for child in children_of(pid):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            if os.readlink(f"/proc/{child}/exe").endswith("/farshore-executor"):
                yield child
            else:
                yield from executors_under(child)


def test_a_long_job_is_waited_out(server, nginx, clients, tmp_path):
    owner = farshore.Client(server)
    task = farshore.Task("copy")
    task.output(task.array(np.arange(4, dtype=np.uint32)))
    example = CHECKOUT / "examples/scale"
    run_together(clients, f"connect {nginx} {SHORT_PATIENCE}")
    with contextlib.ExitStack() as stack:
        with owner.open(exclusive=True, wait=PATIENCE):
            job = owner.submit([task], cache=False)
            for client in clients:
                client.start(f"wait {job.id}")
            run = ["run", example / "job.yaml", f"--out={tmp_path}", f"--address={nginx}"]
            finish_run = stack.enter_context(started(*run))
            finish_watch = stack.enter_context(
                started("jobs", "watch", job.id, f"--address={nginx}")
            )
            time.sleep(LONG_WAIT)
            assert job.results() == []
        assert [client.finish() for client in clients] == [1] * len(clients)
        finish_watch()
        finish_run()
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), 3 * np.load(example / "x.npy"))
    assert run_together(clients, f"outputs {job.id}") == [6] * len(clients)
    with started("jobs", "--json", f"--address={nginx}") as finish:
        assert job.id in [each["jobId"] for each in json.loads(finish())["jobs"]]


def test_a_queued_open_outlasts_the_patience(server, nginx):
    client = farshore.Client(nginx, patience=SHORT_PATIENCE)
    with concurrent.futures.ThreadPoolExecutor() as threads:
        with farshore.Client(server).open(exclusive=True, wait=PATIENCE):
            opening = threads.submit(client.open, direct=False, wait=PATIENCE)
            assert not concurrent.futures.wait([opening], LONG_WAIT).done, opening.exception()
        with opening.result() as gpu:
            gpu.synchronize()


def test_a_long_batch_outlasts_the_patience(nginx, clients):
    for client in clients:
        client.open(nginx, "relay", patience=SHORT_PATIENCE)
    # A batch whose executor is stopped is as long as one likes, and takes no core.
    executors = list(executors_under(os.getpid()))
    assert len(executors) >= len(clients)
    with contextlib.ExitStack() as stack:
        for pid in executors:
            stack.enter_context(stopped(pid))
        for client in clients:
            client.run("launch affine x 1 7")
            client.start("sum x")
        time.sleep(LONG_WAIT)
    assert [client.finish() for client in clients] == [7] * len(clients)


def test_work_goes_on_after_a_pause(nginx, clients):
    for client in clients:
        client.open(nginx, "relay", patience=SHORT_PATIENCE)
        assert client.run("launch affine x 1 7", "sum x") == 7
    time.sleep(LONG_WAIT)
    for client in clients:
        assert client.run("launch affine x 2 1", "sum x") == 15


def test_many_small_batches_pass_the_body_limit(client, proxy):
    client.open(proxy.address, "relay")
    launches = ["launch affine x 1 1"] * 4
    # Fewer than a stream's window are under way, so that none are merged.
    for _ in range(10_000 // 20):
        client.run_ahead([*launches, "flush"] * 19 + [*launches, "sync"])
    assert client.run("sum x") == 10_000 * len(launches)
    assert proxy.bytes_passed["requests"] > MIB


def test_a_write_that_cannot_pass_the_body_limit_says_so(client, nginx):
    # A client that waited for this patience to run out would count as hung.
    client.open(nginx, "relay", patience=10 * PATIENCE)
    path, _ = client.random_file(LARGE_WORDS)
    client.run(f"alloc y {LARGE_WORDS}", "sync")
    outcome, message = client.attempt(f"write y {path}")
    assert outcome != "ok"
    assert "client_max_body_size" in message


def test_a_worker_whose_tunnels_cannot_pass_the_body_limit_says_so(nginx, tmp_path):
    flags = f"--scheduler={nginx}", f"--advertise={unused_address()}", f"--data-dir={tmp_path}"
    command = ["farshore", "worker", "--devices=cpu", "--warm=0", *flags]
    worker = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, check=False)
    assert worker.returncode == 1
    assert "client_max_body_size" in worker.stderr


def test_the_manuals_settings_pass_large_copies(tmp_path, monkeypatch):
    address, keys = unused_address(), tmp_path / "keys"
    hosts = "--host=127.0.0.1", f"--host={address.split(':')[0]}"
    subprocess.run(["farshore", "credentials", keys, *hosts], check=True)
    monkeypatch.setenv("FARSHORE_CA", str(keys / "ca.crt"))
    monkeypatch.setenv("FARSHORE_TOKEN_FILE", str(keys / "admin.token"))
    page = (CHECKOUT / "docs/networks.md").read_text()
    [site] = re.findall(r"^```nginx\n(.*?)^```", page, re.DOTALL | re.MULTILINE)

    secured = f"--tls={keys / 'scheduler'}", f"--access={keys / 'access.json'}"
    with serving("--temporary", *secured) as server:
        for theirs, ours in {
            "listen 443": f"listen {address}",
            "127.0.0.1:7433": server,
            "/etc/nginx/farshore/": f"{keys}/scheduler/",
        }.items():
            assert theirs in site
            site = site.replace(theirs, ours)
        with running_nginx(tmp_path, address, site):
            for language in DRIVERS:
                with driving(language, tmp_path) as client:
                    client.open(address, "relay")
                    path, total = client.random_file(LARGE_WORDS)
                    client.run(f"alloc y {LARGE_WORDS}", f"write y {path}")
                    assert client.run("sum y") == total
                    path, total = client.random_file(LARGE_WORDS)
                    assert client.run(f"upload blob {path}", "load y blob", "sum y") == total
