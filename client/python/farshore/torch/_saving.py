"""Checkpoints of a device's session, with names for its tensors and generators."""

import json
from collections.abc import Mapping

import torch

from farshore import _array, _errors
from farshore.torch import _choices, _extension, _module, _sessions
from farshore.v1 import checkpoint_service_pb2

Saved = torch.Tensor | torch.Generator

# The format of the JSON in NamedObject.note.
_NOTE_FORMAT = "torch 1"
_DROPOUT_STATE = "farshore.torch.dropout_state"


def save(name: str, objects: Mapping[str, Saved], index: int, replace: bool) -> None:
    remote, device = _sessions.get(index), torch.device(_extension.NAME, index)
    everything = dict(objects)
    if index in _choices.dropout_states:
        everything[_DROPOUT_STATE] = _choices.dropout_states[index]
    named, held = {}, []
    for key, thing in everything.items():
        if not isinstance(thing, Saved) or thing.device != device:
            raise _errors.ArgumentError(f"{key!r} is not a tensor or a generator on {device}")
        tensor = thing.get_state().to(device) if isinstance(thing, torch.Generator) else thing
        held.append(tensor := tensor.detach().resolve_conj().resolve_neg())
        note = {
            "format": _NOTE_FORMAT,
            "generator": isinstance(thing, torch.Generator),
            "dtype": str(tensor.dtype).removeprefix("torch."),
            "layout": (tensor.storage_offset(), tensor.shape, tensor.stride()),
        }
        named[key] = checkpoint_service_pb2.NamedObject(
            buffer=_extension.ops.share(tensor),
            size=tensor.untyped_storage().nbytes(),
            note=json.dumps(note),
        )
    # A failure that nothing has reported would otherwise be found only on resuming.
    _module.synchronize(index)
    remote.session._save(name, named, replace)


def resume(name: str, index: int) -> dict[str, Saved]:
    _sessions.configure(index, {"checkpoint": name})
    try:
        remote = _sessions.get(index)
    except _errors.Error:
        _sessions.configure(index, {"checkpoint": ""})
        raise
    device = torch.device(_extension.NAME, index)
    # This also tells the client its seed.
    _module.set_rng_state(_module.get_rng_state(index), index)
    storages: dict[int, torch.UntypedStorage] = {}
    objects: dict[str, Saved] = {}
    for key, named in remote.session._resumed.objects.items():
        if not named.note.startswith(json.dumps({"format": _NOTE_FORMAT})[:-1]):
            continue
        # The extension owns the buffer from here on.
        array = remote.session.take(key)
        assert isinstance(array, _array.Array)
        array._handle.disown()
        if named.buffer not in storages:
            whole = _extension.ops.adopt(index, named.buffer, named.size)
            storages[named.buffer] = whole.untyped_storage()
        note = json.loads(named.note)
        tensor = torch.empty(0, dtype=getattr(torch, note["dtype"]), device=device)
        tensor.set_(storages[named.buffer], *note["layout"])
        objects[key] = (
            torch.Generator(device).set_state(tensor.cpu()) if note["generator"] else tensor
        )
    if isinstance(state := objects.pop(_DROPOUT_STATE, None), torch.Tensor):
        _choices.dropout_states[index] = state
    return objects
