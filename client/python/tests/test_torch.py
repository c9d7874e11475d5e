"""The device, in this process, on confined workers. The CPU gives the expected values."""

import copy
import io
import pickle
import threading

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint
from torch_support import IGNORE_OTHERS_WARNINGS, ON_GPU, torch_cluster  # noqa: F401

import farshore.torch
from farshore.v1 import batch_pb2, ops_pb2, torch_pb2

pytestmark = IGNORE_OTHERS_WARNINGS

FAR = "farshore"
# These have options of their own.
OTHER, SMALL, BLOCKING = "farshore:1", "farshore:2", "farshore:3"
MIB = 1 << 20


@pytest.fixture(scope="module", autouse=True)
def devices(torch_cluster):  # noqa: F811
    farshore.torch.configure(address=torch_cluster.address, link="fast")
    for index, device in enumerate(farshore.Client(torch_cluster.address).devices()):
        farshore.torch.configure(index, worker=device.worker)
    farshore.torch.configure(2, memory=256 * MIB)
    farshore.torch.configure(3, blocking=True)
    torch.backends.cudnn.allow_tf32 = False
    yield
    for index in range(torch.farshore.device_count()):
        farshore.torch.session(index).close()


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def same(got, wanted, tolerance=1e-4):
    assert_close(got, wanted, check_device=False, rtol=tolerance, atol=tolerance)


def round_trips(work):
    before = farshore.torch.round_trips()
    work()
    return farshore.torch.round_trips() - before


def calls_sent(work):
    """The calls and definitions that the extension records for `work`."""
    session = farshore.torch.session()
    torch.farshore.synchronize()
    recorder, chunks = session._queue.recorder, {}

    class Listener:
        release = recorder.release

        def peek(self):
            if chunk := recorder.peek():
                chunks[chunk[0]] = chunk[2]
            return chunk

    session._queue.recorder = Listener()
    try:
        work()
        torch.farshore.synchronize()
    finally:
        session._queue.recorder = recorder
    ops = batch_pb2.SubmitRequest.FromString(b"".join(chunks.values())).ops
    return [op for op in ops if op.HasField("torch_call") or op.HasField("torch_define")]


def test_views_alias_their_base_and_send_nothing():
    x = torch.arange(12.0, device=FAR)
    assert not calls_sent(lambda: x.view(3, 4).t()[1:, ::2].unsqueeze(0).expand(2, 3, 2))
    x.view(3, 4)[1].mul_(2)
    x[::3].view(torch.int32).zero_()
    assert x.tolist() == [0, 1, 2, 0, 8, 10, 0, 14, 8, 0, 10, 11]
    assert x[1:].data_ptr() == x.data_ptr() + 4
    assert x.data_ptr() % 512 == 0


def test_out_is_resized_and_resizing_keeps_values():
    x = torch.randn(3, 4)
    out = torch.empty(0, device=FAR)
    assert torch.add(x.to(FAR).t(), 1, out=out) is out
    same(out, x.t() + 1)
    assert out.stride() == (1, 4)
    grown = torch.arange(3, device=FAR).resize_(1000)
    assert grown[:3].tolist() == [0, 1, 2]
    assert torch.nonzero(grown[:3], out=grown.new_empty(0)).tolist() == [[1], [2]]


@pytest.mark.parametrize(
    "dtype",
    [
        "bool",
        "uint8",
        "int8",
        "int16",
        "int32",
        "int64",
        "uint16",
        "float16",
        "bfloat16",
        "float64",
        "complex64",
        "complex128",
        "float8_e4m3fn",
    ],
)
def test_each_dtype_converts_both_ways(dtype):
    x, dtype = torch.tensor([[0.0, 1, 2], [3, 4, 6]]).t(), getattr(torch, dtype)
    for far in (x.to(FAR).to(dtype), x.to(FAR, dtype)):
        assert far.stride() == x.stride()
        assert far.cpu().to(torch.complex64).tolist() == x.to(dtype).to(torch.complex64).tolist()


def test_conjugate_and_expanded_tensors_copy_by_value():
    z = torch.randn(4, dtype=torch.complex64)
    same(z.conj().to(FAR).cpu(), z.conj())
    same(z.to(FAR).conj().imag.cpu(), -z.imag)
    same(torch.empty(3, 4, dtype=z.dtype).copy_(z.to(FAR).conj()), z.conj().expand(3, 4))
    target = torch.zeros(3, 8, device=FAR)
    target[:, ::2] = z.real
    same(target[:, ::2], z.real.expand(3, 4))


def test_shapes_may_depend_on_data():
    for values in ([1, 0, 3], [0, 0, 5]):
        x = torch.tensor(values, device=FAR)
        assert x[x > 0].tolist() == [value for value in values if value]
        assert x.unique().tolist() == sorted(set(values))
    assert x[torch.tensor([2, 0])].tolist() == [5, 0]
    assert repr(x) == "tensor([0, 0, 5], device='farshore:0')"


def gradients_match(model, *inputs, tolerance=1e-4):
    far = copy.deepcopy(model).to(FAR)
    outputs = []
    for each, device in ((model, "cpu"), (far, FAR)):
        output = each(*(x.to(device) for x in inputs))
        outputs.append(output := output[0] if isinstance(output, tuple) else output)
        (output.data if isinstance(output, tuple) else output).sin().sum().backward()
    same(outputs[1], outputs[0], tolerance)
    same([p.grad for p in far.parameters()], [p.grad for p in model.parameters()], tolerance)
    same(list(far.buffers()), list(model.buffers()), tolerance)


@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last])
def test_a_convolutional_network_has_the_cpus_gradients(memory_format):
    layers = [nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.MaxPool2d(2), nn.GroupNorm(2, 8)]
    model = nn.Sequential(*layers).to(memory_format=memory_format)
    x = torch.randn(2, 3, 10, 10).to(memory_format=memory_format)
    gradients_match(model, x, tolerance=1e-3)
    assert model[:2].to(FAR)(x.to(FAR)).is_contiguous(memory_format=memory_format)


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU, nn.RNN])
def test_rnns_have_the_cpus_gradients(kind):
    gradients_match(kind(4, 6, 2, bidirectional=True), torch.randn(5, 3, 4))
    model, x = kind(4, 6), nn.utils.rnn.pack_sequence([torch.randn(5, 4), torch.randn(2, 4)])
    wanted = model(x)[0].data
    same(model.to(FAR)(x.to(FAR))[0].data, wanted)


def test_attention_is_one_call_and_has_the_cpus_gradients():
    layer = nn.TransformerEncoderLayer(32, 4, 16, dropout=0, batch_first=True)
    gradients_match(layer, torch.randn(2, 9, 32), tolerance=1e-3)
    q = torch.randn(2, 4, 9, 8, device=FAR)
    sent = calls_sent(lambda: functional.scaled_dot_product_attention(q, q, q, is_causal=True))
    assert sum(op.HasField("torch_call") for op in sent) == 1


@pytest.mark.filterwarnings("ignore:The PyTorch API of nested", "ignore:.*ScriptModule constants")
@pytest.mark.parametrize("mask_check", [True, False])
def test_an_encoder_zeroes_its_padding_in_inference_and_can_still_be_scripted(mask_check):
    layer = nn.TransformerEncoderLayer(32, 4, 16, batch_first=True)
    encoder = nn.TransformerEncoder(layer, 2, nn.LayerNorm(32), mask_check=mask_check).eval()
    x, padding = torch.randn(2, 9, 32), torch.arange(9) >= torch.tensor([[8], [5]])
    with torch.no_grad():
        wanted = encoder(x, src_key_padding_mask=padding)
        assert not wanted[padding].any()
        if hasattr(torch.jit, "script"):  # Later releases have no TorchScript.
            assert torch.equal(torch.jit.script(encoder)(x, src_key_padding_mask=padding), wanted)
        same(encoder.to(FAR)(x.to(FAR), src_key_padding_mask=padding.to(FAR)), wanted, 1e-3)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_attention_with_dropout_repeats_its_mask_in_the_backward_pass(dtype):
    q = torch.randn(1, 2, 16, 20, device=FAR, dtype=dtype)
    v = torch.randn_like(q).requires_grad_()
    out = functional.scaled_dot_product_attention(q, q, v, dropout_p=0.5)
    weight = torch.randn_like(out)
    (out * weight).sum().backward()
    # The result is linear in `v`.
    same(
        (v.grad.float() * v).sum(),
        (out.float() * weight).sum(),
        0.3 if dtype.itemsize == 2 else 1e-3,
    )


def test_moving_a_module_keeps_its_parameters_and_their_ties():
    model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))
    weight = model[1].weight = model[0].weight
    model.to(FAR)
    assert model[0].weight is model[1].weight is weight
    assert weight.device == torch.device(FAR, 0)


@pytest.mark.parametrize("how", [{}, {"foreach": False}, {"fused": True}])
def test_a_training_step_waits_for_nothing_from_the_first_on(how):
    layers = [nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten(), nn.LayerNorm(16)]
    models = [nn.Sequential(*layers, nn.Linear(16, 5))]
    models.append(copy.deepcopy(models[0]).to(FAR))
    x, y = torch.randn(8, 3, 4, 4), torch.randint(5, (8,))

    def train(model, device):
        optimizer = torch.optim.AdamW(model.parameters(), eps=1e-3, **how)
        for _ in range(3):
            optimizer.zero_grad()
            functional.cross_entropy(model(x.to(device)), y.to(device)).backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()

    train(models[0], "cpu")
    assert round_trips(lambda: train(models[1], FAR)) == 0
    same(list(models[1].parameters()), list(models[0].parameters()))


def test_autocast_has_cudas_rules_and_the_scaler_skips_overflows():
    model, x = nn.Linear(4, 4).to(FAR), torch.randn(2, 4, device=FAR)
    with torch.autocast(FAR):
        y = model(x)
        dtypes = [y.dtype, y.softmax(1).dtype, y.exp().dtype, torch.addcmul(y, x, y).dtype]
    assert dtypes == [torch.float16] + [torch.float32] * 3
    optimizer, scaler = torch.optim.SGD(model.parameters(), 0.1), torch.amp.GradScaler(FAR, 2.0**18)
    changed = []
    for _ in range(6):
        before = model.bias.detach().clone()
        optimizer.zero_grad()
        with torch.autocast(FAR):
            scaler.scale(model(x).float().mean()).backward()
        scaler.step(optimizer)
        scaler.update()
        changed.append(not torch.equal(model.bias, before))
    assert (changed[0], changed[-1]) == (False, True)


@pytest.mark.parametrize("name", ["abs", "neg", "exp"])
def test_a_foreach_operator_gives_the_shapes_of_its_single_form(name):
    xs = [torch.randn(2, 3), torch.randn(4).double()]
    same(
        getattr(torch, f"_foreach_{name}")([x.to(FAR) for x in xs]),
        tuple(getattr(x, name)() for x in xs),
    )


def test_generators_repeat_by_seed_and_by_state():
    def draw(generator=None):
        return torch.rand(4, device=FAR, generator=generator).tolist()

    torch.manual_seed(7)
    first, state = draw(), torch.farshore.get_rng_state()
    second = draw()
    own = torch.Generator(FAR).manual_seed(7)
    assert draw(own) == first != second
    assert draw(own.clone_state()) == draw(own) == second
    torch.manual_seed(8)
    torch.farshore.set_rng_state(state)
    assert (draw(), torch.farshore.initial_seed()) == (second, 7)
    assert draw(copy.deepcopy(own)) == draw(own)
    with pytest.raises(RuntimeError, match="generator"):
        draw(torch.Generator())
    with pytest.raises(RuntimeError, match="size"):
        own.set_state(torch.zeros(3, dtype=torch.uint8))


@pytest.mark.parametrize("how", ["reentrant", "plain", "compiled"])
def test_activation_checkpointing_repeats_its_dropout_without_a_wait(how):
    def region(x):
        return checkpoint(functional.dropout, x, use_reentrant=how == "reentrant")

    def step():
        x.grad, y = None, run(x)
        between = torch.rand(64, device=FAR)
        y.sum().backward()
        results.append((y, x.grad, between, torch.rand(64, device=FAR)))

    x, results = torch.ones(64, device=FAR, requires_grad=True), []
    run = torch.compile(region) if how == "compiled" else region
    step()
    assert round_trips(step) == 0
    for y, gradient, between, after in results:
        assert torch.equal(y, gradient)
        assert not torch.equal(between, after)
    assert not torch.equal(results[0][0], results[1][0])


def test_the_default_dtype_decides_results_from_integers():
    x = torch.tensor([1, 2], device=FAR)
    try:
        for dtype in (torch.float32, torch.float64, torch.bfloat16, torch.float32):
            torch.set_default_dtype(dtype)
            assert_close((x / 3).cpu(), x.cpu() / 3)
            assert_close(x.sqrt().cpu(), x.cpu().sqrt())
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize("shape", [(), (30, 30), (2000,), (7, 8, 2, 100)])
def test_printing_takes_one_read(shape):
    x, texts = torch.randn(shape), []
    far = x.to(FAR)
    assert round_trips(lambda: texts.append(str(far))) == 1
    assert "".join(texts[0].split()) == "".join(str(x).split())[:-1] + ",device='farshore:0')"


@pytest.mark.filterwarnings("ignore:TypedStorage")
def test_pickles_and_legacy_files_keep_values_and_devices():
    x, file = torch.arange(6.0, device=FAR)[2:], io.BytesIO()
    torch.save(x, file, _use_new_zipfile_serialization=False)
    file.seek(0)
    for loaded in (pickle.loads(pickle.dumps(x)), torch.load(file, weights_only=False)):
        assert (loaded.device, loaded.tolist()) == (x.device, [2, 3, 4, 5])


@pytest.mark.parametrize("batch_size", [None, 2])
def test_a_loaders_worker_is_refused_the_device(batch_size):
    data = torch.utils.data.TensorDataset(torch.ones(4, 2, device=FAR))
    with pytest.raises(RuntimeError, match="forked process"):
        list(torch.utils.data.DataLoader(data, batch_size, num_workers=1, timeout=60))


def test_files_keep_devices_and_shared_storages():
    base, file = torch.arange(6.0, device=FAR), io.BytesIO()
    torch.save([base, base[2:]], file)
    whole, part = torch.load(io.BytesIO(file.getvalue()))
    part.zero_()
    assert (whole.device, whole.tolist()) == (base.device, [0, 1, 0, 0, 0, 0])
    assert torch.load(io.BytesIO(file.getvalue()), map_location="cpu")[1].tolist() == [2, 3, 4, 5]


def test_a_large_upload_does_not_wait_and_its_source_may_change():
    source, ones = torch.ones(3 * MIB), []

    def upload():
        ones.append(source.to(FAR))
        source.zero_()
        ones.append(source.add(1).pin_memory().to(FAR, non_blocking=True))
        ones.append(ones[0] * ones[1])

    torch.farshore.synchronize()
    assert round_trips(upload) == 0
    assert all(torch.equal(each.cpu(), source + 1) for each in ones)


def test_a_prefetched_batch_is_not_queued_before_the_work_on_the_last_one():
    current, ahead = (torch.full((MIB,), float(i)).to(FAR) for i in (1, 2))
    queue = farshore.torch.session()._queue
    before = queue._bulk
    total = current.sum()
    assert queue._bulk == before + 1
    assert (total.item(), ahead.sum().item()) == (MIB, 2 * MIB)


def test_a_data_loader_has_workers_and_pins_its_batches():
    total = torch.zeros((), device=FAR)
    data = torch.utils.data.TensorDataset(torch.arange(40.0))
    for [batch] in torch.utils.data.DataLoader(data, 8, num_workers=2, pin_memory=True):
        assert batch.is_pinned()
        total += batch.to(FAR, non_blocking=True).sum()
    assert total.item() == 780


def test_events_streams_and_memory_statistics():
    assert torch.accelerator.current_accelerator() == torch.device(FAR)
    start, end = torch.Event(enable_timing=True), torch.farshore.Event(enable_timing=True)
    torch.accelerator.reset_peak_memory_stats()
    held = torch.accelerator.memory_allocated()
    start.record()
    with torch.farshore.stream(side := torch.farshore.Stream()):
        assert torch.accelerator.current_stream() == side != torch.farshore.default_stream()
        x = torch.ones(MIB, device=FAR)[:1].clone()
    end.record()
    assert start.elapsed_time(end) == -end.elapsed_time(start) > 0
    assert torch.accelerator.max_memory_allocated() - held == pytest.approx(4 * MIB, abs=1024)
    assert torch.accelerator.memory_allocated() - held == x.nbytes
    free, total = torch.farshore.mem_get_info(SMALL)
    assert 0 < free <= total == 256 * MIB


def test_two_devices_are_two_sessions():
    x = torch.randn(600, 1000, device=FAR, requires_grad=True)
    y = x.t().to(OTHER)
    assert farshore.torch.session(OTHER).device.worker != farshore.torch.session().device.worker
    y.square().sum().backward()
    assert torch.equal(y.cpu(), x.t().cpu())
    assert torch.equal(x.grad, 2 * x)
    with pytest.raises(RuntimeError, match="same device"):
        x.t() + y


def test_threads_share_a_device():
    sums = {}

    def count(step):
        x = torch.zeros((), device=FAR)
        for i in range(300):
            x = x + step
            if i % 50 == 0:
                assert x.item() == step * (i + 1)
        sums[step] = x.item()

    threads = [threading.Thread(target=count, args=(step,)) for step in range(1, 5)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sums == {1: 300, 2: 600, 3: 900, 4: 1200}


def test_definitions_are_dropped_and_made_again():
    x = torch.ones(9000, dtype=torch.int64, device=FAR)
    total = sum(x[:size].sum() for size in [*range(9000), *range(100)])
    assert total.item() == sum(range(9000)) + sum(range(100))


@pytest.mark.parametrize(
    ("mistake", "kind", "message"),
    [
        (lambda x: x + x.t(), RuntimeError, "must match the size"),
        (lambda x: x @ x, RuntimeError, "cannot be multiplied"),
        (lambda x: x @ x.t().double(), RuntimeError, "same dtype"),
        (lambda x: functional.conv1d(x[None], x[:1, :2, None].half()), RuntimeError, "type"),
        (lambda x: functional.nll_loss(x, x[:, 0].int()), RuntimeError, "Long|Int"),
        (lambda x: functional.binary_cross_entropy(x, x.double()), RuntimeError, "dtype"),
        (lambda x: x.softmax(2), IndexError, "out of range"),
        (lambda x: x + torch.ones(3), RuntimeError, "same device"),
        (lambda x: x[0].copy_(x + 1), RuntimeError, "shape"),
        (lambda x: torch.linalg.inv(x[:, :2]), torch.linalg.LinAlgError, "singular"),
        (lambda x: x.to_sparse(), NotImplementedError, "dense"),
    ],
)
def test_a_mistake_raises_at_its_line(mistake, kind, message):
    x = torch.ones(2, 3, device=FAR)
    with pytest.raises(kind, match=message):
        mistake(x)
    torch.farshore.synchronize()
    assert x.sum().item() == 6


def fail_late(x):
    """No device has this kernel for integers, and its layouts are known without asking."""
    return torch.ops.aten.silu_(x)


def test_a_late_failure_poisons_what_it_writes_and_nothing_else():
    x, other = torch.ones(4, dtype=torch.int64, device=FAR), torch.ones(4, device=FAR)
    fail_late(x[:2])
    derived, target = x * 2, torch.zeros(4, device=FAR)
    target += x
    assert (other + 1).tolist() == [2] * 4
    for poisoned in (x, derived, target):
        with pytest.raises(NotImplementedError, match="aten::silu_ failed earlier"):
            poisoned.cpu()
    x[:3] = 5
    with pytest.raises(NotImplementedError):
        x.cpu()
    assert x.copy_(torch.arange(4)).tolist() == [0, 1, 2, 3]
    assert target.zero_().tolist() == [0] * 4
    torch.farshore.synchronize()


def test_a_failure_that_nothing_reads_is_raised_once_by_synchronize():
    fail_late(torch.ones(1, dtype=torch.int64, device=FAR))
    with pytest.raises(NotImplementedError, match="aten::silu_"):
        torch.farshore.synchronize()
    torch.farshore.synchronize()


def test_blocking_finds_the_line():
    x = torch.ones(4, dtype=torch.int64, device=BLOCKING)
    with pytest.raises(NotImplementedError, match="silu"):
        fail_late(x)
    assert (x * 2).tolist() == [2] * 4


def test_halving_a_batch_until_it_fits_leaves_the_model_whole():
    layers = [nn.Linear(8, 1024), nn.BatchNorm1d(1024), nn.Tanh(), nn.Linear(1024, 1)]
    model = nn.Sequential(*layers).to(SMALL)
    optimizer, size = torch.optim.SGD(model.parameters(), 0.1), 1 << 17
    while True:
        try:
            optimizer.zero_grad()
            model(torch.randn(size, 8, device=SMALL)).square().mean().backward()
            optimizer.step()
            break
        except torch.OutOfMemoryError:
            size //= 2
    assert 1 << 12 <= size < 1 << 15
    assert all(each.isfinite().all() for each in model.state_dict().values())


@pytest.mark.parametrize("hidden_from_the_client", [False, True])
@pytest.mark.parametrize("foreach", [False, True])
def test_running_out_of_memory_in_a_step_is_never_silent(foreach, hidden_from_the_client):
    session = farshore.torch.session(SMALL)
    count = 8 if hidden_from_the_client else 40
    weights = [torch.ones(MIB // 2, device=SMALL, requires_grad=True) for _ in range(count)]
    sum(each.sum() for each in weights).backward()
    spare = torch.farshore.mem_get_info(SMALL)[0] - 12 * MIB
    optimizer = torch.optim.Adam(weights, foreach=foreach)

    def step_and_read():
        optimizer.step()
        for each in weights:
            assert each[0].item() < 1

    taken = session.empty(spare if hidden_from_the_client else 0, np.uint8)
    with taken, pytest.raises(torch.OutOfMemoryError):
        step_and_read()
    optimizer = weights = None
    assert torch.ones(2, device=SMALL).sum().item() == 2


def test_an_operation_that_the_worker_lacks_runs_here_with_one_warning():
    from torchvision.ops import nms

    boxes = torch.tensor([[0.0, 0, 2, 2], [0, 0, 2, 2.1], [5, 5, 6, 6]], device=FAR)
    with pytest.warns(UserWarning, match="torchvision::nms") as warned:
        kept = [nms(boxes, boxes[:, 3], 0.5) for _ in range(2)]
    assert (len(warned), kept[1].device, kept[1].tolist()) == (1, boxes.device, [2, 1])


def test_kernels_that_pytorch_compiles_as_it_runs_work_confined():
    x = torch.linspace(0.5, 3, 5)
    same(torch.special.bessel_j0(x.to(FAR)), torch.special.bessel_j0(x))


def test_settings_reach_the_worker():
    x = torch.zeros(4, device=FAR)
    torch.use_deterministic_algorithms(True)
    try:
        assert torch.empty(2, device=FAR).isnan().all()
        with pytest.raises(RuntimeError, match="deterministic"):
            x.put_(torch.tensor([0], device=FAR), x[:1].clone()).cpu()
    finally:
        torch.use_deterministic_algorithms(False)
    if ON_GPU:
        a = torch.randn(256, 256, device=FAR)
        exact = a @ a
        torch.set_float32_matmul_precision("high")
        assert not torch.equal(a @ a, exact)
        torch.set_float32_matmul_precision("highest")


@pytest.mark.parametrize(
    ("name", "sizes", "message"),
    [
        ("aten::from_file", [1], "refused"),
        ("prim::Print", [1], "refused"),
        ("aten::from_the_future", [1], "has no aten::from_the_future"),
        ("aten::neg", [3], "outside its buffer"),
        ("aten::neg", [-1], "negative"),
        ("aten::add.Tensor", [1], "needs the argument other"),
    ],
)
def test_the_worker_refuses_a_call_that_is_not_allowed(name, sizes, message):
    tensor = torch_pb2.TorchTensor(dtype="float32", sizes=sizes, strides=[1])
    arguments = [torch_pb2.TorchValue(name="self", tensor=tensor)]
    session = farshore.torch.session()
    array = session.zeros(2, host_visible=True)
    call = torch_pb2.TorchCall(
        operation=torch_pb2.TorchOperation(name=name, arguments=arguments),
        buffers=[array._number_in(session._queue)],
        outputs=[1 << 30],
        report=True,
    )
    with pytest.raises(farshore.Error, match=message):
        session._queue.wait(ops_pb2.Op(torch_call=call))


@pytest.mark.parametrize("mode", [None, "reduce-overhead"])
def test_a_compiled_step_is_two_calls_with_the_same_gradients(mode):
    torch.compiler.reset()
    model = nn.Sequential(nn.Linear(6, 8), nn.GELU(), nn.BatchNorm1d(8), nn.Linear(8, 1))
    far = copy.deepcopy(model).to(FAR)
    compiled, data = torch.compile(far, mode=mode), torch.randn(24, 6)
    far_data, ones = data.to(FAR), torch.ones(4, 1, device=FAR)
    for at in range(0, 24, 4):
        model.zero_grad()
        far.zero_grad()
        model(data[at : at + 4]).backward(ones.cpu())
        sent = calls_sent(lambda at=at: compiled(far_data[at : at + 4]).backward(ones))
        same([p.grad for p in far.parameters()], [p.grad for p in model.parameters()], 1e-3)
    assert [op.WhichOneof("kind") for op in sent] == ["torch_call"] * 2
    same(list(far.buffers()), list(model.buffers()))


def test_a_compiled_function_mutates_in_place_sees_new_inputs_and_draws_anew():
    @torch.compile(fullgraph=True, dynamic=False)
    def step(cache, position, x):
        cache.index_copy_(0, position, x * torch.tensor([1.0, 2.0], device=x.device))
        return cache.sum(0), torch.rand(2, device=x.device), cache[0]

    caches = [torch.zeros(6, 2, device=FAR) for _ in range(2)]
    held, results = [], []
    for i in range(12):
        held += [torch.tensor([i % 6], device=FAR), torch.full((1, 2), i + 1.0, device=FAR)]
        results.append(step(caches[i // 6], *held[-2:]))
    totals = [sum(range(i // 6 * 6 + 1, i + 2)) for i in range(12)]
    assert [total.tolist() for total, _, _ in results] == [[each, 2 * each] for each in totals]
    assert len({tuple(drawn.tolist()) for _, drawn, _ in results}) == 12
    assert caches[1][:, 0].tolist() == [7, 8, 9, 10, 11, 12]
    assert results[-1][2].data_ptr() == caches[1].data_ptr()


def test_a_compiled_function_may_change_shape_read_values_and_use_the_hosts_numbers():
    @torch.compile(dynamic=True)
    def scaled(x, scale):
        return (x[x > 0] * scale).sum() + x.shape[0] + torch.rand(()).floor()

    for size, scale in [(3, 2.0), (3, 2.0), (5, 2.0), (5, 0.5), (5, 0.5), (3, 4.0)] * 2:
        x = torch.randn(size)
        same(scaled(x.to(FAR), scale), (x[x > 0] * scale).sum() + size)


def test_compiled_attention_has_the_same_gradients():
    def attend(q):
        return functional.scaled_dot_product_attention(q, q.sin(), q, is_causal=True).float().sum()

    compiled, dtype = torch.compile(attend), torch.bfloat16 if ON_GPU else torch.float32
    for _ in range(4):
        q = torch.randn(2, 2, 16, 8, device=FAR, dtype=dtype, requires_grad=True)
        same(*(torch.autograd.grad(each(q), q) for each in (compiled, attend)), 1e-2)
