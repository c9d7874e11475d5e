"""GPT-2 and ResNet-18 in tinygrad, with the same weights on every device."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import numpy.typing as npt
from tinygrad import Tensor, TinyJit, UOp, nn

CONTEXT = 256
_WIDTH, _HEADS, _VOCABULARY = 768, 12, 50257

Weights = Mapping[str, npt.NDArray[np.float32]]


def random_gpt2_weights() -> Weights:
    """The weights of GPT-2 small, named as in its safetensors file."""
    shapes: dict[str, tuple[int, ...]] = {"wte": (_VOCABULARY, _WIDTH), "wpe": (1024, _WIDTH)}
    shapes["ln_f"] = (_WIDTH,)
    for layer in range(12):
        shapes |= {
            f"h.{layer}.ln_1": (_WIDTH,),
            f"h.{layer}.ln_2": (_WIDTH,),
            f"h.{layer}.attn.c_attn": (_WIDTH, 3 * _WIDTH),
            f"h.{layer}.attn.c_proj": (_WIDTH, _WIDTH),
            f"h.{layer}.mlp.c_fc": (_WIDTH, 4 * _WIDTH),
            f"h.{layer}.mlp.c_proj": (4 * _WIDTH, _WIDTH),
        }
    random = np.random.default_rng(1)
    weights = {}
    for name, shape in shapes.items():
        noise = 0.1 * random.standard_normal(shape, np.float32)
        weights[f"{name}.weight"] = noise + 1 if len(shape) == 1 else noise
        weights[f"{name}.bias"] = np.zeros(shape[-1], np.float32)
    return weights


class Gpt2:
    """Takes one token at a time, and returns the likeliest next one."""

    def __init__(self, weights: Weights) -> None:
        # A product is fastest with the weights of one output side by side.
        self._weights = {
            name: Tensor(np.ascontiguousarray(values.T if ".c_" in name else values)).realize()
            for name, values in weights.items()
            if not name.endswith(("attn.bias", "masked_bias")) or ".c_" in name
        }
        layers = sum(name.endswith("ln_1.weight") for name in weights)
        shape = (2, _HEADS, CONTEXT, _WIDTH // _HEADS)
        self._caches = [Tensor.zeros(shape).contiguous().realize() for _ in range(layers)]
        self._position = 0
        self._step = TinyJit(self._forward)

    def __call__(self, token: int) -> int:
        word = UOp.variable("word", 0, _VOCABULARY - 1).bind(token)
        position = UOp.variable("position", 0, CONTEXT - 1).bind(self._position)
        self._position += 1
        return int(self._step(word, position).item())

    def _forward(self, word: UOp, position: UOp) -> Tensor:
        words, places = self._weights["wte.weight"], self._weights["wpe.weight"]
        x = words[word : word + 1] + places[position : position + 1]
        for layer, cache in enumerate(self._caches):
            mixed = self._linear(self._norm(x, f"h.{layer}.ln_1"), f"h.{layer}.attn.c_attn")
            parts = mixed.reshape(3, _HEADS, 1, -1).contiguous()
            cache[:, :, position : position + 1].assign(parts[1:]).realize()
            keys, values = (cache[side][:, : position + 1] for side in range(2))
            attended = parts[0].scaled_dot_product_attention(keys, values).reshape(1, _WIDTH)
            x = x + self._linear(attended, f"h.{layer}.attn.c_proj")
            wide = self._linear(self._norm(x, f"h.{layer}.ln_2"), f"h.{layer}.mlp.c_fc").gelu()
            x = (x + self._linear(wide, f"h.{layer}.mlp.c_proj")).contiguous()
        return (self._norm(x, "ln_f") @ words.T).argmax().realize()

    def _linear(self, x: Tensor, name: str) -> Tensor:
        return x.linear(self._weights[f"{name}.weight"].T, self._weights[f"{name}.bias"])

    def _norm(self, x: Tensor, name: str) -> Tensor:
        return x.layernorm() * self._weights[f"{name}.weight"] + self._weights[f"{name}.bias"]


def _convolution(inputs: int, outputs: int, size: int, stride: int) -> list[Any]:
    convolve = nn.Conv2d(inputs, outputs, size, stride, padding=size // 2, bias=False)
    return [convolve, nn.BatchNorm(outputs)]


class _Residual:
    def __init__(self, inputs: int, outputs: int) -> None:
        stride = outputs // inputs
        self.main = [*_convolution(inputs, outputs, 3, stride), Tensor.relu]
        self.main += _convolution(outputs, outputs, 3, 1)
        self.shortcut = _convolution(inputs, outputs, 1, stride) if stride > 1 else []

    def __call__(self, x: Tensor) -> Tensor:
        return (x.sequential(self.main) + x.sequential(self.shortcut)).relu()


def resnet18_trainer(batch: int) -> Callable[[], float]:
    """Returns a function that takes one step on a fixed batch, and returns the loss."""
    Tensor.manual_seed(1)
    widths = [64, 64, 64, 128, 128, 256, 256, 512, 512]
    layers = [
        *_convolution(3, 64, 7, 2),
        lambda x: x.relu().max_pool2d(3, stride=2, padding=1),
        *map(_Residual, widths, widths[1:]),
        lambda x: x.mean((2, 3)),
        nn.Linear(512, 1000),
    ]
    optimizer = nn.optim.SGD(nn.state.get_parameters(layers), lr=0.001, momentum=0.9)
    random = np.random.default_rng(1)
    images = Tensor(random.standard_normal((batch, 3, 224, 224), np.float32)).realize()
    labels = Tensor(random.integers(1000, size=batch, dtype=np.int32)).realize()

    @TinyJit
    def step(images: Tensor, labels: Tensor) -> Tensor:
        optimizer.zero_grad()
        loss = images.sequential(layers).sparse_categorical_crossentropy(labels).backward()
        return loss.realize(*optimizer.schedule_step())

    return lambda: float(step(images, labels).item())
