"""torch.compile: each graph is recorded as it first runs, and is one operation from then on."""

import functools
import operator
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import fx
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.partitioners import default_partition
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils._pytree import tree_leaves
from torch.utils.checkpoint import CheckpointPolicy

from farshore.torch import _extension

aten = torch.ops.aten


def _tensors_of(node: Any, key: str = "val") -> list[torch.Tensor]:
    value = node.meta.get(key) if isinstance(node, fx.Node) else None
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, torch.Tensor)]


def _storages_of(nodes: Iterable[Any]) -> set[StorageWeakRef]:
    return {StorageWeakRef(each.untyped_storage()) for node in nodes for each in _tensors_of(node)}


def _update_in_place(graph: fx.Graph) -> None:
    """Turns `x.copy_(f(x))` back into `f_(x)`, so that a cache's update does not copy it twice."""
    nodes = list(graph.nodes)
    reads = [_storages_of(node.all_input_nodes) for node in nodes]
    for copy in graph.find_nodes(op="call_function", target=aten.copy_.default):
        x, update = copy.args[:2]
        if not isinstance(update.target, torch._ops.OpOverload) or update.args[:1] != (x,):
            continue
        family = getattr(aten, update.target.overloadpacket.__name__ + "_", None)
        in_place = getattr(family, update.target._overloadname, None)
        before, after = x.meta["val"], update.meta["val"]
        if not in_place or update.target.is_view or before.dtype != after.dtype:
            continue
        later = range(nodes.index(update) + 1, len(nodes))
        old = _storages_of([x])
        old_is_needed = any(reads[i] & old for i in later if nodes[i] is not copy)
        overlaps = old & _storages_of(tree_leaves((update.args[1:], update.kwargs)))
        if not (old_is_needed or overlaps or reads[-1] & _storages_of([update])):
            update.target = in_place
            copy.replace_all_uses_with(update)
            graph.erase_node(copy)


def _can_replay(graph: fx.Graph) -> bool:
    """A replay runs only the device's part, so the host's must be a function of the signature."""
    for node in graph.nodes:
        on_host = any(each.device.type != _extension.NAME for each in _tensors_of(node))
        if node.op == "placeholder":
            if not isinstance(node.meta.get("val"), torch.Tensor | torch.SymInt | int):
                return False
        elif isinstance(node.target, torch._ops.OpOverload):
            random = torch.Tag.nondeterministic_seeded in node.target.tags
            if node.target.namespace not in ("aten", "prims") or "print" in node.target.name():
                return False
            if on_host and (random or node.target._schema.is_mutable):
                return False
        elif isinstance(node.target, torch._ops.HigherOrderOperator):
            return False
    return True


class _Graph:
    """Takes a list of the arguments, and may empty it, as AOTAutograd allows."""

    def __init__(self, module: fx.GraphModule, _: Any, inference: bool = False) -> None:
        self._boxed_call = True
        if inference:
            _update_in_place(module.graph)
        # Tracing can get strides wrong, since it does not know the worker's kernels.
        for view in (aten.view.default, aten._unsafe_view.default):
            for node in module.graph.find_nodes(op="call_function", target=view):
                node.target = aten.reshape.default
        module.graph.set_codegen(fx.graph._BoxedCodeGen())
        module.recompile()
        self._module = module
        self._recordings = torch.classes.farshore.CompiledGraph()
        self._replayable = _can_replay(module.graph)
        # For each output, whether it is a tensor, an integer or None.
        self._kinds: list[type] = []

    def __call__(self, arguments: list[Any]) -> list[Any]:
        if self._replayable:
            tensors = [each for each in arguments if isinstance(each, torch.Tensor)]
            integers = [each for each in arguments if isinstance(each, int)]
            if replayed := self._recordings.run(tensors, integers):
                arguments.clear()
                values = {torch.Tensor: iter(replayed[0]), int: iter(replayed[1])}
                return [next(values[kind]) if kind in values else None for kind in self._kinds]
            del tensors
        try:
            outputs = list(self._module(arguments))
            kinds = [torch.Tensor if torch.is_tensor(each) else type(each) for each in outputs]
            if self._replayable and {*kinds} <= {torch.Tensor, int, type(None)}:
                self._kinds = kinds
                self._recordings.finish(
                    [each for each in outputs if torch.is_tensor(each)],
                    [each for each in outputs if type(each) is int],
                )
            return outputs
        finally:
            _extension.ops.abandon_capture()


def _partition(joint: fx.GraphModule, *rest: Any, **options: Any) -> Any:
    """Keeps a checkpointed region's random numbers, which PyTorch redraws only on its devices."""
    for node in joint.graph.nodes:
        random = torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())
        if random and "recompute" in node.meta:
            for each in (node, *(user for user in node.users if user.target is operator.getitem)):
                each.meta["recompute"] = CheckpointPolicy.MUST_SAVE
    return default_partition(joint, *rest, **options)


def backend(module: fx.GraphModule, inputs: list[Any], **_: Any) -> Callable[..., Any]:
    compiler = aot_autograd(
        fw_compiler=_Graph,
        inference_compiler=functools.partial(_Graph, inference=True),
        partition_fn=_partition,
        keep_inference_input_mutations=True,
    )
    compiled: Callable[..., Any] = compiler(module, inputs)
    return compiled


def replace_default_backend() -> None:
    """Inductor still gets the graphs that do not use this device."""
    wrapper: Any = torch._TorchCompileInductorWrapper
    inductor = wrapper.__call__

    @functools.wraps(inductor)
    def choose(self: Any, module: fx.GraphModule, inputs: list[Any], **options: Any) -> Any:
        values = (
            each for node in module.graph.nodes for each in _tensors_of(node, "example_value")
        )
        if any(each.device.type == _extension.NAME for each in values):
            return backend(module, inputs)
        return inductor(self, module, inputs, **options)

    wrapper.__call__ = choose
