"""tools/check_layout.py passes the tree, and finds what is planted in another."""

import pathlib
import subprocess
import sys

import pytest

CHECKOUT = pathlib.Path(__file__).parents[2]


def check(root):
    command = [sys.executable, CHECKOUT / "tools/check_layout.py", root]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def plant(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return check(root)


def test_the_tree_passes():
    assert check(CHECKOUT).stderr == ""


@pytest.mark.parametrize(
    ("file", "header"),
    [
        ("common/os/file.cc", '"protocol/errors.h"'),
        ("client/cpp/client.h", '"services/server/rpc_server.h"'),
        ("scheduler/jobs/jobs.cc", '"worker/worker.h"'),
        ("worker/worker.cc", "<scheduler/scheduler.h>"),
        ("worker/worker.cc", '"../scheduler/scheduler.h"'),
        ("storage/blobs/contents.h", '"rpc/address.h"'),
        ("scheduler/scheduler.cc", '"rpc/rpc.h"'),
        ("worker/worker.cc", "<grpcpp/grpcpp.h>"),
        ("protocol/batch.h", '"farshore/v1/device_service.grpc.pb.h"'),
    ],
)
def test_a_wrong_way_include_fails(tmp_path, file, header):
    result = plant(tmp_path, {file: f'#include "common/text.h"\n#include {header}\n'})
    assert result.returncode == 1
    assert result.stderr.startswith(file)
    assert header[1:-1] in result.stderr
    assert "common/text.h" not in result.stderr


@pytest.mark.parametrize(
    "method",
    ["Spread::~Spread()", "std::function<void()> Spread::Get()", "bool Spread::operator==(int)"],
)
def test_a_class_in_two_files_fails(tmp_path, method):
    start, nested = "namespace farshore::a {\n", "namespace farshore {\nnamespace a {\n"
    result = plant(
        tmp_path,
        {
            "worker/a.cc": start + "absl::Status Spread::First() {\n  return Called::Make();\n}\n",
            "worker/b.cc": nested + method + " {}\nint Called::Make() { return 1; }\n",
        },
    )
    assert (
        result.stderr
        == "farshore::a::Spread has methods in worker/a.cc, worker/b.cc: split the class\n"
    )
