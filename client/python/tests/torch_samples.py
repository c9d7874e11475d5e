"""Compares the device with the worker's own device on PyTorch's samples, and lists each miss.

Needs a cluster at FARSHORE_ADDRESS, whose worker has this machine's PyTorch. Each side runs in
processes of its own, since PyTorch has room for only one accelerator.
"""

import argparse
import collections
import concurrent.futures
import copy
import itertools
import os
import pathlib
import random
import subprocess
import sys
import tempfile
import warnings

import torch
from torch.utils._pytree import tree_leaves, tree_map

UNINITIALIZED = ("empty", "new_empty", "resize_", "resize_as_")
# They take sparse tensors, or CUDA source.
NOT_DENSE = ("sparse.", "to_sparse", "jiterator_")
TOLERANCES = {torch.float32: (1e-4, 1e-4), torch.bfloat16: (2e-2, 2e-2)}


def entries():
    from torch.testing._internal.common_methods_invocations import op_db
    from torch.testing._internal.common_modules import module_db
    from torch.testing._internal.common_optimizers import optim_db

    found = {f"op {op.full_name}": op for op in op_db if not op.name.startswith(NOT_DENSE)}
    found |= {f"module {each.name}": each for each in module_db}
    return found | {f"optim {each.name}": each for each in optim_db if each.name != "SparseAdam"}


def moved(values, device):
    """Keeps each tensor's strides and offset, and which tensors share a storage."""
    storages = {}

    def move(value):
        if isinstance(value, torch.device) or (isinstance(value, str) and value == "cpu"):
            return torch.device(device)
        if not isinstance(value, torch.Tensor) or value.layout != torch.strided:
            return value
        storage = value.untyped_storage()
        if storage._cdata not in storages:
            whole = torch.empty(0, dtype=torch.uint8).set_(storage).to(device, copy=True)
            storages[storage._cdata] = whole.untyped_storage()
        tensor = torch.empty(0, dtype=value.dtype, device=device)
        tensor.set_(storages[storage._cdata], value.storage_offset(), value.shape, value.stride())
        tensor = tensor.conj() if value.is_conj() else tensor
        return tensor.requires_grad_(value.requires_grad)

    return tree_map(move, values)


def tensors_in(values):
    return [each for each in tree_leaves(values) if isinstance(each, torch.Tensor)]


def observed(outputs, inputs=()):
    """Each output's values, its strides, and the inputs whose storage it shares."""
    storages = [each.untyped_storage()._cdata for each in tensors_in(inputs)]

    def observe(output):
        if not isinstance(output, torch.Tensor):
            return output if isinstance(output, int | float | complex) else None, (), ()
        sizes = output.shape if output.numel() else ()
        strides = [stride for size, stride in zip(sizes, output.stride(), strict=False) if size > 1]
        aliases = [i for i, each in enumerate(storages) if each == output.untyped_storage()._cdata]
        return output.detach().cpu().resolve_conj().resolve_neg().clone(), strides, aliases

    return [observe(each) for each in tree_leaves(outputs)]


def gradients(outputs, inputs):
    outputs = [each for each in tensors_in(outputs) if each.requires_grad]
    inputs = [each for each in tensors_in(inputs) if each.requires_grad]
    if not outputs or not inputs:
        return []
    seeded = torch.Generator().manual_seed(1)
    weights = [torch.randn(o.shape, generator=seeded).to(o.dtype).to(o.device) for o in outputs]
    return observed(torch.autograd.grad(outputs, inputs, weights, allow_unused=True))


def op_cases(op, device, options):
    """Yields each case's direction, and a function that runs it."""

    def call(function, sample, backward=False, **more):
        x, args, kwargs = inputs = moved((sample.input, sample.args, sample.kwargs), device)
        if op.name == "tensor_split":
            args = sample.args
        if op.is_factory_function or op.name in ("tril_indices", "triu_indices"):
            kwargs["device"] = device
        outputs = function(x, *args, **kwargs, **more)
        if op.name.startswith(UNINITIALIZED):
            outputs = outputs.detach().zero_() if not backward else ()
        return gradients(outputs, inputs) if backward else observed(outputs, inputs)

    def into_out(sample):
        result = op(*moved((sample.input, *sample.args), device), **moved(sample.kwargs, device))
        if not isinstance(result, torch.Tensor):
            return []
        return call(op, sample, out=result.new_empty(0))

    def samples(**how):
        return itertools.islice(op.sample_inputs("cpu", options.dtype, **how), options.samples)

    if options.dtype not in op.supported_dtypes(options.local):
        return
    for i, sample in enumerate(samples()):
        yield "forward", lambda s=sample: call(op, s)
        if i % 4 == 0 and op.inplace_variant and not sample.broadcasts_input:
            yield "forward", lambda s=sample: call(op.inplace_variant, s)
        if i % 4 == 1 and op.supports_out and not op.is_factory_function:
            yield "forward", lambda s=sample: into_out(s)
    if options.backward and options.dtype in op.supported_backward_dtypes(options.local):
        for sample in samples(requires_grad=True) if op.supports_autograd else ():
            yield "backward", lambda s=sample: call(op, s, backward=True)


def module_cases(info, device, options):
    def call(sample, training, backward):
        arguments = copy.deepcopy(sample.constructor_input)
        module = info.module_cls(*arguments.args, **arguments.kwargs).to(device, options.dtype)
        args, kwargs = moved((sample.forward_input.args, sample.forward_input.kwargs), device)
        with torch.set_grad_enabled(backward):
            outputs = module.train(training)(*args, **kwargs)
        if backward:
            return gradients(outputs, (args, kwargs, list(module.parameters())))
        return observed((outputs, list(module.buffers())), (args, kwargs))

    for training in (False, True):
        samples = info.module_inputs_func(
            info, device="cpu", dtype=options.dtype, requires_grad=True, training=training
        )
        for sample in itertools.islice(samples, options.samples):
            yield "forward", lambda s=sample, t=training: call(s, t, False)
            if options.backward and training:
                yield "backward", lambda s=sample: call(s, True, True)


def optimizer_cases(info, device, options):
    def call(settings):
        starts = [torch.randn(4, 6), torch.randn(6, 3).t()]
        weights = [each.to(device, options.dtype).requires_grad_() for each in starts]
        optimizer = info.optim_cls(weights, **copy.deepcopy(settings))

        def loss():
            optimizer.zero_grad()
            value = sum((each - 1).square().sum() for each in weights)
            value.backward()
            return value

        for _ in range(3):
            optimizer.step(loss)
        return observed(weights)

    for sample in itertools.islice(info.optim_inputs_func(device="cpu"), options.samples):
        off = dict.fromkeys({"foreach", "fused"} & {*info.supported_impls}, False)
        for choice in ({}, *({name: True} for name in off)):
            yield "forward", lambda settings=sample.kwargs | off | choice: call(settings)


def observe_all(folder, device, options):
    """Runs in a child process, and leaves a file for each entry that it has not started on."""
    if device == "farshore":
        import farshore.torch
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    kinds = {"op": op_cases, "module": module_cases, "optim": optimizer_cases}
    everything = entries()
    names = [n for n in everything if not options.names or n.split()[1] in options.names]
    if options.slice:
        names = random.Random(options.seed).sample(names, options.slice)
    for name in names:
        try:
            file = (folder / f"{name},{device}").open("xb")
        except FileExistsError:
            continue
        results = []
        torch.manual_seed(0)
        for direction, case in list(kinds[name.split()[0]](everything[name], device, options)):
            torch.manual_seed(len(results))
            try:
                results.append((direction, case()))
            except Exception as error:
                results.append((direction, f"{type(error).__name__}: {error}"[:300]))
                # This ends the process if the device has faulted.
                torch.ones(1, device=device).cpu()
        with file:
            torch.save(results, file)
    if device == "farshore":
        farshore.torch.session().close()


def difference(wanted, got, dtype):
    if isinstance(got, str):
        return None if isinstance(wanted, str) else f"error: {got}"
    if isinstance(wanted, str):
        return f"no error, where the device itself gives {wanted}"
    if len(wanted) != len(got):
        return "WRONG VALUE: another number of results"
    layouts = None
    for i, (a, b) in enumerate(zip(wanted, got, strict=True)):
        rtol, atol = TOLERANCES[dtype]
        try:
            torch.testing.assert_close(b[0], a[0], rtol=rtol, atol=atol, equal_nan=True)
        except (AssertionError, TypeError) as error:
            return f"WRONG VALUE in result {i}: {' '.join(str(error).split())[:200]}"
        if a[1:] != b[1:]:
            layouts = f"strides or aliases: result {i} has {b[1:]}, not {a[1:]}"
    return layouts


def compare(folder, options):
    """Returns the count of entries in each direction, and the worst difference of each miss."""
    counts, misses = collections.Counter(), {}
    for path in sorted(folder.glob(f"*,{options.local}")):
        name = path.name.rpartition(",")[0]
        remote = folder / f"{name},farshore"
        if not path.stat().st_size:
            print(f"{name}: left out, since it ends the local process")
            continue
        wanted = torch.load(path)
        crashed = [(direction, "it ended the process or the session") for direction, _ in wanted]
        got = torch.load(remote) if remote.stat().st_size else crashed
        counts.update({direction for direction, _ in wanted})
        for i, ((direction, a), (_, b)) in enumerate(zip(wanted, got, strict=True)):
            problem = difference(a, b, options.dtype)
            if problem and ((name, direction) not in misses or "WRONG" in problem):
                misses[name, direction] = f"case {i}: {problem}"
    return counts, misses


def observe_in_children(folder, device):
    """Starts another child after a crash, as long as each gets further."""
    command = [sys.executable, *sys.argv, "--child", device, folder]
    done = -1
    while done < (done := len(list(folder.glob(f"*,{device}")))):
        # Some samples iterate over sets.
        if subprocess.run(command, env=os.environ | {"PYTHONHASHSEED": "0"}).returncode == 0:
            return
    raise RuntimeError(f"nothing runs on {device}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="such as add or nn.Linear; default: all")
    parser.add_argument("--local", default="cpu", help="the worker's device: cpu or cuda")
    parser.add_argument("--dtype", type=lambda name: getattr(torch, name), default=torch.float32)
    parser.add_argument("--no-backward", dest="backward", action="store_false")
    parser.add_argument("--samples", type=int, help="at most this many of each entry")
    parser.add_argument("--slice", type=int, help="this many entries, picked by --seed")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=1, help="processes on each side")
    parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        return observe_all(pathlib.Path(options.child[1]), options.child[0], options)

    with tempfile.TemporaryDirectory() as name:
        folder, devices = pathlib.Path(name), [options.local, "farshore"] * options.jobs
        with concurrent.futures.ThreadPoolExecutor(len(devices)) as pool:
            list(pool.map(observe_in_children, itertools.repeat(folder), devices))
        counts, misses = compare(folder, options)
    for (name, direction), problem in misses.items():
        print(f"{name}, {direction}, {problem}")
    for direction, count in counts.items():
        matched = count - sum(each == direction for _, each in misses)
        print(f"{direction}: {matched} of {count} entries match")
    return 1 if misses else 0


if __name__ == "__main__":
    sys.exit(main())
