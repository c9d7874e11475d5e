"""How a checkpoint's named objects become Python objects again."""

import ast
import json
from collections.abc import Mapping

import numpy as np

from farshore import _array, _dtypes, _graph, _handles, _kernel, _model, _object, _tensor
from farshore.v1 import checkpoint_service_pb2

Saved = _array.Array | _kernel.Kernel | _graph.Graph | _tensor.Tensor | _model.Model

# The format of the JSON in NamedObject.note. The note describes an array even if the contract
# lacks its dtype, and it is all that release 0.2.0's client reads.
_NOTE_FORMAT = "python 1"


def describe(thing: Saved, owner: _object.Owner) -> checkpoint_service_pb2.NamedObject:
    if not isinstance(thing, Saved):
        raise TypeError(
            f"a checkpoint names arrays, tensors, kernels, graphs and models, not {thing!r}"
        )
    number = thing._number_in(owner._queue)
    if isinstance(thing, _kernel.Kernel):
        return checkpoint_service_pb2.NamedObject(program=number)
    if isinstance(thing, _tensor.Tensor):
        return checkpoint_service_pb2.NamedObject(tensor=number)
    if isinstance(thing, _model.Model):
        return checkpoint_service_pb2.NamedObject(model=number)
    if isinstance(thing, _graph.Graph):
        return checkpoint_service_pb2.NamedObject(graph=number, parameters=thing._indices)
    named = checkpoint_service_pb2.NamedObject(**thing._range(owner._queue))
    if dtype := thing._declared_dtype or _array.contract_dtype(thing.dtype):
        named.dtype = dtype
        named.shape.extend(thing.shape)
    descr = repr(np.lib.format.dtype_to_descr(thing.dtype))
    note = {"format": _NOTE_FORMAT, "dtype": descr, "shape": thing.shape, "offset": thing.offset}
    named.note = json.dumps(note)
    return named


def restore(
    objects: Mapping[str, checkpoint_service_pb2.NamedObject], owner: _object.Owner
) -> dict[str, Saved]:
    """An object with several names lives until the last of them is freed."""
    slots: dict[tuple[_handles.Kind, int], _handles.Slot] = {}

    def handle(kind: _handles.Kind, number: int) -> _handles.Handle:
        slot = slots.setdefault((kind, number), _handles.Slot(kind, number, owners=0))
        slot.owners += 1
        return _handles.Handle(owner._queue.numbers, slot)

    restored: dict[str, Saved] = {}
    for name, named in objects.items():
        if named.program:
            restored[name] = _kernel.Kernel(owner, handle("program", named.program))
        elif named.tensor:
            restored[name] = _tensor.Tensor(owner, handle("tensor", named.tensor))
        elif named.model:
            restored[name] = _model.Model(owner, handle("model", named.model))
        elif named.graph:
            restored[name] = _graph.Graph(owner, handle("graph", named.graph), named.parameters)
        elif named.buffer:
            restored[name] = _restore_array(named, owner, handle("buffer", named.buffer))
    return restored


def _restore_array(
    named: checkpoint_service_pb2.NamedObject, owner: _object.Owner, handle: _handles.Handle
) -> _array.Array:
    raw = _array.Array(owner, handle, (named.size,), np.dtype(np.uint8), named.offset)
    if named.dtype:
        return raw._as_typed(tuple(named.shape), _dtypes.stored_as(named.dtype), named.dtype)
    if not named.note.startswith(json.dumps({"format": _NOTE_FORMAT})[:-1]):
        return raw
    note = json.loads(named.note)
    dtype = np.lib.format.descr_to_dtype(ast.literal_eval(note["dtype"]))
    return _array.Array(owner, handle, tuple(note["shape"]), dtype, named.offset)
