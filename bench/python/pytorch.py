"""Times PyTorch's models on a cluster's GPU, beside the same code on this machine's own.

Both sides run this file's code, which says "cuda", in processes of their own. The models have
random weights. Needs torchvision and transformers.
"""

import argparse
import contextlib
import itertools
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
import torchvision
import transformers
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

TOKENS = 32


class Work(NamedTuple):
    # Returns a value that both sides should agree on.
    step: Callable[[], float]
    repeats: int
    # How many of the row's units one step has.
    units: int = 1


def training(model: nn.Module, loss_of: Callable[[], Tensor], repeats: int) -> Work:
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4, foreach=True)

    def step() -> float:
        optimizer.zero_grad()
        loss = loss_of()
        loss.backward()
        optimizer.step()
        return loss.item()

    return Work(step, repeats)


def decoding(model: Any, **options: Any) -> Work:
    model = model.to(torch.bfloat16).eval().cuda()
    # Each prompt is longer than the last, so that shapes keep changing as they do in real use.
    lengths = itertools.count(32, 32)

    def step() -> float:
        prompt = (torch.arange(next(lengths)) % 16 + 1)[None].cuda()
        # Flash attention takes no mask, which a static cache needs.
        with contextlib.nullcontext() if options else sdpa_kernel(SDPBackend.FLASH_ATTENTION):
            tokens = model.generate(
                prompt,
                min_new_tokens=TOKENS,
                max_new_tokens=TOKENS,
                do_sample=False,
                pad_token_id=0,
                **options,
            )
        return float(tokens[0, -1])

    return Work(step, 5, TOKENS)


def gpt2() -> Any:
    config = transformers.GPT2Config(resid_pdrop=0, embd_pdrop=0, attn_pdrop=0)
    return transformers.GPT2LMHeadModel(config)


def llama() -> Any:
    config = transformers.LlamaConfig(
        num_hidden_layers=30,
        vocab_size=49152,
        hidden_size=576,
        intermediate_size=1536,
        num_attention_heads=9,
    )
    return transformers.LlamaForCausalLM(config)


def mlp_step() -> Work:
    layers = [nn.Linear(64, 128), nn.Tanh(), nn.Linear(128, 128), nn.Tanh(), nn.Linear(128, 27)]
    model = nn.Sequential(*layers).cuda()
    x, y = torch.randn(32, 64).cuda(), torch.randint(27, (32,)).cuda()
    return training(model, lambda: nn.functional.cross_entropy(model(x), y), 500)


def gpt2_step(autocast: bool = False) -> Work:
    model = gpt2().to("cuda", torch.float32 if autocast else torch.bfloat16)
    x = torch.randint(500, (8, 1024)).cuda()

    def loss() -> Any:
        cast = torch.autocast("cuda", torch.bfloat16, enabled=autocast)
        with cast, sdpa_kernel(SDPBackend.FLASH_ATTENTION):
            return model(x, labels=x, attention_mask=torch.ones_like(x)).loss

    return training(model, loss, 10)


def prefetched(batches: list[Tensor]) -> Iterator[Tensor]:
    """Starts each batch's upload, on a stream of its own, before the step on the one before."""
    side = torch.cuda.Stream()
    ahead = batches[-1].cuda()
    for batch in itertools.cycle(batches):
        torch.cuda.current_stream().wait_stream(side)
        current = ahead
        current.record_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            ahead = batch.cuda(non_blocking=True)
        yield current


def resnet_step(new_batches: bool = False) -> Work:
    model, y = torchvision.models.resnet50().cuda(), torch.randint(1000, (64,)).cuda()
    batches = [torch.randn(64, 3, 224, 224).pin_memory() for _ in range(3)]
    xs = prefetched(batches) if new_batches else itertools.repeat(batches[0].cuda())
    return training(model, lambda: nn.functional.cross_entropy(model(next(xs)), y), 20)


def llama_compiled_token() -> Work:
    config: Any = transformers.CompileConfig()
    # It compiles only for a device that it knows.
    config._compile_all_devices = True
    return decoding(
        llama(), cache_implementation="static", max_cache_len=512, compile_config=config
    )


ROWS: dict[str, Callable[[], Work]] = {
    "mlp_step": mlp_step,
    "gpt2_token": lambda: decoding(gpt2()),
    "llama_token": lambda: decoding(llama()),
    "gpt2_step": gpt2_step,
    "gpt2_step_autocast": lambda: gpt2_step(autocast=True),
    "resnet_step": resnet_step,
    "resnet_step_prefetched": lambda: resnet_step(new_batches=True),
    "llama_compiled_token": llama_compiled_token,
}
# Rows whose local side is another row.
BASELINES = {"llama_compiled_token": "llama_token"}


def report(row: str, seconds: float, value: float) -> None:
    peak = torch.cuda.max_memory_allocated()
    print(json.dumps({"row": row, "ms": 1e3 * seconds, "value": value, "peak": peak}), flush=True)


def measure(rows: list[str]) -> None:
    transformers.logging.set_verbosity_error()
    start = time.perf_counter()
    first = (torch.ones(4, device="cuda") * 3).sum().item()
    report("first_result", time.perf_counter() - start, first)
    for row in rows:
        torch.manual_seed(0)
        step, repeats, units = ROWS[row]()
        for _ in range(2):
            step()
        torch.cuda.reset_peak_memory_stats()
        times = []
        for _ in range(repeats):
            start = time.perf_counter()
            value = step()
            times.append(time.perf_counter() - start)
        report(row, statistics.median(times) / units, value)
        del step


def run_side(launcher: list[str], rows: list[str]) -> dict[str, Any]:
    command = [sys.executable, *launcher, __file__, "--measure", *rows]
    lines = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    return {result["row"]: result for result in map(json.loads, lines.splitlines())}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"of {', '.join(ROWS)}")
    parser.add_argument("--measure", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    rows = options.rows or list(ROWS)
    if options.measure:
        measure(rows)
        return
    local = run_side([], list(dict.fromkeys(BASELINES.get(row, row) for row in rows)))
    remote = run_side(["-m", "farshore.torch"], rows)
    print(f"{'row':24}{'ms':>9}{'local':>9}{'ratio':>7}{'value':>12}{'local':>12}{'memory':>8}")
    for row, ours in remote.items():
        theirs = local[BASELINES.get(row, row)]
        print(
            f"{row:24}{ours['ms']:9.3f}{theirs['ms']:9.3f}{ours['ms'] / theirs['ms']:7.2f}"
            f"{ours['value']:12.5g}{theirs['value']:12.5g}{ours['peak'] / theirs['peak']:8.2f}"
        )


if __name__ == "__main__":
    main()
