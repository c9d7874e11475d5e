import json
import os
import pathlib
import signal
import subprocess
import sys
import time

import grpc
import numpy as np

from farshore import _grpcio
from farshore.v1 import device_pb2

DEVICES = os.environ.get("FARSHORE_TEST_DEVICES", "cpu")
# Whether the client has to use grpcio's public interface in this run.
PUBLIC_GRPC = os.environ.get("FARSHORE_GRPC") == "public" or not _grpcio.is_tested(grpc.__version__)
EXAMPLES = pathlib.Path(__file__).parents[3] / "examples/python"

# x[group] = x[group] * times + plus, so the order of launches shows.
AFFINE = (
    "__global__ void k(unsigned* x, unsigned times, unsigned plus) {"
    " x[blockIdx.x] = x[blockIdx.x] * times + plus; }",
    """@group(0) @binding(0) var<storage, read_write> x: array<u32>;
    struct Terms { times: u32, plus: u32 }
    @group(0) @binding(1) var<uniform> terms: Terms;
    @compute @workgroup_size(1) fn k(@builtin(workgroup_id) id: vec3u) {
      x[id.x] = x[id.x] * terms.times + terms.plus;
    }""",
)

# Takes two zeroed words and a time in milliseconds, and stops by itself after that time.
SPIN = (
    """__global__ void k(unsigned*, unsigned milliseconds) {
      unsigned long long start, now;
      asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
      do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
      while (now - start < milliseconds * 1000000ull);
    }""",
    """#version 450
    #extension GL_EXT_shader_realtime_clock : require
    layout(binding = 0) coherent buffer X { uint start; uint elapsed; };
    layout(push_constant) uniform P { uint milliseconds; };
    uint Now() { return clockRealtime2x32EXT().x >> 20; }
    void main() {
      atomicCompSwap(start, 0, Now() + 4096);
      for (uint seen = elapsed; seen < milliseconds; seen = elapsed) {
        atomicMax(elapsed, seen + (Now() - start - seen) % 4096);
      }
    }""",
)


def is_cuda(session):
    return session.device.api == device_pb2.API_CUDA


def compile_for(session, sources):
    source = sources[0 if is_cuda(session) else 1]
    return session.compile(source, "main" if source.startswith("#version") else "k")


def spin(session, milliseconds):
    # Lavapipe cuts a long loop short, so there it takes many workgroups.
    grid = (65535, 4) if session.device.cpu else 1
    compile_for(session, SPIN)(grid, 1, (session.zeros(2, np.uint32), milliseconds))


def random_bytes(size, seed=1):
    return np.frombuffer(np.random.default_rng(seed).bytes(size), np.uint8)


def eventually(happened):
    deadline = time.monotonic() + 60
    while not happened():
        assert time.monotonic() < deadline
        time.sleep(0.02)


class Cluster:
    """A scheduler and workers, each a process of its own."""

    def __init__(self, folder, *flags):
        self._folder = folder
        self._processes = []
        self._workers = {}
        self.address = "127.0.0.1:0"
        self.start_scheduler(*flags)

    def start_scheduler(self, *flags):
        listen = ["--listen", self.address, "--cloud-listen", "127.0.0.1:0"]
        self.scheduler, self.address = self._start("scheduler", "scheduler", *listen, *flags)
        self.cloud_address = self.scheduler.stdout.readline().split()[-1]

    def add_worker(self, *flags):
        flags = ["--devices", DEVICES, *(() if "--warm" in flags else ("--warm", "0")), *flags]
        folder = str(len(self._processes))
        worker, address = self._start("worker", folder, "--scheduler", self.address, *flags)
        self._workers[address] = worker
        return worker

    def status(self):
        command = ["farshore", "status", "--json", "--address", self.address]
        return json.loads(subprocess.check_output(command))

    def sessions(self):
        return self.status().get("sessions", [])

    def compiled_programs(self):
        return len(list(self._folder.glob("scheduler/programs/*/*")))

    def pids(self):
        return [process.pid for process in self._processes]

    def host_of(self, session_id):
        [name] = [each["worker"] for each in self.sessions() if each["sessionId"] == session_id]
        [address] = [each["address"] for each in self.status()["workers"] if each["id"] == name]
        return self._workers[address]

    def python(self, *arguments, program=sys.executable, **variables):
        """Starts a client of this cluster."""
        return subprocess.Popen(
            [program, *arguments],
            env=os.environ | {"FARSHORE_ADDRESS": self.address, "CACHELEVEL": "0"} | variables,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def output_of(self, *arguments, **options):
        with self.python(*arguments, **options) as process:
            output = process.communicate()[0]
        assert process.returncode == 0
        return output

    def _start(self, role, folder, *flags):
        process = subprocess.Popen(
            ["farshore", role, "--quiet", "--data-dir", self._folder / folder, *flags],
            stdout=subprocess.PIPE,
            text=True,
        )
        self._processes.append(process)
        return process, process.stdout.readline().split()[-1]

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for process in reversed(self._processes):
            process.send_signal(signal.SIGKILL)
            process.communicate()
