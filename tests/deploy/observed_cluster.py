"""A secured cluster with something in every part of its status page and its metrics."""

import contextlib
import subprocess

import numpy as np
from servers import eventually

import farshore

MARKUP = "<script>document.title = 'run'</script><img src=x>"
DOUBLE = """@group(0) @binding(0) var<storage, read_write> x: array<u32>;
@compute @workgroup_size(1) fn k() { x[0] *= 2u; }"""


def doubling(name, source=DOUBLE, **options):
    task = farshore.Task(name, **options)
    x = task.array(np.uint32([1]))
    task.launch(task.compile(source, "k", language="wgsl"), 1, 1, (x,))
    task.output(x)
    return task


def stuck():
    """A task for the device that ada's session keeps to itself. No cached result fits it."""
    return doubling("stuck", DOUBLE + "// stuck", labels={"rack": "taken"})


class SecuredCluster(contextlib.ExitStack):
    """Has tokens for "admin", "ada" and "bob", and the servers that a test starts."""

    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.ca = folder / "ca.crt"
        self._access = ["--access", folder / "access.json"]
        self._run("credentials", self.folder)
        self._run("quota", "ada", *self._access, "--sessions", "8")
        self.tokens = {"admin": (self.folder / "admin.token").read_text().strip()}
        for tenant, note in (("ada", "training runs"), ("bob", "")):
            flags = ["--role", "user", "--tenant", tenant, "--note", note]
            self.tokens[tenant] = self._run("token", "create", *self._access, *flags)

    def start_scheduler(self, name="scheduler", *flags, **options):
        """Returns its process. `address` and `status_address` are then its own."""
        ports = ["--listen", "127.0.0.1:0", "--status-listen", "127.0.0.1:0"]
        scheduler = self._serve("scheduler", name, *self._access, *ports, *flags, **options)
        self.address = scheduler.stdout.readline().split()[-1]
        self.status_address = scheduler.stdout.readline().split()[-1]
        return scheduler

    def start_worker(self, rack):
        """Returns its process."""
        login = ["--scheduler", self.address, "--token-file", self.folder / "worker.token"]
        flags = ["--devices", "cpu", "--warm", "0", "--label", f"rack={rack}"]
        worker = self._serve("worker", rack, *login, *flags)
        worker.stdout.readline()
        return worker

    def administer(self, *arguments):
        login = ["--ca", self.ca, "--token-file", self.folder / "admin.token"]
        return self._run(*arguments, "--address", self.address, *login)

    def client(self, who):
        return farshore.Client(self.address, token=self.tokens[who], ca=self.ca)

    def spawn(self, *command, **options):
        """Starts a process that ends with the cluster."""
        process = self.enter_context(subprocess.Popen(command, text=True, **options))
        self.callback(process.kill)
        return process

    def logs(self):
        return [path.read_text() for path in self.folder.glob("*.log")]

    def _serve(self, role, name, *flags, **options):
        own = ["--tls", self.folder / role, "--data-dir", self.folder / f"{name}-data"]
        with (self.folder / f"{name}.log").open("w") as log:
            command = ["farshore", role, *own, "--log-format", "json", *flags]
            return self.spawn(*command, stdout=subprocess.PIPE, stderr=log, **options)

    @staticmethod
    def _run(*arguments):
        return subprocess.check_output(["farshore", *arguments], text=True).strip()


class ObservedCluster(SecuredCluster):
    """`ada` has a quota, a session and a job that keeps running. `bob` has one that ended."""

    def start(self):
        self.start_scheduler()
        for rack in ("free", "taken"):
            self.start_worker(rack)

        ada, bob = self.client("ada"), self.client("bob")
        self.session = self.enter_context(ada.open(labels={"rack": "taken"}, exclusive=True))
        self.array = self.session.zeros(1024)
        self.array.get()
        self.ended_job = bob.submit([doubling("only")], name="bob's secret")
        self.ended_job.wait()
        tasks = [doubling("good"), doubling(f"bad {MARKUP}", source=MARKUP), stuck()]
        self.running_job = ada.submit(tasks, name=MARKUP)
        eventually(lambda: len(self.running_job.results()) == 2)
