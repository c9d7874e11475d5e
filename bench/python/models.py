"""Times a model under tinygrad's JIT, on FARSHORE and on a local device, and compares outputs."""

import argparse
import statistics
import time
from collections.abc import Callable

import networks
import numpy as np
from tinygrad import Context, nn

import farshore.tinygrad  # noqa: F401

# The JIT runs, captures, and then builds its graphs.
WARM_UP_STEPS = 3
# "The old lighthouse on the far shore was built by"
PROMPT = (464, 1468, 46371, 319, 262, 1290, 15191, 373, 3170, 416)


def gpt2_generator(weights: networks.Weights) -> Callable[[], float]:
    model = networks.Gpt2(weights)
    for token in PROMPT[:-1]:
        model(token)
    latest = PROMPT[-1]

    def step() -> float:
        nonlocal latest
        latest = model(latest)
        return latest

    return step


def read_weights(path: str) -> networks.Weights:
    tensors = nn.state.safe_load(path)
    return {name.removeprefix("transformer."): each.numpy() for name, each in tensors.items()}


def median_seconds(step: Callable[[], float], count: int, outputs: list[float]) -> float:
    samples = []
    for _ in range(count):
        start = time.perf_counter()
        outputs.append(step())
        samples.append(time.perf_counter() - start)
    return statistics.median(samples)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=["gpt2", "resnet18"])
    parser.add_argument("--baseline", default="CUDA", help="a device of tinygrad's own")
    parser.add_argument("--steps", type=int, default=50)
    parser.add_argument("--batch", type=int, default=32, help="ResNet-18's images in a step")
    parser.add_argument("--weights", help="a safetensors file of GPT-2 small or distilgpt2")
    flags = parser.parse_args()

    def on(device: str) -> Context:
        return Context(DEV=device, TRAINING=int(flags.model == "resnet18"))

    steps, outputs = {}, {}
    for device in (flags.baseline, "FARSHORE"):
        with on(device):
            if flags.model == "resnet18":
                steps[device] = networks.resnet18_trainer(flags.batch)
            elif flags.weights:
                steps[device] = gpt2_generator(read_weights(flags.weights))
            else:
                steps[device] = gpt2_generator(networks.random_gpt2_weights())
            outputs[device] = [steps[device]() for _ in range(WARM_UP_STEPS)]

    seconds = {}
    for device, step in steps.items():
        with on(device):
            seconds[device] = median_seconds(step, flags.steps, outputs[device])
        print(f"{device:10} {seconds[device] * 1e3:9.3f} ms a step: {outputs[device][:16]}")

    ratio = seconds["FARSHORE"] / seconds[flags.baseline]
    print(f"{flags.model} takes {ratio:.2f} times as long on FARSHORE")
    # Two compilers may round differently, which may change a loss but must not change a token.
    tolerance = 1e-3 if flags.model == "resnet18" else 0
    np.testing.assert_allclose(outputs["FARSHORE"], outputs[flags.baseline], rtol=tolerance)
    print(f"all {len(outputs['FARSHORE'])} outputs match")


if __name__ == "__main__":
    main()
