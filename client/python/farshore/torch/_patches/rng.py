"""Activation checkpointing without waits: the states that it saves stay on the worker."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

import torch
import torch.utils.checkpoint
from torch.utils._pytree import tree_leaves

from farshore.torch import _choices, _extension, _module, _sessions


def _save(indices: Iterable[int]) -> list[torch.Generator]:
    return [_module.default_generators[index].clone_state() for index in indices]


def _restore(saved: Iterable[torch.Generator]) -> None:
    for generator in saved:
        index = generator.device.index
        _extension.ops.copy_generator(_module.default_generators[index], generator)
        _choices.dropout_states.pop(index, None)


def apply() -> None:
    checkpoint: Any = torch.utils.checkpoint
    get, put = checkpoint.get_device_states, checkpoint.set_device_states
    fork = torch.random.fork_rng

    def get_device_states(*arguments: Any) -> Any:
        devices = {each.device for each in tree_leaves(arguments) if torch.is_tensor(each)}
        indices = sorted(each.index for each in devices if each.type == _extension.NAME)
        return (indices, _save(indices)) if indices else get(*arguments)

    def set_device_states(devices: Any, states: Any, **options: Any) -> None:
        if states and isinstance(states[0], torch.Generator):
            _restore(states)
        else:
            put(devices, states, **options)

    @contextlib.contextmanager
    def fork_rng(
        devices: Any = None, enabled: bool = True, *rest: Any, **options: Any
    ) -> Iterator[None]:
        saved = []
        if enabled and devices and options.get("device_type") == _extension.NAME:
            saved, devices = _save(map(_sessions.index_of, devices)), []
        try:
            with fork(devices, enabled, *rest, **options):
                yield
        finally:
            _restore(saved)

    checkpoint.get_device_states = get_device_states
    checkpoint.set_device_states = set_device_states
    vars(torch.random)["fork_rng"] = fork_rng
