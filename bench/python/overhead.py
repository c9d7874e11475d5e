"""Measures the Python client beside the C++ client, and on CUDA beside CuPy on the local card.

It uses the cluster at FARSHORE_ADDRESS, and `farshore bench` from the path. With --cloud it
also measures that cluster's CLOUD port.
"""

import argparse
import contextlib
import hashlib
import http.client
import importlib
import json
import statistics
import struct
import subprocess
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import farshore

COPY_BYTES = 256 << 20
LAUNCHES = 1000
# After an open the worker makes a new warm context, which stalls the device.
SETTLING_SECONDS = 1
CUDA = 'extern "C" __global__ void k(unsigned* x) { ++*x; }'
WGSL = """@group(0) @binding(0) var<uniform> INFINITY: f32;
@group(0) @binding(1) var<storage, read_write> x: u32;
@compute @workgroup_size(1) fn k() { x++; }"""


def median_seconds(work: Callable[[], object]) -> float:
    work()
    samples: list[float] = []
    while sum(samples) < 1:
        start = time.perf_counter()
        work()
        samples.append(time.perf_counter() - start)
    return statistics.median(samples)


def cpp_figures(api: str) -> dict[str, float]:
    """The C++ client's medians, in µs or GB/s."""
    rows = "launch_and_read,upload,download"
    command = ["farshore", "bench", "--api", api, "--rows", rows, "--json"]
    command += ["--address", farshore.Client().address]
    return {
        row["name"]: row["value"] for row in json.loads(subprocess.check_output(command))["rows"]
    }


def counting(read_next: Callable[[], int], step: int = 1) -> Callable[[], None]:
    expected = iter(range(step, 1 << 32, step))

    def checked() -> None:
        if read_next() != next(expected):
            raise SystemExit("the kernel's count is wrong")

    return checked


def launching(
    kernel: Callable[..., object], word: Any, launches: int, *, scalars: tuple[float, ...] = ()
) -> Callable[[], None]:
    """The same loop for Farshore and for CuPy. `word` must start as 0."""

    def launch_and_read() -> int:
        for _ in range(launches):
            kernel((1,), (1,), (word, *scalars))
        return int(word.get())

    return counting(launch_and_read, launches)


def cupy_launches_seconds() -> float:
    cupy = importlib.import_module("cupy")
    return median_seconds(launching(cupy.RawKernel(CUDA, "k"), cupy.zeros((), np.uint32), LAUNCHES))


def show(row: str, value: float, unit: str, baseline: float, whose: str) -> None:
    print(f"{row:22} {value:8.2f} {unit:4}  {value / baseline:5.2f} times {whose} {baseline:.2f}")


def cloud_counter(connection: http.client.HTTPConnection, source: bytes) -> Callable[[], int]:
    def post(*records: bytes) -> bytes:
        body = b"".join(hashlib.sha256(r).digest() + struct.pack("<Q", len(r)) + r for r in records)
        connection.request("POST", "/batch", body, {"Cookie": cookie})
        return connection.getresponse().read()

    cookie = f"session={time.time_ns()}"
    program = f"name='k', datahash='{hashlib.sha256(source).hexdigest()}'"
    post(source, f"[BufferAlloc(buffer_num=1, size=4), ProgramAlloc({program})]".encode())
    commands = f"[ProgramExec({program}, bufs=(1,)), CopyOut(buffer_num=1)]".encode()
    return lambda: int.from_bytes(post(commands), "little")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--api", choices=["cuda", "vulkan"], default="cuda")
    parser.add_argument("--cloud", metavar="HOST:PORT")
    flags = parser.parse_args()
    cpp = cpp_figures(flags.api)

    def show_wait(row: str, work: Callable[[], object]) -> None:
        show(row, median_seconds(work) * 1e6, "µs", cpp["launch_and_read"], "the C++ client's")

    def show_rate(row: str, work: Callable[[], object]) -> None:
        show(row, COPY_BYTES / median_seconds(work) / 1e9, "GB/s", cpp[row], "the C++ client's")

    cuda = flags.api == "cuda"
    source, scalars = (CUDA, ()) if cuda else (WGSL, (0.0,))
    with farshore.connect(api=flags.api) as gpu:
        kernel = gpu.compile(source, "k")

        def launches(count: int) -> Callable[[], None]:
            return launching(kernel, gpu.zeros((), np.uint32), count, scalars=scalars)

        time.sleep(SETTLING_SECONDS)
        show_wait("launch_and_read", launches(1))
        if cuda:
            ours, local = median_seconds(launches(LAUNCHES)), cupy_launches_seconds()
            show(f"{LAUNCHES}_launches", ours * 1e3, "ms", local * 1e3, "CuPy's")
        data = np.arange(COPY_BYTES // 4, dtype=np.uint32)
        array, back = gpu.empty(data.shape, data.dtype), np.empty_like(data)
        show_rate("upload", lambda: array.set(data))
        show_rate("download", lambda: array.get(back))
        np.testing.assert_equal(np.array_equal(back, data), True)

    if flags.cloud:
        with contextlib.closing(http.client.HTTPConnection(flags.cloud)) as connection:
            counter = cloud_counter(connection, source.encode())
            time.sleep(SETTLING_SECONDS)
            show_wait("cloud_launch_and_read", counting(counter))


if __name__ == "__main__":
    main()
