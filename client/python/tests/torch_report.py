"""Prints the operations of bench/python/pytorch.py, so that two builds of PyTorch can be compared.

`record FILE` runs a step of each row on the cluster at FARSHORE_ADDRESS, and saves the worker's
report and its answers. `replay FILE` takes those in place of a cluster, so it needs no GPU.
"""

import argparse
import collections
import hashlib
import pathlib
import pickle
import runpy
import types

import torch

import farshore.torch
from farshore import _client, _queue
from farshore.torch import _cuda, _extension, _uploads
from farshore.v1 import batch_pb2, device_pb2

BENCHMARK = pathlib.Path(__file__).parents[3] / "bench/python/pytorch.py"


class Listener:
    """Prints each call without its buffers' numbers, which depend on when uploads end."""

    def __init__(self):
        self._definitions, self._chunk = {}, None
        peek, release = _extension.OpLog.peek, _extension.OpLog.release

        def note_peek(log):
            self._chunk = peek(log)
            return self._chunk

        def note_release(log, chunk):
            for op in batch_pb2.SubmitRequest.FromString(self._chunk[2]).ops:
                self.note(op)
            release(log, chunk)

        _extension.OpLog.peek, _extension.OpLog.release = note_peek, note_release

    def note(self, op):
        if op.HasField("torch_define"):
            define = op.torch_define
            body = define.graph if define.HasField("graph") else define.operation
            self._definitions[define.definition] = body
        elif op.HasField("torch_settings") and op.torch_settings.values:
            print("settings", sorted(op.torch_settings.values.items()))
        elif op.HasField("torch_call"):
            call = op.torch_call
            body = self._definitions.get(call.definition, call.operation)
            values = [list(each) for each in (call.offsets, call.numbers, call.integers, call.data)]
            digest = hashlib.sha256(body.SerializeToString() + repr(values).encode())
            print(getattr(body, "name", "graph"), digest.hexdigest()[:16])


def topic(op):
    return op.torch_call.operation.name or op.WhichOneof("kind")


def parsed(op):
    return batch_pb2.SubmitRequest.FromString(op).ops[0] if isinstance(op, bytes) else op


def record_answers(listener, answers):
    wait = _queue.OpQueue.wait

    def note_wait(queue, op=None, **options):
        result = wait(queue, op, **options)
        if op := parsed(op):
            listener.note(op)
            answers[topic(op)].append(result.SerializeToString())
        return result

    _queue.OpQueue.wait = note_wait


def replay_answers(listener, device, answers):
    def flush():
        while queue.recorder and (chunk := queue.recorder.peek()):
            queue.recorder.release(chunk[0])

    def wait(op):
        flush()
        op = parsed(op)
        listener.note(op)
        return batch_pb2.OpResult.FromString(answers[topic(op)].pop(0))

    def nothing(*_, **__):
        pass

    numbers = types.SimpleNamespace(reserve=lambda *_: 1)
    route = types.SimpleNamespace(forked=False)
    queue = types.SimpleNamespace(
        recorder=None, numbers=numbers, route=route, add=nothing, flush=flush, wait=wait
    )
    session = types.SimpleNamespace(_queue=queue, device=device_pb2.Device.FromString(device))
    _client.connect = lambda **_: session
    _uploads.Uploads.add = _uploads.Uploads.queue_for = nothing


def run(rows):
    """Yields each row's name once it has run."""
    _cuda.redirect(1, {"link": "fast"})
    works = runpy.run_path(str(BENCHMARK))["ROWS"]
    for row in rows or works:
        print("row", row)
        torch.manual_seed(0)
        works[row]().step()
        torch.cuda.synchronize()
        yield row


def record(path, rows):
    answers, done = collections.defaultdict(list), []
    record_answers(Listener(), answers)
    for row in run(rows):
        done.append(row)
        device = farshore.torch.session().device.SerializeToString()
        path.write_bytes(pickle.dumps((device, answers, done)))


def replay(path):
    device, answers, rows = pickle.loads(path.read_bytes())
    replay_answers(Listener(), device, answers)
    list(run(rows))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mode", choices=["record", "replay"])
    parser.add_argument("file", type=pathlib.Path)
    parser.add_argument("rows", nargs="*", help="to record; default: all")
    options = parser.parse_args()
    if options.mode == "record":
        record(options.file, options.rows)
    else:
        replay(options.file)


if __name__ == "__main__":
    main()
