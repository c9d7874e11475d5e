"""Runs job files, in a folder of their own."""

import json
import os
import subprocess
import sys

# A child's peak memory starts from its parent's, so a small process starts the command.
_MEASURE = """import resource, subprocess, sys
code = subprocess.call(sys.argv[1:])
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)
sys.exit(code)"""


class JobFolder:
    def __init__(self, path, address):
        self.path = path / "a [job]"
        self.out = path / "out"
        self.address = address
        self.path.mkdir()

    def __truediv__(self, name):
        """A path in the folder, whose parents exist."""
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        return self.path / name

    def command(self, text, *flags, prefix=()):
        (self / "job.yaml").write_text(text)
        return subprocess.run(
            [*prefix, "farshore", "run", self / "job.yaml", "--out", self.out, *flags],
            env=os.environ | {"FARSHORE_ADDRESS": self.address},
            capture_output=True,
            text=True,
            errors="replace",
        )

    def report(self, text, *flags):
        run = self.command(text, "--json", *flags)
        return json.loads(run.stdout) | {"code": run.returncode}

    def run(self, text):
        """Every task has to succeed."""
        report = self.report(text)
        assert (report["code"], report["error"], report["results"]) == (0, "", [])
        return report

    def refusal(self, text):
        report = self.report(text)
        assert (report["code"], report["jobId"]) == (1, "")
        return report["error"]

    def peak_bytes(self, text):
        run = self.command(text, prefix=[sys.executable, "-c", _MEASURE])
        assert run.returncode == 0, run.stderr
        return int(run.stdout.split()[-1])

    def written(self):
        return sorted(str(p.relative_to(self.out)) for p in self.out.rglob("*") if p.is_file())


def failures(report):
    """By the task's name: its verdict and message."""
    return {each["name"]: (each["verdict"], each["message"]) for each in report["results"]}
