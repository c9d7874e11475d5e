"""Gives nn.TransformerEncoder's results without the nested tensors that this device lacks.

In inference the encoder drops padding by nesting its input, so its result has zeros there.
"""

import functools
import types
from typing import Any, NoReturn

import torch
from torch import Tensor, nn

_library = torch.library.Library("aten", "IMPL")


class _NestingError(NotImplementedError):
    """Carries the mask of the positions that are not padding."""

    def __init__(self, kept: Tensor) -> None:
        super().__init__("farshore has no nested tensors; use a padded tensor and a mask")
        self.kept = kept


def _nest(_: Tensor, mask: Tensor, mask_check: bool = True) -> NoReturn:
    raise _NestingError(mask)


def _forward_padded(encoder: nn.TransformerEncoder, x: Tensor, padding: Tensor) -> Tensor:
    for layer in encoder.layers:
        x = layer(x, src_key_padding_mask=padding)
    x = x.masked_fill(padding[..., None], 0)
    return x if encoder.norm is None else encoder.norm(x)


def apply() -> None:
    """The original `forward` still decides when to nest."""
    original, nesting, padded = nn.TransformerEncoder.forward, _NestingError, _forward_padded

    def forward(self: nn.TransformerEncoder, src: Tensor, *rest: Any, **options: Any) -> Tensor:
        try:
            return original(self, src, *rest, **options)
        except nesting as error:
            return padded(self, src, ~error.kept)

    # TorchScript reads the original's source, but looks its names up in the wrapper's globals.
    wrapper = types.FunctionType(
        forward.__code__, original.__globals__, closure=forward.__closure__
    )
    nn.TransformerEncoder.forward = functools.update_wrapper(wrapper, original)  # type: ignore[method-assign]
    _library.impl("_nested_tensor_from_mask", _nest, "PrivateUse1")
