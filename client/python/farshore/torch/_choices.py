"""Composite operators that choose their kernels by `is_cuda`, which this device is not.

Each kernel here makes the choice that the worker's PyTorch would make for its own tensors.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._prims_common import suggest_memory_format

from farshore.torch import _extension

aten = torch.ops.aten

_library = torch.library.Library("aten", "IMPL")
# The devices whose workers run CUDA.
_on_cuda: set[int] = set()
# By device, the state of cuDNN's dropout between an RNN's layers. As on CUDA, it is drawn from the
# default generator when it is first needed, and again after each seed.
dropout_states: dict[int, Tensor] = {}

# cuDNN's numbers for the kinds of RNN.
_RNN_MODES = {"rnn_relu": 0, "rnn_tanh": 1, "lstm": 2, "gru": 3}


def _override(operator: Any, kernel: Callable[..., Any]) -> None:
    """Where `kernel` returns None, the operator falls apart as it would have."""

    @_extension.untraced
    def choose(*arguments: Any) -> Any:
        result = kernel(*arguments)
        if result is None:
            return operator._op_dk(torch._C.DispatchKey.CompositeImplicitAutograd, *arguments)
        return result

    for key in ("AutogradPrivateUse1", "PrivateUse1"):
        _library.impl(operator, choose, key)


def _has_cudnn(x: Tensor) -> bool:
    return x.device.index in _on_cuda and torch.backends.cudnn.enabled and x.numel() > 0


def _batch_norm(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    mean: Tensor | None,
    variance: Tensor | None,
    training: bool,
    momentum: float,
    eps: float,
    cudnn: bool,
) -> Tensor | None:
    if weight is None or bias is None or not (cudnn and _has_cudnn(x)):
        return None
    dtypes_fit = weight.dtype == (torch.float32 if x.dtype == torch.float16 else x.dtype)
    statistics_fit = (mean is None) == (variance is None) and (training or mean is not None)
    sizes_fit = x.ndim >= 3 and x.shape[0] <= (880801 if training else 65535)
    if x.dtype == torch.bfloat16 or not (dtypes_fit and statistics_fit and sizes_fit):
        return None
    if x.numel() >= 2**31 - 1 or weight.shape != x.shape[1:2]:
        return None
    x = x.contiguous(memory_format=suggest_memory_format(x))
    parameters = [each if each is None else each.contiguous() for each in (bias, mean, variance)]
    result: Tensor = aten.cudnn_batch_norm(
        x, weight.contiguous(), *parameters, training, momentum, eps
    )[0]
    return result


def _group_norm(x: Tensor, *rest: Any) -> Tensor | None:
    """PyTorch would pass this device channels-last input, and then a contiguous gradient."""
    memory_format = suggest_memory_format(x)
    if memory_format == torch.contiguous_format:
        return None
    result: Tensor = aten.group_norm(x.contiguous(), *rest)
    return result if x.device.index in _on_cuda else result.contiguous(memory_format=memory_format)


def _dropout_state(device: torch.device, dropout: float) -> Tensor:
    if device.index not in dropout_states:
        seed = int(torch.empty((), dtype=torch.int64, device=device).random_())
        dropout_states[device.index] = aten._cudnn_init_dropout_state(
            dropout, True, seed, dtype=torch.uint8, device=device
        )
    return dropout_states[device.index]


def _cudnn_rnn(
    mode: int,
    x: Tensor,
    batch_sizes: Sequence[int],
    state: Tensor | Sequence[Tensor],
    weights: Sequence[Tensor],
    has_biases: bool,
    layers: int,
    dropout: float,
    training: bool,
    bidirectional: bool,
    batch_first: bool = False,
) -> tuple[Tensor, ...] | None:
    if not _has_cudnn(x) or not x.is_floating_point():
        return None
    states = [state] if isinstance(state, Tensor) else list(state)
    if torch.is_autocast_enabled(_extension.NAME) and x.dtype != torch.float64:
        dtype = torch.get_autocast_dtype(_extension.NAME)
        x, states, weights = (
            x.to(dtype),
            [s.to(dtype) for s in states],
            [w.to(dtype) for w in weights],
        )
    hidden, cell = states[0], states[1] if len(states) > 1 else None
    width = states[-1].shape[2]
    projected = hidden.shape[2] if hidden.shape[2] != width else 0
    results = aten._cudnn_rnn(
        *(x, weights, (4 if has_biases else 2) + bool(projected), None, hidden, cell),
        *(mode, width, projected, layers, batch_first, dropout, training, bidirectional),
        batch_sizes,
        _dropout_state(x.device, dropout) if training and dropout > 0 else None,
    )
    return tuple(results[: 1 + len(states)])


def _rnn(mode: int, x: Tensor, *rest: Any) -> tuple[Tensor, ...] | None:
    return _cudnn_rnn(mode, x, (), *rest)


def _packed_rnn(mode: int, x: Tensor, sizes: Tensor, *rest: Any) -> tuple[Tensor, ...] | None:
    return _cudnn_rnn(mode, x, sizes.tolist(), *rest)


def _plus(gates: Tensor, bias: Tensor | None) -> Tensor:
    return gates if bias is None else gates + bias


def _lstm_cell(
    inputs: Tensor,
    hiddens: Tensor,
    cell: Tensor,
    input_bias: Tensor | None = None,
    hidden_bias: Tensor | None = None,
) -> tuple[Tensor, ...]:
    gates = _plus(inputs, input_bias) + _plus(hiddens, hidden_bias)
    admit, forget, candidate, output = gates.chunk(4, 1)
    cell = forget.sigmoid() * cell + admit.sigmoid() * candidate.tanh()
    return output.sigmoid() * cell.tanh(), cell, gates


def _gru_cell(
    inputs: Tensor,
    hiddens: Tensor,
    hidden: Tensor,
    input_bias: Tensor | None = None,
    hidden_bias: Tensor | None = None,
) -> tuple[Tensor, ...]:
    x, h = _plus(inputs, input_bias).chunk(3, 1), _plus(hiddens, hidden_bias).chunk(3, 1)
    reset, update = (x[0] + h[0]).sigmoid(), (x[1] + h[1]).sigmoid()
    candidate = (x[2] + reset * h[2]).tanh()
    return (hidden - candidate) * update + candidate, inputs


@functools.cache
def _register_for(cuda: bool) -> None:
    if not cuda:
        # PyTorch calls these on any device but the CPU, and only CUDA has them.
        _override(aten._thnn_fused_lstm_cell.default, _lstm_cell)
        _override(aten._thnn_fused_gru_cell.default, _gru_cell)
        return
    _override(aten.batch_norm.default, _batch_norm)
    for name, mode in _RNN_MODES.items():
        _override(getattr(aten, name).input, functools.partial(_rnn, mode))
        _override(getattr(aten, name).data, functools.partial(_packed_rnn, mode))


def register(index: int, cuda: bool) -> None:
    """Call it as each device's session opens."""
    if cuda:
        _on_cuda.add(index)
    _register_for(cuda)


_override(aten.group_norm.default, _group_norm)
