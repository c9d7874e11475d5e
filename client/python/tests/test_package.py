import os
import pathlib
import subprocess
import sys

import pytest
from support import EXAMPLES

PACKAGE = pathlib.Path(__file__).parents[1]


def test_pip_installs_a_package_that_runs_by_itself(shared_cluster, tmp_path):
    offline = ["--no-index", "--no-deps", "--no-build-isolation"]
    pip = [sys.executable, "-m", "pip", "install", "--quiet", *offline]
    subprocess.run([*pip, "--target", tmp_path, PACKAGE], check=True)
    assert (tmp_path / "farshore/py.typed").exists()
    output = shared_cluster.output_of(EXAMPLES / "scale.py", PYTHONPATH=os.fspath(tmp_path))
    assert output == "[0. 3. 6. 9.]\n"


def test_a_grpcio_without_metadata_works(shared_cluster):
    script = """
import importlib.metadata
importlib.metadata.Distribution.discover = lambda **_: iter(())
import farshore
print(len(farshore.Client().devices()) > 0)
"""
    assert shared_cluster.output_of("-c", script) == "True\n"


def test_on_the_fast_transport_a_wait_wakes_no_other_thread(shared_cluster):
    script = """
import resource, farshore

def wakes_of_others():
    kinds = resource.RUSAGE_SELF, resource.RUSAGE_THREAD
    all_threads, this_one = (resource.getrusage(kind).ru_nvcsw for kind in kinds)
    return all_threads - this_one

with farshore.connect() as gpu:
    before = wakes_of_others()
    for _ in range(2000):
        gpu.synchronize()
    print(wakes_of_others() - before)
"""
    assert int(shared_cluster.output_of("-c", script, FARSHORE_GRPC="auto")) < 1000


@pytest.mark.parametrize(
    ("first", "way", "transport"),
    [
        ("", "auto", "FastTransport"),
        ("", "public", "PublicTransport"),
        ("import grpc; grpc.__version__ = '1.999.0'", "auto", "PublicTransport"),
        ("import grpc; grpc.__version__ = '1.80.0rc1'", "auto", "PublicTransport"),
    ],
    ids=["tested version", "chosen", "untested version", "pre-release"],
)
def test_the_transport_follows_grpcios_version_and_the_setting(
    shared_cluster, first, way, transport
):
    script = f"""{first}
import farshore
print(farshore.connect().array([7]).get(), type(farshore._rpc.transport()).__name__)
"""
    assert shared_cluster.output_of("-c", script, FARSHORE_GRPC=way) == f"[7] {transport}\n"


def test_a_wrong_transport_is_refused(shared_cluster):
    script = """
import farshore
try:
    farshore.connect()
except farshore.ArgumentError as error:
    print(error)
"""
    assert "FARSHORE_GRPC is 'quick'" in shared_cluster.output_of(
        "-c", script, FARSHORE_GRPC="quick"
    )


@pytest.mark.parametrize("way", ["auto", "public"])
def test_the_environment_and_the_programs_own_grpc_stay_as_they_were(shared_cluster, way):
    script = """
import os, subprocess, sys
before, seen_by_grpc = subprocess.check_output("env"), []
sys.addaudithook(
    lambda event, args: event == "import"
    and args[0] == "grpc._cython.cygrpc"
    and not (args[1] or "").startswith("/proc/")
    and seen_by_grpc.append(os.environ.get("GRPC_EXPERIMENTS"))
)
import farshore
own = sys.modules["grpc._cython.cygrpc"]
farshore.connect().synchronize()
print(subprocess.check_output("env") == before, sys.modules[own.__name__] is own, set(seen_by_grpc))
"""
    assert shared_cluster.output_of("-c", script, FARSHORE_GRPC=way) == "True True {None}\n"


@pytest.mark.parametrize("way", ["auto", "public"])
def test_an_exit_handler_may_use_a_session_which_then_closes(shared_cluster, way):
    script = """
import atexit, farshore
gpu = farshore.connect()
x = gpu.array([7])
gpu.synchronize()
atexit.register(lambda: print(gpu.id, x.get()))
"""
    session_id, values = shared_cluster.output_of("-c", script, FARSHORE_GRPC=way).split()
    assert values == "[7]"
    assert session_id not in [each["sessionId"] for each in shared_cluster.sessions()]
