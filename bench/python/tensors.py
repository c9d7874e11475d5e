"""Times tensor operations beside PyTorch on the same GPU, by the device's clock.

Run it on a machine with both, against a server at FARSHORE_ADDRESS.
"""

import argparse
import statistics
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

import farshore

WARM_UP, REPEATS, LAUNCHES = 2, 7, 10


def median_seconds(once: Callable[[], float]) -> float:
    return statistics.median([once() for _ in range(WARM_UP + REPEATS)][WARM_UP:]) / LAUNCHES


def time_ours(gpu: farshore.Session, work: Callable[[], Any]) -> float:
    def once() -> float:
        # Keep the device busy, so that the span excludes the time to send its work.
        results = [work() for _ in range(LAUNCHES // 2)]
        gpu.flush()
        with gpu.span() as span:
            # Keep the results: the worker never computes one that is freed unread.
            results += [work() for _ in range(LAUNCHES)]
        assert span.seconds is not None
        return span.seconds

    return median_seconds(once)


def time_theirs(work: Callable[[], Any]) -> float:
    def once() -> float:
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        work()
        start.record()
        for _ in range(LAUNCHES):
            work()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end)) / 1000

    return median_seconds(once)


class Comparison:
    """Prints rows, each after checking that both sides give the same values."""

    def __init__(self, gpu: farshore.Session) -> None:
        self._gpu = gpu
        self._rng = np.random.default_rng(1)

    def elementwise(self) -> None:
        (x, tx), (y, ty) = self._on_both(1 << 28), self._on_both(1 << 28)
        self._report("add", lambda: x + y, lambda: tx + ty)
        buffer_sum = self._report("sum", x.sum, tx.sum)
        self._report(
            "chain",
            lambda: ((x * y + x).relu() - y).tanh() * x,
            lambda: ((tx * ty + tx).relu() - ty).tanh() * tx,
        )
        texture, total = farshore.Texture(x.array().reshape(16384, 16384)), self._gpu.zeros(())
        texture_sum = time_ours(self._gpu, lambda: farshore.Reduction("sum")(texture, total))
        print(f"{'texture sum':20} {texture_sum * 1e3:8.3f} ms", end="")
        print(f": {buffer_sum / texture_sum:.2f} of sum's speed")

    def product(self, dtype: str) -> None:
        (a, ta), (b, tb) = (self._on_both(4096, 4096, dtype=dtype) for _ in range(2))
        self._report(f"product, {dtype}", lambda: a @ b, lambda: ta @ tb)

    def convolution(self, dtype: str) -> None:
        """A 3 by 3 layer of ResNet-50."""
        x, tx = self._on_both(64, 56, 56, 64, dtype=dtype)
        w, tw = self._on_both(3, 3, 64, 64, dtype=dtype)
        tx = tx.permute(0, 3, 1, 2)
        tw = tw.permute(3, 2, 0, 1).contiguous(memory_format=torch.channels_last)
        self._report(
            f"convolution, {dtype}",
            lambda: x.op("Conv2D", w, padding="SAME"),
            lambda: torch.conv2d(tx, tw, padding=1).permute(0, 2, 3, 1),
        )

    def _on_both(self, *shape: int, dtype: str = "float32") -> tuple[farshore.Tensor, Any]:
        values = self._rng.random(shape, np.float32).astype(dtype, copy=False)
        return self._gpu.tensor(values), torch.from_numpy(values).cuda()

    def _report(self, name: str, ours: Callable[[], Any], theirs: Callable[[], Any]) -> float:
        got = ours().numpy()
        tolerance = 2e-3 if got.dtype == np.float16 else 1e-3
        np.testing.assert_allclose(got, theirs().cpu().numpy(), tolerance, 1e-5)
        mine, baseline = time_ours(self._gpu, ours), time_theirs(theirs)
        print(f"{name:20} {mine * 1e3:8.3f} ms, PyTorch {baseline * 1e3:8.3f} ms", end="")
        print(f": {baseline / mine:.2f} of its speed", flush=True)
        return mine


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--api", choices=["cuda", "vulkan"], default="cuda")
    parser.add_argument("--products", action="store_true", help="only products and convolutions")
    options = parser.parse_args()
    gpu = farshore.connect(api=options.api)
    print(f"{gpu.device.name}, with {gpu.device.libraries or 'no libraries'}")
    # Neither side rounds float32 to TF32.
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    comparison = Comparison(gpu)
    if not options.products:
        comparison.elementwise()
    for dtype in ("float32", "float16"):
        comparison.product(dtype)
        comparison.convolution(dtype)


if __name__ == "__main__":
    main()
