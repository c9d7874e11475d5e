"""Whole programs on the device, each in a process of its own."""

import json
import os
import pathlib
import signal
import subprocess
import sys
import textwrap

import pytest
from processes import resident_bytes
from proxy import Proxy
from support import EXAMPLES
from torch_support import IGNORE_OTHERS_WARNINGS, ON_GPU, WITH_TORCH, torch_cluster  # noqa: F401

import farshore

pytestmark = IGNORE_OTHERS_WARNINGS
HERE = pathlib.Path(__file__).parent
FAST = {"FARSHORE_TORCH_LINK": "fast"}


@pytest.fixture
def script(tmp_path):
    def write(text):
        (path := tmp_path / "script.py").write_text(textwrap.dedent(text))
        return path

    return write


@pytest.fixture
def unedited(torch_cluster, script):  # noqa: F811
    """Runs a script that says "cuda", and returns its last line, which is JSON."""

    def run(text, *arguments, flags=()):
        command = ("-m", "farshore.torch", *flags, script(text), *arguments)
        output = torch_cluster.output_of(*command, **FAST)
        return json.loads(output.splitlines()[-1])

    return run


def test_a_python_operator_for_cuda_runs_on_the_device(unedited):
    assert unedited("""
        import torch

        @torch.library.custom_op("tests::twice", mutates_args=(), device_types="cuda")
        def twice(x: torch.Tensor) -> torch.Tensor:
            return x + x

        print(twice(torch.ones(2, device="cuda")).tolist())
    """) == [2, 2]


def test_cuda_means_the_device(unedited):
    results = unedited("""
        import io, json, torch
        from torch import nn

        def refusal(attempt):
            try:
                attempt()
            except NotImplementedError as error:
                return str(error)

        device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        torch.backends.cudnn.benchmark = torch.backends.cuda.matmul.allow_tf32 = True
        torch.cuda.set_device(0)
        model, x = nn.Conv1d(2, 2, 1).cuda(), torch.ones(1, 2, 3).to("cuda:0")
        scaler = torch.cuda.amp.GradScaler()
        with torch.cuda.amp.autocast():
            half = [model(x).dtype == torch.float16, torch.is_autocast_enabled()]
            scaler.scale(model(x).float().sum() / 1024).backward()
        with torch.device("cuda"):
            made = [nn.Linear(1, 1).weight]
        file = io.BytesIO()
        torch.save(x, file)
        generator = torch.Generator(device="cuda").manual_seed(1)
        made += [
            torch.randn(2, device=device, generator=generator),
            torch.tensor([1], device="cuda"),
            torch.zeros_like(x.cpu(), device=device),
            torch.ones(1).new_full((1,), 2, device="cuda"),
            torch.load(io.BytesIO(file.getvalue())),
            torch.compile(lambda: torch.arange(3, device="cuda").to(device) + 1, fullgraph=True)(),
            model.weight.grad,
        ]
        torch.cuda.synchronize()
        print(json.dumps({
            "checks": [
                *half, device.type == "cuda", x.cuda() is x.to(device) is x, not x.cpu().is_cuda,
                isinstance(torch.default_generator, torch.Generator), b"cuda:0" in file.getvalue(),
                torch.cuda.device_count() == 1, torch.cuda.max_memory_allocated() > 0,
                torch.cuda.get_device_properties(0).total_memory > 0,
                *(each.is_cuda and each.device.type == "farshore" for each in made),
            ],
            "refusals": [
                refusal(lambda: torch.distributed.init_process_group("nccl")),
                refusal(torch.cuda.CUDAGraph),
                refusal(lambda: torch.eye(2).to_sparse().cuda()),
            ],
        }))
    """)
    assert results["checks"] == [True] * 18
    for refusal, name in zip(results["refusals"], ["NCCL", "CUDAGraph", "sparse"], strict=True):
        assert name in refusal


def test_the_older_and_rarer_ways_to_say_cuda_work(unedited):
    failed = unedited(
        """
        import copy, io, json, warnings, torch
        from torch import nn

        class Square(torch.autograd.Function):
            @staticmethod
            @torch.amp.custom_fwd(device_type="cuda", cast_inputs=torch.float32)
            def forward(context, x):
                return x * x

        def custom_functions():
            with torch.autocast("cuda"):
                return Square.apply(torch.tensor(300.0).cuda().half()).item() == 90000

        def compiled_branches():
            torch.compiler.reset()
            torch.compiler.cudagraph_mark_step_begin()
            sign = torch.compile(lambda x: x if x.is_cuda else -x, fullgraph=True)
            return sign(torch.ones(1).cuda()).item() == 1

        def compiled_optimizers():
            weight = torch.zeros(2, device="cuda", requires_grad=True)
            weight.sum().backward()
            step = torch.compile(torch.optim.Adam([weight], 0.5).step)
            for _ in range(3):
                step()
            return (weight + 1.5).abs().max().item() < 1e-4

        def cudnn_flags():
            with torch.backends.cudnn.flags(enabled=False):
                return not torch.backends.cudnn.enabled

        def tensor_types():
            kind = torch.cuda.FloatTensor
            x, y = kind([1, 2]), torch.ones(2).long().type(kind)
            torch.set_default_tensor_type(kind)
            z = torch.ones(2)
            torch.set_default_tensor_type(torch.FloatTensor)
            return (
                (x + y + z).tolist() == [3, 4] and isinstance(y, kind) and not torch.ones(1).is_cuda
                and torch.ones(1).type(x.type()).is_cuda and not isinstance(x.cpu(), kind))

        def files():
            plain, scripted = io.BytesIO(), io.BytesIO()
            torch.save(torch.ones(1), plain)
            plain.seek(0)
            x = torch.load(plain, map_location=lambda storage, _: storage.cuda(0))
            if hasattr(torch.jit, "script"):
                torch.jit.save(torch.jit.script(nn.Linear(1, 1)), scripted)
                scripted.seek(0)
                x = torch.jit.load(scripted, map_location="cuda")(x)
            return x.is_cuda

        def data_parallel():
            model, x, close = nn.Linear(3, 2), torch.randn(5, 3), []
            model(x).square().sum().backward()
            for devices in ([0], [0, 1]):
                far = copy.deepcopy(model).cuda()
                nn.DataParallel(far, devices)(x).square().sum().backward()
                close.append(torch.allclose(far.weight.grad.cpu(), model.weight.grad, atol=1e-4))
            return all(close)

        def profiling():
            kinds = torch.profiler.ProfilerActivity
            with warnings.catch_warnings(record=True) as warned:
                with torch.profiler.profile(activities=[kinds.CPU, kinds.CUDA]) as profile:
                    torch.ones(1).cuda().neg()
            said = [str(each.message) for each in warned]
            return "aten::neg" in profile.key_averages().table() and "remote GPU" in str(said)

        def only_the_devices_asked_for():
            try:
                torch.ones(1, device="cuda:2")
            except RuntimeError as error:
                return "--count" in str(error)

        def child(_):
            assert torch.ones(1, device="cuda:1").item() == 1
            assert torch.cuda.mem_get_info()[1] == 1 << 30

        def spawning():
            return torch.multiprocessing.spawn(child) is None

        if __name__ == "__main__":
            checks = [
                custom_functions, compiled_branches, compiled_optimizers, cudnn_flags, tensor_types,
                files, data_parallel, profiling, only_the_devices_asked_for, spawning]
            print(json.dumps([check.__name__ for check in checks if not check()]))
        """,
        flags=("--count=2", "--memory=1GiB"),
    )
    assert failed == []


def test_generate_waits_only_for_its_reads_and_compiles(unedited):
    results = unedited("""
        import json, torch, transformers, farshore.torch
        from torch.utils._python_dispatch import TorchDispatchMode

        class Reads(TorchDispatchMode):
            count = 0
            def __torch_dispatch__(self, op, types, arguments=(), options=None):
                tags = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
                masks = op is not torch.ops.aten.index.Tensor or any(
                    each is not None and each.dtype == torch.bool for each in arguments[1])
                self.count += bool(tags & set(op.tags)) and masks
                return op(*arguments, **options or {})

        config = transformers.LlamaConfig(
            num_hidden_layers=2, vocab_size=500, hidden_size=64, intermediate_size=64,
            num_attention_heads=4, num_key_value_heads=2)
        torch.manual_seed(0)
        model, prompt = transformers.LlamaForCausalLM(config).eval(), torch.arange(1, 9)[None]
        options = dict(min_new_tokens=8, max_new_tokens=8, do_sample=False, pad_token_id=0)
        with Reads() as reads:
            wanted = model.generate(prompt, **options)
        model, prompt = model.cuda(), prompt.cuda()
        before = farshore.torch.round_trips()
        tokens = [model.generate(prompt, **options)]
        waits = farshore.torch.round_trips() - before
        compiled = transformers.CompileConfig()
        compiled._compile_all_devices = True
        options |= dict(cache_implementation="static", compile_config=compiled)
        tokens += [model.generate(prompt, **options)]
        print(json.dumps([wanted.tolist(), [each.tolist() for each in tokens], waits, reads.count]))
    """)
    wanted, tokens, waits, reads = results
    assert tokens == [wanted] * 2
    assert 8 <= waits <= reads


@pytest.mark.long
def test_pretrained_models_give_the_cpus_results(unedited, tmp_path):
    results = unedited(
        """
        import json, sys, torch, transformers
        from transformers import AutoModel, AutoModelForCausalLM, AutoTokenizer

        name, text = "distilbert/distilgpt2", "The far shore of the lake"
        model, both = AutoModelForCausalLM.from_pretrained(name), ("cpu", "cuda")
        inputs = AutoTokenizer.from_pretrained(name)(text, return_tensors="pt")
        tokens = [model.to(d).generate(**inputs.to(d), max_new_tokens=20).tolist() for d in both]

        name = "sentence-transformers/all-MiniLM-L6-v2"
        encoder, tokenizer = AutoModel.from_pretrained(name), AutoTokenizer.from_pretrained(name)
        inputs = tokenizer([text, "Short"], padding=True, return_tensors="pt")
        with torch.no_grad():
            states = [encoder.to(d)(**inputs.to(d)).last_hidden_state.cpu() for d in both]
        difference = (states[0] - states[1]).abs().max().item()

        classifier = transformers.AutoModelForSequenceClassification.from_pretrained(name)
        reviews = ["a fine film", "a dull film", "fine acting", "dull acting"] * 4
        data = [{**tokenizer(each), "label": int("fine" in each)} for each in reviews]
        settings = transformers.TrainingArguments(
            sys.argv[1], num_train_epochs=6, learning_rate=2e-4, logging_steps=2, report_to="none",
            save_steps=10, disable_tqdm=True)
        trainer = transformers.Trainer(
            classifier, settings, train_dataset=data, processing_class=tokenizer)
        trainer.train()
        losses = [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]
        print(json.dumps([tokens, difference, losses, classifier.device.type]))
        """,
        tmp_path / "trained",
    )
    tokens, difference, losses, device = results
    assert tokens[0] == tokens[1]
    assert difference < 1e-4
    assert (device, losses[-1] < losses[0] / 2) == ("farshore", True)


@pytest.mark.parametrize(
    ("name", "wanted"),
    [
        ("torch_train.py", "accuracy 1.00"),
        pytest.param("torch_text.py", "lake", marks=pytest.mark.long),
    ],
)
def test_the_examples_run(torch_cluster, name, wanted):  # noqa: F811
    assert wanted in torch_cluster.output_of("-m", "farshore.torch", EXAMPLES / name)


# After ten steps, it prints its session and waits for a line. "resume" starts from there.
TRAINING = """
    import sys, torch, farshore.torch
    from torch import nn

    how = sys.argv[1]
    if how == "kill":
        farshore.torch.configure(recoverable=True, max_replay=0.05)
    saved = farshore.torch.resume("halfway") if how == "resume" else None
    torch.use_deterministic_algorithms(True)
    if not saved:
        torch.manual_seed(1)
    lstm, head = nn.LSTM(4, 16, 2, dropout=0.3), nn.Linear(16, 1)
    model = nn.ModuleList([lstm, head]).to("farshore")
    own = torch.Generator("farshore").manual_seed(2)
    if saved:
        own = saved.pop("generator")
        model.load_state_dict(saved)
    poisoned = torch.ops.aten.silu_(torch.ones(1, dtype=torch.int64, device="farshore"))
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for step in range(10 if saved else 0, 20):
        if step == 10 and not saved:
            if how == "save":
                try:
                    poisoned.item()
                except NotImplementedError:
                    farshore.torch.save("halfway", model.state_dict() | {"generator": own})
            loss.item()
            print(farshore.torch.session().id, flush=True)
            input()
        x = torch.randn(6, 8, 4, device="farshore", generator=own)
        optimizer.zero_grad()
        loss = (head(nn.functional.dropout(lstm(x)[0])) - x[..., :1]).square().mean()
        loss.backward()
        optimizer.step()
    try:
        poisoned.item()
    except NotImplementedError:
        print(loss.item().hex())
"""


def test_training_ends_with_the_same_loss_after_a_drain_a_kill_or_a_checkpoint(cluster, script):
    path = script(TRAINING)
    for _ in range(3):
        cluster.add_worker(*WITH_TORCH)
    losses = {}
    for how, stop in (("save", None), ("drain", signal.SIGTERM), ("kill", signal.SIGKILL)):
        with cluster.python(path, how, **FAST) as process:
            worker = cluster.host_of(process.stdout.readline().strip())
            if stop:
                worker.send_signal(stop)
                worker.wait()
            losses[how] = process.communicate("\n")[0]
    losses["resume"] = cluster.output_of(path, "resume", **FAST)
    assert float.fromhex(losses["save"]) > 0
    assert len(set(losses.values())) == 1, losses


def test_on_a_slow_link_a_model_crosses_once(torch_cluster, script):  # noqa: F811
    path = script("""
        import torch, farshore.torch
        farshore.torch.configure(direct=False)
        torch.manual_seed(0)
        model = torch.nn.Sequential(*(torch.nn.Linear(512, 512) for _ in range(24)))
        wanted = model(torch.ones(512))
        got = model.to("farshore")(torch.ones(512, device="farshore"))
        torch.testing.assert_close(got.cpu(), wanted)
        print(farshore.torch.round_trips())
    """)
    sent = []
    for _ in range(2):
        proxy = Proxy(torch_cluster.address, reply_delay=0.005)
        round_trips = torch_cluster.output_of(
            path, FARSHORE_ADDRESS=proxy.address, FARSHORE_TORCH_LINK=""
        )
        proxy.close()
        sent.append(proxy.bytes_passed["requests"])
    size = 24 * 513 * 512 * 4
    assert sent[0] > size > 100 * sent[1]
    assert int(round_trips) <= 3


def test_a_seeded_slice_of_pytorchs_samples_matches(torch_cluster):  # noqa: F811
    local = ("--local", "cuda" if ON_GPU else "cpu")
    output = torch_cluster.output_of(
        HERE / "torch_samples.py", *local, "--slice=80", "--samples=8", **FAST
    )
    assert "forward" in output


@pytest.mark.long
def test_memory_stays_flat_while_shapes_change(torch_cluster, script):  # noqa: F811
    training = script("""
        import torch
        from torch import nn

        layers = [nn.Linear(8, 16), nn.LayerNorm(16), nn.Tanh(), nn.Linear(16, 1)]
        model = nn.Sequential(*layers).cuda()
        optimizer = torch.optim.Adam(model.parameters())
        for step in range(12001):
            optimizer.zero_grad()
            shape = 1 + step % 101, 1 + step % 103, 8
            model(torch.randn(shape, device="cuda")).square().mean().backward()
            optimizer.step()
            if step in (2000, 12000):
                print(torch.cuda.memory_allocated(), flush=True)
                input()
    """)
    rounds = []
    with torch_cluster.python("-m", "farshore.torch", training, **FAST) as process:
        for allocated in map(int, process.stdout):
            assert allocated > 0
            on_servers = sum(map(resident_bytes, torch_cluster.pids()))
            rounds.append([resident_bytes(process.pid), on_servers, allocated])
            print(file=process.stdin, flush=True)
    assert process.returncode == 0
    client, servers, device = (after - before for before, after in zip(*rounds, strict=True))
    print(f"growth in KiB: client {client >> 10}, servers {servers >> 10}, device {device >> 10}")
    assert max(client, servers) < 16 << 20
    assert device == 0


def test_devices_list_their_pytorch_and_only_those_are_chosen(cluster):
    cluster.add_worker()
    client = farshore.Client(cluster.address)
    with pytest.raises(farshore.NotFoundError, match="with PyTorch"):
        client.open(pytorch="2.11")
    cluster.add_worker(*WITH_TORCH)
    [version] = {device.pytorch for device in client.devices()} - {""}
    with client.open(pytorch="2.11") as first, client.open(pytorch="2.11") as second:
        assert first.device.pytorch == second.device.pytorch == version
    environment = os.environ | {"FARSHORE_TORCH": WITH_TORCH[1]}
    assert version in subprocess.check_output(["farshore", "doctor"], env=environment, text=True)


def test_a_missing_compiler_is_named(tmp_path):
    empty = {"FARSHORE_CACHE": str(tmp_path / "cache"), "CXX": "no-such-compiler"}
    worker = ["farshore", "worker", "--data-dir", tmp_path / "worker", *WITH_TORCH]
    for command in (worker, [sys.executable, "-c", "import farshore.torch"]):
        run = subprocess.run(command, env=os.environ | empty, capture_output=True, text=True)
        assert run.returncode != 0
        assert "needs a C++20 compiler, and there is no 'no-such-compiler'" in run.stderr
