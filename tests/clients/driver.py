"""Runs the commands that test_scenarios.py describes on the Python client."""

import pathlib
import sys

import numpy as np

import farshore


class Driver:
    def __init__(self):
        self.objects = {}

    def open(self, address, mode, patience, memory):
        self.client = farshore.Client(address, patience=float(patience))
        self.gpu = self.client.open(
            memory=int(memory), direct=mode != "relay", recoverable=mode == "recoverable"
        )
        return self.gpu.id

    def alloc(self, buffer, words):
        self.objects[buffer] = self.gpu.zeros(int(words), np.uint32)

    def free(self, name):
        self.objects.pop(name).free()

    def launch(self, program, buffer, times, plus):
        self.objects[program](1, args=(self.objects[buffer], int(times), int(plus)))

    def overlap(self, buffer):
        self.objects[buffer][1:].set(self.objects[buffer][:-1])

    def flush(self):
        self.gpu.flush()

    def compile(self, program, path):
        source = pathlib.Path(path).read_text()
        self.objects[program] = self.gpu.compile(source, "main", language="wgsl")

    def write(self, buffer, path):
        self.objects[buffer].set(np.fromfile(path, np.uint32))
        self.gpu.synchronize()

    def sum(self, buffer):
        return self.objects[buffer].get().sum(dtype=np.uint64)

    def upload(self, blob, path):
        self.objects[blob] = self.client.upload(pathlib.Path(path).read_bytes())
        return self.objects[blob].name

    def store(self, blob, buffer):
        self.objects[blob] = self.objects[buffer].store()
        return self.objects[blob].name

    def load(self, buffer, blob):
        self.objects[buffer].load(self.objects[blob])

    def sync(self):
        self.gpu.synchronize()

    def memory(self):
        return self.gpu.memory().bytes


def main():
    driver = Driver()
    for line in sys.stdin:
        command, *arguments = line.split()
        try:
            value = getattr(driver, command)(*arguments)
            print("ok", "" if value is None else value, flush=True)
        except farshore.Error as error:
            print(type(error).__name__, *str(error).split(), flush=True)


if __name__ == "__main__":
    main()
