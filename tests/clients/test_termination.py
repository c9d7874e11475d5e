"""Each client names its host, and is told why somebody else closed its session."""

import contextlib
import json
import socket
import subprocess
import time

import pytest
from drivers import LARGE_WORDS, run_together, stopped
from serving import PATIENCE, serving

WHY = "the session has ended: it was closed by an admin: für die Wartung"


@pytest.fixture(scope="module")
def server():
    with serving("--temporary") as address:
        yield address


def sessions(server, *arguments):
    command = ["farshore", "sessions", *arguments, "--json", f"--address={server}"]
    return json.loads(subprocess.check_output(command, timeout=PATIENCE))


@pytest.mark.parametrize(
    ("mode", "command"), [("direct", "sum x"), ("relay", "sum large"), ("recoverable", "sum large")]
)
def test_a_client_is_told_why_its_session_was_closed(server, clients, mode, command):
    session_ids = [str(client.open(server, mode)) for client in clients]
    run_together(clients, f"alloc large {LARGE_WORDS}")
    run_together(clients, "sync")
    hosts = {each["sessionId"]: each["owner"]["host"] for each in sessions(server)["sessions"]}
    assert hosts == dict.fromkeys(session_ids, socket.gethostname())
    for client, session_id in zip(clients, session_ids, strict=True):
        sessions(server, "close", session_id, "--reason=für die Wartung")
        for _ in range(2):
            assert client.fails(command, "SessionEndedError") == WHY


def test_a_client_that_slept_is_told_why_its_parked_session_was_closed(server, clients):
    run_together(clients, "lease 2")
    session_ids = [str(client.open(server)) for client in clients]
    deadline = time.monotonic() + PATIENCE
    with contextlib.ExitStack() as asleep:
        for client in clients:
            asleep.enter_context(stopped(client.process.pid))
        while not all(each["parked"] for each in sessions(server)["sessions"]):
            assert time.monotonic() < deadline
            time.sleep(0.2)
        for session_id in session_ids:
            sessions(server, "close", session_id, "--reason=für die Wartung")
    assert [client.fails("sum x", "SessionEndedError") for client in clients] == [WHY] * 3
