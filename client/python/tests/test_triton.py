"""Triton's kernels on the device. It needs a GPU, and Triton."""

import pathlib
import re
import subprocess
import sys

import pytest
import torch
import triton
import triton.language as tl
from torch.testing import assert_close
from torch_support import IGNORE_OTHERS_WARNINGS, torch_cluster  # noqa: F401
from triton.tools.tensor_descriptor import TensorDescriptor

import farshore.triton

pytestmark = [IGNORE_OTHERS_WARNINGS, pytest.mark.gpu]

FAR = "farshore"


@pytest.fixture(scope="module", autouse=True)
def devices(torch_cluster):  # noqa: F811
    farshore.torch.configure(address=torch_cluster.address, link="fast")
    yield
    for index in range(torch.farshore.device_count()):
        farshore.torch.session(index).close()


@triton.jit
def scale(y, x, by, count, block: tl.constexpr):
    at = tl.program_id(0) * block + tl.arange(0, block)
    tl.store(y + at, tl.load(x + at, at < count) * by, at < count)


@triton.jit
def follow(out, table):
    tl.store(out, tl.load(tl.load(table).to(tl.pointer_type(tl.float32))))


@triton.jit
def double_tile(to, origin):
    to.store([16, 0], origin.load([0, 32]) * 2)


def test_a_launch_does_not_wait_and_takes_views():
    x = torch.arange(1000.0).to(FAR)
    y = torch.empty_like(x)
    scale[(8,)](y, x, 2.0, 1000, 128)
    before = farshore.torch.round_trips()
    for _ in range(500):
        scale[(8,)](y, x, 3.0, 1000, 128)
    assert farshore.torch.round_trips() == before
    scale[(1,)](y[1:], x[3:], 1e40, 1, 128)
    assert y[:3].tolist() == [0, float("inf"), 6]
    with pytest.raises(ValueError, match="CPU tensor"):
        scale[(8,)](y, x.cpu(), 2.0, 1000, 128)


def test_each_kind_of_argument_arrives():
    @triton.jit
    def kinds(out, flag, small: tl.int8, wide, half: tl.float16, brain: tl.bfloat16, pair, address):
        tl.store(out, tl.where(flag, small, 0) + wide + half + brain + pair[0] + tl.load(pair[1]))
        tl.store(out + 1, tl.load(address.to(tl.pointer_type(tl.float64))))

    out, x = (
        torch.zeros(2, dtype=torch.float64, device=FAR),
        torch.tensor([9.0, 8.0]).double().to(FAR),
    )
    kinds[(1,)](out, True, 3, 20, 0.5, 0.25, (100, x), x[1:].data_ptr())
    assert out.tolist() == [132.75, 8]


def test_an_integer_that_looks_like_a_pointer_arrives_as_it_is():
    @triton.jit
    def put(out, value):
        tl.store(out, value)

    out = torch.zeros(1, dtype=torch.int64, device=FAR)
    put[(1,)](out, out.data_ptr())
    assert out.item() == out.data_ptr()


def test_autotuning_times_by_the_device_in_few_round_trips():
    configs = [triton.Config({"block": size}, num_warps=1) for size in (1, 1024)]
    tuned = triton.autotune(configs, key=["count"])(scale)
    x = torch.ones(1 << 22, device=FAR)
    before = farshore.torch.round_trips()
    tuned[lambda meta: (x.numel() // meta["block"],)](y := torch.empty_like(x), x, 2.0, x.numel())
    assert farshore.torch.round_trips() - before < 30
    assert (tuned.best_config.kwargs, y.sum().item()) == ({"block": 1024}, 1 << 23)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
def test_host_descriptors(dtype):
    x = torch.randn(32, 64).to(dtype)
    y, wanted = torch.zeros_like(x, device=FAR), torch.zeros_like(x)
    double_tile[(1,)](*(TensorDescriptor.from_tensor(t, [16, 32]) for t in (y, x.to(FAR))))
    wanted[16:, :32] = 2 * x[:16, 32:]
    assert_close(y.cpu(), wanted)


def test_scratch_memory_clusters_and_cooperative_launches():
    @triton.jit
    def with_own_descriptor(x):
        tiles = tl.make_tensor_descriptor(x, [16, 32], [32, 1], [16, 32])
        tiles.store([0, 0], tiles.load([0, 0]) + 1)

    triton.set_allocator(lambda size, *_: torch.empty(size, dtype=torch.int8, device=FAR))
    x = torch.zeros(16, 32, device=FAR)
    with_own_descriptor[(1,)](x)
    scale[(2,)](x, x, 2.0, 512, 256, num_ctas=2)
    scale[(2,)](x, x, 3.0, 512, 256, launch_cooperative_grid=True)
    assert (x == 6).all()


def test_printing(capsys):
    @triton.jit
    def say(x):
        tl.device_print("x is", tl.load(x))

    with torch.farshore.device(1):
        say[(1,)](torch.tensor([7], device=FAR), num_warps=1)
        torch.farshore.synchronize()
    assert "x is: 7" in capsys.readouterr().out


def test_the_manuals_page(torch_cluster, tmp_path, monkeypatch):  # noqa: F811
    page = (pathlib.Path(__file__).parents[3] / "docs/kernels.md").read_text()
    code = "".join(re.findall(r"^```python\n(.*?)^```$", page, re.DOTALL | re.MULTILINE))
    (tmp_path / "page.py").write_text(code)
    monkeypatch.setenv("FARSHORE_ADDRESS", torch_cluster.address)
    output = subprocess.check_output([sys.executable, tmp_path / "page.py"], text=True)
    promised = re.findall("# prints (.*)", code)
    assert promised
    assert [text for text in promised if text not in output] == []


def test_kernels_and_real_addresses_survive_a_drain(torch_cluster):  # noqa: F811
    x, out = torch.arange(4.0, device=FAR), torch.zeros(1, device=FAR)
    table = torch.tensor([farshore.torch.address(x[2:])], device=FAR)
    follow[(1,)](out, table)
    assert out.item() == 2
    session = farshore.torch.session()
    worker = session.state().worker
    drain = ["farshore", "drain", "--address", torch_cluster.address, worker]
    subprocess.run(drain, check=True)
    subprocess.run([*drain, "--undo"], check=True)
    assert session.state().worker != worker
    x += 1
    follow[(1,)](out, table)
    assert out.item() == 3


def test_a_stored_data_ptr_faults_and_says_why():
    with torch.farshore.device(2):
        out = torch.zeros(1, device=FAR)
        # The pointer whose low bits are those of the session's first tensor.
        many = [torch.ones(1, device=FAR) for _ in range(2000)]
        alias = farshore.torch.address(out) >> 39
        [x] = [each for each in many if each.data_ptr() >> 39 & 0xFFFF == alias]
        follow[(1,)](out, torch.tensor([x.data_ptr()], device=FAR))
        with pytest.raises(farshore.DeviceFaultError, match=r'(?s)"follow".*torch\.address'):
            out.item()


def test_an_assert_that_many_programs_fail_gives_its_text():
    @triton.jit(debug=True)
    def check(x):
        tl.device_assert(tl.load(x) < 1, "too large")

    with torch.farshore.device(1):
        check[(1024,)](x := torch.ones(1, device=FAR))
        with pytest.raises(farshore.DeviceFaultError, match=r"test_triton\.py.*too large"):
            x.item()
