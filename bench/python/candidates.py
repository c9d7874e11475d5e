"""Evaluates 200 CUDA kernels, checks each verdict, and shows how well the timings repeat.

Run it against a server at FARSHORE_ADDRESS.
"""

import collections
import itertools
import pathlib
import statistics
import sys
import time

import numpy as np
import numpy.typing as npt

import farshore

SIDE, CANDIDATES = 1024, 200
PRODUCT = (pathlib.Path(__file__).parents[2] / "examples/matmul/matmul.cu").read_text()
# Twenty seconds, so that it ends even if nothing stops it.
STALL = "for (long long start = clock64(); clock64() - start < 40000000000LL;);"

# Each flaw is put before the product's first statement, and should get this verdict.
FLAWS = [
    ("oops", "compile_failed"),
    ("inner -= TILE;", "wrong"),
    # This one would pass if its result buffer still held another candidate's output.
    ("return;", "wrong"),
    ("*(volatile int*)4096 = 1;", "fault"),
    (f"if (blockIdx.x + blockIdx.y == 0) {STALL}", "timeout"),
]
TILES = (4, 8, 16, 32)


def candidate(number: int, tile: int, flaw: str, inputs: npt.NDArray[np.float32]) -> farshore.Task:
    task = farshore.Task(f"tile {tile}", api="cuda", timeout=2)
    source = PRODUCT.replace("  float sum", f"  {flaw}\n  float sum")
    kernel = task.compile(source, "matmul", defines={"TILE": tile, "NUMBER": number})
    a, b, reference = inputs
    c = task.zeros((SIDE, SIDE))
    side = np.uint32(SIDE)
    args = (task.array(a), task.array(b), c, side, side, side)
    launch = (kernel, (SIDE // tile,) * 2, (tile, tile), args)
    task.launch(*launch)
    task.compare(c, reference, rtol=1e-4)
    task.time(*launch)
    return task


def main() -> int:
    a, b = np.random.default_rng(1).random((2, SIDE, SIDE), np.float32)
    inputs = np.stack([a, b, a @ b])
    flaws = itertools.cycle(FLAWS)
    kinds = [next(flaws) if n % 5 == 4 else ("", "succeeded") for n in range(CANDIDATES)]
    tasks = [candidate(n, TILES[n % len(TILES)], flaw, inputs) for n, (flaw, _) in enumerate(kinds)]

    start = time.monotonic()
    job = farshore.Client().submit(tasks)
    job.wait()
    results = list(job.results())
    job.release()
    verdicts = collections.Counter(result.verdict for result in results)
    print(f"{len(results)} candidates in {time.monotonic() - start:.0f} s: {dict(verdicts)}")

    medians: dict[str, dict[int, float]] = collections.defaultdict(dict)
    for result in results:
        if result.succeeded:
            medians[result.name][result.task] = result.timings[0].median
    for name, seconds in medians.items():
        slowest = max(seconds, key=seconds.__getitem__)
        spread = seconds[slowest] / min(seconds.values()) - 1
        print(f"{name:8} {statistics.median(seconds.values()) * 1e6:7.1f} us", end="")
        print(f"; of {len(seconds)}, candidate {slowest} is {spread:.2%} slower than the fastest")

    misjudged = [result for result in results if result.verdict != kinds[result.task][1]]
    for result in misjudged:
        print(f"{result.task} is {result.verdict}, not {kinds[result.task][1]}: {result.message}")
    return 1 if misjudged else 0


if __name__ == "__main__":
    sys.exit(main())
