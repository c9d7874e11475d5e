"""Each way in docs/install.md runs a kernel from a folder outside the checkout.

tests/deploy covers the archives, and client/typescript the npm package. A git URL
gives what is committed.
"""

import os
import pathlib
import re
import shutil
import subprocess
import sys
import zipfile

import pytest
from serving import serving

ROOT = pathlib.Path(__file__).parents[2]
PAGE = (ROOT / "docs/install.md").read_text()
# Nothing in it leads to the checkout.
BARE = {"PATH": os.defpath}
PIP = [sys.executable, "-m", "pip", "--quiet"]
OFFLINE = ["--no-index", "--no-deps", "--no-build-isolation"]
GIT_PACKAGE = f"git+{ROOT.as_uri()}#subdirectory=client/python"


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def block_with(text):
    (block,) = (b for b in re.findall(r"```\w+\n(.*?)```", PAGE, re.DOTALL) if text in b)
    return block


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    run("cmake", "--install", os.environ["FARSHORE_BUILD"], "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


@pytest.fixture(scope="module")
def address(prefix):
    with serving("--temporary", "--confine", program=prefix / "bin/farshore", env=BARE) as address:
        yield address


def test_the_installed_program_runs_a_job(prefix, tmp_path):
    farshore = prefix / "bin/farshore"
    assert re.fullmatch(r"farshore \d+\.\d+\.\d+\n", run(farshore, "--version", env=BARE))
    shutil.copytree(ROOT / "examples/mandelbrot", tmp_path, dirs_exist_ok=True)
    run(farshore, "run", "job.yaml", cwd=tmp_path, env=BARE)
    assert (tmp_path / "out/mandelbrot.png").read_bytes().startswith(b"\x89PNG")


def build_example(folder, cmake_lists, prefix):
    shutil.copy(ROOT / "examples/cpp/scale.cc", folder)
    (folder / "CMakeLists.txt").write_text(cmake_lists)
    commands = block_with("cmake --build").replace("PREFIX;", f"{prefix};")
    run("bash", "-ec", commands, cwd=folder, env={**os.environ, "CMAKE_BUILD_PARALLEL_LEVEL": "2"})
    return folder / "build/scale"


def test_find_package(prefix, address, tmp_path):
    scale = build_example(tmp_path, block_with("find_package"), prefix)
    assert "3 6 9 12" in run(scale, address, env=BARE)


def test_fetch_content(address, tmp_path):
    cmake_lists = block_with("FetchContent").replace("URL", ROOT.as_uri())
    scale = build_example(tmp_path, cmake_lists, tmp_path / "nothing")
    assert "3 6 9 12" in run(scale, address, env=BARE)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(*PIP, "wheel", *OFFLINE, GIT_PACKAGE, cwd=folder)
    (file,) = folder.glob("farshore-*-py3-none-any.whl")
    return file


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_pip(address, wheel, tmp_path, way):
    package = wheel if way == "wheel" else GIT_PACKAGE
    run(*PIP, "install", *OFFLINE, "--target", tmp_path / "site", package)
    script = shutil.copy(ROOT / "examples/python/scale.py", tmp_path)
    environment = {**BARE, "PYTHONPATH": tmp_path / "site", "FARSHORE_ADDRESS": address}
    assert run(sys.executable, script, env=environment) == "[0. 3. 6. 9.]\n"


def test_the_pytorch_extra(prefix, wheel, tmp_path):
    (metadata,) = zipfile.Path(wheel).glob("*.dist-info/METADATA")
    assert re.search(r"Requires-Dist: torch.*extra == .torch.", metadata.read_text())
    run(*PIP, "install", *OFFLINE, "--target", tmp_path / "site", f"{wheel}[torch]")
    script = shutil.copy(ROOT / "examples/python/torch_train.py", tmp_path)
    # Both sides compile for their PyTorch, and the cache is by the sources' contents.
    tools = {**BARE, **{name: os.environ[name] for name in ("CXX", "FARSHORE_CACHE")}}
    server = ["--temporary", "--torch", sys.prefix]
    with serving(*server, program=prefix / "bin/farshore", env=tools) as address:
        environment = {**tools, "PYTHONPATH": tmp_path / "site", "FARSHORE_ADDRESS": address}
        output = run(sys.executable, "-m", "farshore.torch", script, cwd=tmp_path, env=environment)
    assert re.search(r"accuracy (0\.9|1\.0)", output)
