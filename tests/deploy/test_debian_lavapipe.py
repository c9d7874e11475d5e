"""Debian's own lavapipe, which the plain bundle uses, cuts long loops short without a word."""

import os
import re
import subprocess

import numpy as np
import pytest
from serving import serving

import farshore

PACKAGE = "mesa-vulkan-drivers"
COUNT = """
@group(0) @binding(0) var<storage, read_write> counts: array<u32>;
@group(0) @binding(1) var<uniform> rounds: u32;
@compute @workgroup_size(1) fn main() {
  for (var i = 0u; i < rounds; i++) { counts[i % 2] += 1; }
}"""


@pytest.fixture
def environment(tmp_path):
    """It is unpacked and not installed, so that no other test finds a second device."""
    plan = ["apt-get", "install", "--simulate", "--no-install-recommends", PACKAGE]
    missing = re.findall(r"^Inst (\S+)", subprocess.check_output(plan, text=True), re.MULTILINE)
    # Debian's loader would hide the toolchain's, and is too old for the validation layer.
    packages = {PACKAGE, *missing} - {"libvulkan1"}
    subprocess.check_call(["apt-get", "download", "--quiet=2", *packages], cwd=tmp_path)
    for package in tmp_path.glob("*.deb"):
        subprocess.check_call(["dpkg", "--extract", package, tmp_path])
    [manifest] = tmp_path.glob("usr/share/vulkan/icd.d/lvp_icd*.json")
    manifest.write_text(manifest.read_text().replace('"/usr/', f'"{tmp_path}/usr/'))
    return os.environ | {
        "VK_DRIVER_FILES": str(manifest),
        "LD_LIBRARY_PATH": str(tmp_path / "usr/lib/x86_64-linux-gnu"),
        "FARSHORE_VULKAN_VALIDATION": "1",
    }


def test_a_loop_that_is_cut_short_is_a_fault(environment, tmp_path):
    with serving("--data-dir", tmp_path / "data", env=environment) as address:
        gpu = farshore.connect(address)
        count, counts = gpu.compile(COUNT), gpu.zeros(2, np.uint32)
        count(1, args=(counts, 65_000))
        assert counts.get().tolist() == [32_500, 32_500]
        count(1, args=(counts, 100_000))
        with pytest.raises(farshore.DeviceFaultError, match="65,535 rounds"):
            counts.get()
