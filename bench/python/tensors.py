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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--api", choices=["cuda", "vulkan"], default="cuda")
    gpu = farshore.connect(api=parser.parse_args().api)
    rng = np.random.default_rng(1)
    # Both sides multiply in float32.
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True

    def on_both(*shape: int) -> tuple[farshore.Tensor, Any]:
        values = rng.random(shape, np.float32)
        return gpu.tensor(values), torch.from_numpy(values).cuda()

    def report(name: str, ours: Callable[[], Any], theirs: Callable[[], Any]) -> float:
        np.testing.assert_allclose(ours().numpy(), theirs().cpu().numpy(), 1e-3, 1e-5)
        mine, baseline = time_ours(gpu, ours), time_theirs(theirs)
        print(f"{name:12} {mine * 1e3:8.3f} ms, PyTorch {baseline * 1e3:8.3f} ms", end="")
        print(f": {baseline / mine:.2f} of its speed", flush=True)
        return mine

    (x, tx), (y, ty) = on_both(1 << 28), on_both(1 << 28)
    report("add", lambda: x + y, lambda: tx + ty)
    buffer_sum = report("sum", x.sum, tx.sum)
    report(
        "chain",
        lambda: ((x * y + x).relu() - y).tanh() * x,
        lambda: ((tx * ty + tx).relu() - ty).tanh() * tx,
    )
    (a, ta), (b, tb) = on_both(4096, 4096), on_both(4096, 4096)
    report("product", lambda: a @ b, lambda: ta @ tb)
    (images, their_images), (w, tw) = on_both(64, 56, 56, 64), on_both(3, 3, 64, 64)
    tw = tw.permute(3, 2, 0, 1).contiguous(memory_format=torch.channels_last)
    report(
        "convolution",
        lambda: images.op("Conv2D", w, padding="SAME"),
        lambda: torch.conv2d(their_images.permute(0, 3, 1, 2), tw, padding=1).permute(0, 2, 3, 1),
    )
    texture, total = farshore.Texture(x.array().reshape(16384, 16384)), gpu.zeros(())
    texture_sum = time_ours(gpu, lambda: farshore.Reduction("sum")(texture, total))
    print(
        f"texture sum  {texture_sum * 1e3:8.3f} ms: {buffer_sum / texture_sum:.2f} of sum's speed"
    )


if __name__ == "__main__":
    main()
