"""Rules for common operators whose meta kernels give other layouts than a real device.

A rule takes whether the worker runs CUDA, and then the operator's arguments, with meta tensors.
If it raises anything, the worker is asked.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch._prims_common import suggest_memory_format

aten = torch.ops.aten

Rule = Callable[..., Any]

_rules: dict[Any, Rule] = {}
_libraries: list[torch.library.Library] = []


def _rule(*operators: Any) -> Callable[[Rule], Rule]:
    def add(rule: Rule) -> Rule:
        _rules.update(dict.fromkeys(operators, rule))
        return rule

    return add


@functools.cache
def register(cuda: bool) -> set[str]:
    """Defines the rules as operators, where the extension finds them. Returns their names."""
    library = torch.library.Library("farshore_cuda" if cuda else "farshore_cpu", "DEF")
    _libraries.append(library)
    for operator, rule in _rules.items():
        name = library.define(str(operator._schema).removeprefix("aten::"))
        library.impl(name, functools.partial(rule, cuda), "CompositeExplicitAutograd")
    return {operator.name() for operator in _rules}


def _require(condition: bool) -> None:
    if not condition:
        raise NotImplementedError


def _like(tensor: Tensor, memory_format: torch.memory_format) -> Tensor:
    return torch.empty(tensor.shape, dtype=tensor.dtype, device="meta", memory_format=memory_format)


def _new(*sizes: int, dtype: torch.dtype) -> Tensor:
    return torch.empty(sizes, dtype=dtype, device="meta")


def _statistics_dtype(cuda: bool, x: Tensor, *parameters: Tensor | None) -> torch.dtype:
    mixed = any(each is not None and each.dtype != x.dtype for each in parameters)
    _require(x.dtype.is_floating_point and (not mixed or x.element_size() == 2))
    return torch.promote_types(x.dtype, torch.float32) if cuda or mixed else x.dtype


def _convolution_format(cuda: bool, x: Tensor, weight: Tensor) -> torch.memory_format:
    formats = {suggest_memory_format(x), suggest_memory_format(weight)} - {torch.contiguous_format}
    if not formats:
        return torch.contiguous_format
    # Only cuDNN keeps to one rule.
    _require(cuda and torch.backends.cudnn.enabled and x.dtype != torch.float64)
    return formats.pop()


@_rule(aten.convolution.default)
def _convolution(cuda: bool, x: Tensor, weight: Tensor, bias: Tensor | None, *rest: Any) -> Tensor:
    transposed, groups = rest[3], rest[5]
    channels_in, channels_out = weight.shape[1] * groups, weight.shape[0]
    if transposed:
        channels_in, channels_out = channels_out, channels_in
    _require(x.ndim == weight.ndim and x.numel() > 0 and x.shape[1] == channels_in)
    _require(weight.shape[0] % groups == 0 and (bias is None or bias.shape == (channels_out,)))
    result = aten.convolution.default(x, weight, bias, *rest)
    _require(result.numel() > 0)
    return _like(result, _convolution_format(cuda, x, weight))


@_rule(aten.convolution_backward.default)
def _convolution_backward(
    cuda: bool, grad: Tensor, x: Tensor, weight: Tensor, *rest: Any
) -> tuple[Tensor | None, ...]:
    memory_format = _convolution_format(cuda, x, weight)
    results = (
        _like(x, memory_format),
        _like(weight, memory_format),
        _new(grad.shape[1], dtype=grad.dtype),
    )
    return tuple(each if wanted else None for each, wanted in zip(results, rest[-1], strict=True))


def _check_channels(x: Tensor, *parameters: Tensor | None) -> None:
    _require(all(each is None or each.shape == x.shape[1:2] for each in parameters))


@_rule(aten.native_batch_norm.default, aten._native_batch_norm_legit.default)
def _batch_norm(cuda: bool, x: Tensor, *rest: Any) -> tuple[Tensor, ...]:
    parameters, training = rest[:4], rest[4]
    _check_channels(x, *parameters)
    _require(x.is_contiguous(memory_format=suggest_memory_format(x)) and x.numel() > 0)
    _require(training or (rest[2] is not None and rest[3] is not None))
    channels, dtype = x.shape[1] if training or cuda else 0, _statistics_dtype(cuda, x, *parameters)
    return torch.empty_like(x), _new(channels, dtype=dtype), _new(channels, dtype=dtype)


@_rule(aten.cudnn_batch_norm.default)
def _cudnn_batch_norm(_: bool, x: Tensor, weight: Tensor, *rest: Any) -> tuple[Tensor, ...]:
    _check_channels(x, weight, *rest[:3])
    training = rest[3]
    # With other layouts, cuDNN may reserve memory for the backward pass.
    _require(not training or suggest_memory_format(x) == torch.contiguous_format)
    _require(weight.dtype == torch.promote_types(x.dtype, torch.float32))
    channels = x.shape[1] if training else 0
    mean, variance = _new(channels, dtype=weight.dtype), _new(channels, dtype=weight.dtype)
    return _like(x, suggest_memory_format(x)), mean, variance, _new(0, dtype=torch.uint8)


@_rule(aten.cudnn_batch_norm_backward.default)
def _cudnn_batch_norm_backward(
    _: bool, x: Tensor, grad: Tensor, weight: Tensor, *rest: Any
) -> tuple[Tensor, ...]:
    return _like(x, suggest_memory_format(x)), torch.empty_like(weight), torch.empty_like(weight)


@_rule(aten.native_layer_norm.default)
def _layer_norm(
    cuda: bool, x: Tensor, shape: list[int], weight: Tensor | None, bias: Tensor | None, _: float
) -> tuple[Tensor, ...]:
    kept = x.ndim - len(shape)
    _require(bool(shape) and kept >= 0 and list(x.shape[kept:]) == shape)
    for each in (weight, bias):
        _require(
            each is None or (list(each.shape) == shape and (each.dtype == x.dtype or not cuda))
        )
    sizes, dtype = (*x.shape[:kept], *[1] * len(shape)), _statistics_dtype(cuda, x, weight, bias)
    return _like(x, torch.contiguous_format), _new(*sizes, dtype=dtype), _new(*sizes, dtype=dtype)


@_rule(aten.log_sigmoid_forward.default)
def _log_sigmoid(cuda: bool, x: Tensor) -> tuple[Tensor, ...]:
    _require(x.dtype.is_floating_point)
    if cuda:
        return torch.empty_like(x), _new(0, dtype=x.dtype)
    return _like(x, torch.contiguous_format), _like(x, torch.contiguous_format)


@_rule(aten.scaled_dot_product_attention.default)
def _attention(
    cuda: bool,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None = None,
    dropout: float = 0.0,
    causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """Has the layout of the kernel that is usually chosen."""
    _require(query.ndim == key.ndim == value.ndim == 4 and query.numel() > 0 < value.numel())
    _require(query.dtype == key.dtype == value.dtype and query.dtype.is_floating_point)
    batch, heads, length, width = query.shape
    _require(key.shape[:3] == value.shape[:3] and (key.shape[0], key.shape[3]) == (batch, width))
    _require(heads % key.shape[1] == 0 if enable_gqa else heads == key.shape[1])
    if mask is not None:
        _require(not causal and mask.dtype in (torch.bool, torch.float32, query.dtype))
        mask.expand(batch, heads, length, key.shape[2])
    shape = (batch, heads, length, value.shape[3])
    if cuda and query.dtype == torch.float32 and heads == key.shape[1]:
        return torch.empty_permuted(shape, (0, 2, 1, 3), dtype=query.dtype, device="meta")
    if shape == query.shape and (query.element_size() == 2 if cuda else dropout == 0):
        return torch.empty_like(query)
    return _new(*shape, dtype=query.dtype)
