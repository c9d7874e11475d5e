import gc

import numpy as np
import pytest
from support import eventually, random_bytes

import farshore
from farshore import _host_memory, _wire
from farshore.v1 import device_service_pb2, ops_pb2

GRID = np.arange(24, dtype=np.float32).reshape(4, 6)
ODD_ARRAYS = {
    "strided": GRID[::2, 1::2],
    "reversed": GRID[::-1],
    "transposed": GRID.T,
    "broadcast": np.broadcast_to(np.int16(7), (3, 2)),
    "big-endian": GRID.astype(">f8"),
    "big-endian complex": np.array([1 + 2j, -3j], ">c8"),
    "large and strided": np.arange(3_000_000, dtype=">i4")[::2],
    "empty": np.zeros((0, 3), np.int32),
    "zero-dimensional": np.array(2.5),
    "big-endian scalar": np.array(258, ">u2"),
    "bool": np.array([True, False, True]),
    "half": GRID.astype(np.float16),
    "dates": np.array(["2026-01-02"], "datetime64[D]"),
    "records": np.array([(1, 2.5)], [("a", ">i2"), ("b", "<f4")]),
}


@pytest.mark.parametrize("values", ODD_ARRAYS.values(), ids=ODD_ARRAYS)
def test_any_array_comes_back_right(gpu, values):
    array = gpu.array(values)
    back = array.get()
    assert back.shape == values.shape
    assert back.dtype == values.dtype.newbyteorder("<")
    np.testing.assert_array_equal(back, values)
    # Kernels see little-endian rows.
    assert array.view(np.uint8).get().tobytes() == values.astype(back.dtype).tobytes()


def test_get_fills_any_out(gpu):
    array = gpu.array(GRID)
    for out in (np.empty((4, 6), np.float32), np.empty((6, 4), ">f8").T):
        assert array.get(out) is out
        np.testing.assert_array_equal(out, GRID)
    with pytest.raises(farshore.ArgumentError, match="shape"):
        array.get(np.empty(24, np.float32))


def test_what_a_device_cannot_hold_is_refused(gpu):
    with pytest.raises(farshore.ArgumentError, match="object"):
        gpu.array([{}, None])
    with pytest.raises(farshore.ArgumentError, match="negative"):
        gpu.zeros((-1, -1))
    with pytest.raises(farshore.ArgumentError, match="shape"):
        gpu.zeros(3).set([1, 2])


def test_slices_share_memory(gpu):
    array, expected = gpu.array(GRID), GRID.copy()
    array[1].fill(-1)
    array[2:].reshape(-1)[1:3].set([70, 80])
    array[0].set(array[-1])
    array[1].set(array[1])
    expected[1], expected[2, 1:3], expected[0] = -1, [70, 80], expected[-1]
    np.testing.assert_array_equal(np.asarray(array), expected)
    assert array[3][5].get().shape == ()
    with pytest.raises(farshore.ArgumentError, match="step"):
        array[::2]


@pytest.mark.parametrize(
    ("dtype", "value"), [("u1", 7), ("i2", -2), ("f4", 1.5), ("f8", 0), ("f8", 0.1), ("c16", 2j)]
)
def test_fill_takes_every_width(gpu, dtype, value):
    array = gpu.array(np.ones(14, dtype))
    array[:13].fill(value)
    assert array.get().tolist() == [value] * 13 + [1]


@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        ("u1", 300),
        ("u1", np.int64(300)),
        ("u4", np.int32(-1)),
        ("i4", 1.5),
        ("i4", np.float32("nan")),
        ("i8", 2**63),
        ("f2", 70_000),
        ("f4", 1e39),
        ("f4", np.complex64(1j)),
        ("?", 2),
        ("S2", b"abc"),
        ("i2,f4", (1.5, 1.5)),
    ],
    ids=str,
)
def test_a_value_that_does_not_fit_is_refused(gpu, dtype, value):
    array = gpu.zeros(1, dtype)
    for write in (
        array.fill,
        lambda v: array.set([v]),
        lambda v: farshore.Recording().fill(array, v),
    ):
        with pytest.raises(farshore.ArgumentError, match="do not fit the dtype"):
            write(value)
    assert not array.view(np.uint8).get().any()


def test_values_that_fit_are_converted(gpu):
    for dtype, values in (("u1", [255.0, True]), ("u8", [2**63 + 1, 1]), ("f4", [0.1, 10**30])):
        array = gpu.zeros(2, dtype)
        array.set(values)
        np.testing.assert_array_equal(array.get(), np.array(values, dtype))
    with pytest.raises(farshore.ArgumentError, match="int8: one is 300"):
        gpu.array([1, 300]).get(np.empty(2, np.int8))


@pytest.mark.parametrize("options", [{}, {"direct": False}, {"recoverable": True}], ids=str)
def test_large_copies_report_their_progress(client, options):
    data, reports = random_bytes(37_000_001), []
    with client.open(**options) as gpu:
        assert gpu.direct == (not options)
        array = gpu.array(data, progress=lambda *report: reports.append(report))
        assert np.array_equal(array.get(), data)
    assert reports == sorted(reports)
    assert reports[0][0] < data.size
    assert reports[-1] == (data.size, data.size)


def test_arrays_go_from_worker_to_worker(client, gpu):
    [elsewhere] = [device for device in client.devices() if device.worker != gpu.device.worker]
    data = random_bytes(70_000_000)
    with client.open(device_id=elsewhere.id) as other:
        assert np.array_equal(other.array(gpu.array(data)[8:]).get(), data[8:])


def test_memory_is_freed_with_the_object_or_its_block(client):
    with client.open(memory=50_000_000) as gpu:
        for _ in range(3):
            gpu.zeros(30_000_000, np.uint8)
        with gpu.zeros(30_000_000, np.uint8) as held, pytest.raises(farshore.OutOfMemoryError):
            gpu.zeros(30_000_000, np.uint8)
        with pytest.raises(farshore.ArgumentError, match="freed"):
            held.get()
        # With no further call.
        eventually(lambda: gpu.state().memory_used == 0)


def test_a_session_lasts_as_long_as_its_objects(shared_cluster, client):
    session = client.open()
    session_id, array = session.id, session.array([1, 2])
    del session
    gc.collect()
    assert array.get().tolist() == [1, 2]
    del array
    eventually(lambda: session_id not in [each["sessionId"] for each in shared_cluster.sessions()])


def test_blobs_are_sent_once_and_load_into_arrays(client, gpu):
    data, sent = random_bytes(5_000_000, seed=2), []
    for _ in range(2):
        blob = client.upload(data, progress=lambda done, total: sent.append(total))
    assert sent[0] > data.size
    assert sent[-1] == 0
    array = gpu.zeros(data.size + 1, np.uint8)
    array[1:].load(farshore.Blob(blob.name))
    assert array[1:].store() == blob
    assert client.download(blob) == data.tobytes()
    assert client.download(client.upload(b"")) == b""
    with pytest.raises(farshore.ArgumentError):
        array[:10].load(blob)
    with pytest.raises(farshore.MissingBlobsError):
        array.load(farshore.Blob("0" * 64))


def test_varints_and_views_agree_with_protobuf():
    for value in (2**bits + by for bits in range(1, 64) for by in (-1, 0)):
        piece = device_service_pb2.DownloadResponse(offset=value).SerializeToString()
        assert piece == _wire.varint_tag(1) + _wire.varint(value)
    # A later server may add fields of any type, on either side.
    unknown = b"".join(
        ops_pb2.Arg(**field).SerializeToString()
        for field in ({"f32": 1}, {"f64": 1}, {"raw": b"ab"}, {"offset": 2**40})
    )
    for size in (0, 1, 128, 1 << 20):
        data = random_bytes(size).tobytes()
        piece = device_service_pb2.DownloadResponse(offset=300, data=data).SerializeToString()
        assert _wire.view_of(2, piece) == _wire.view_of(2, unknown + piece + unknown) == data
        with pytest.raises(farshore.Error, match="malformed"):
            _wire.view_of(2, piece[:-1])


def test_a_copy_leaves_alone_pieces_in_flight_and_memory_that_it_gave_back():
    memory = bytearray(b"abcdef")
    lent = _host_memory.LentMemory(memoryview(memory), threads=1)
    pieces = [lent.read(0, b">", start, stop) for start, stop in ((0, 2), (2, 4), (5, 6), (0, 6))]
    assert pieces == [b">ab", b">cd", b">f", b">abcdef"]
    lent.give_back(keep_copy=True)
    memory[:] = b"uvwxyz"
    assert lent.read(0, b"", 1, 3) == b"bc"

    lent = _host_memory.LentMemory(memoryview(memory), threads=1)
    lent.write(0, 1, memoryview(b"12"))
    lent.give_back(keep_copy=False)
    lent.write(0, 3, memoryview(b"34"))
    assert memory == b"u12xyz"
