"""The files of a job, against the libraries that people make and read them with.

pngsuite/ is a part of Willem van Schaik's PngSuite. FARSHORE_PNGSUITE can name all of it.
"""

import gzip
import io
import json
import os
import pathlib
import shutil
import struct
import zlib

import numpy as np
import png
import pytest
import safetensors.numpy
from job_support import failures
from PIL import Image, ImageOps

PNGSUITE = pathlib.Path(__file__).with_name("pngsuite")
TO_NPY = """for_each: {f: {glob: "in/*"}}
buffers: {x: {file: "${f}"}}
outputs: {x: "${f.name}.npy"}"""


def assert_same(found, expected, name=""):
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape), name
    np.testing.assert_array_equal(found, expected, name)


def as_pypng_reads(path):
    data = path.read_bytes()
    reader = png.Reader(bytes=data)
    reader.preamble()
    reader.sbit = None  # Or pypng would drop the bits that are not significant.
    width, height, rows, info = reader.asDirect()
    samples = np.array(list(map(list, rows))).reshape(height, width, -1)
    depth = info["bitdepth"]
    return np.uint16(samples) if depth == 16 else np.uint8(samples * 255 // (2**depth - 1))


def as_pillow_reads(path):
    with Image.open(path) as picture:
        return np.atleast_3d(ImageOps.exif_transpose(picture))


def smooth(height, width):
    y, x = np.mgrid[:height, :width]
    return np.uint8(np.dstack([3 * x, 4 * y, 250 - 2 * x - y]))


def jpeg_bytes(samples, **options):
    file = io.BytesIO()
    Image.fromarray(samples).save(file, "JPEG", **options)
    return file.getvalue()


def test_pngsuite_reads_as_in_pypng_and_is_written_back(job):
    shutil.copytree(os.environ.get("FARSHORE_PNGSUITE", PNGSUITE), job / "in")
    names = sorted(path.name for path in (job / "in").glob("*.png"))
    report = job.report("""for_each: {f: {glob: "in/*.png"}}
buffers: {x: {file: "${f}"}, y: {file: "${f}"}}
outputs: {x: "${f.name}.npy", y: "${f.name}"}""")
    # The suite's corrupt files start with an x.
    assert sorted(failures(report)) == [f"f=in/{name}" for name in names if name[0] == "x"]
    assert report["succeeded"] >= 29
    for name in (name for name in names if name[0] != "x"):
        expected = as_pypng_reads(job / "in" / name)
        assert_same(np.load(job.out / f"{name}.npy"), expected, name)
        assert_same(as_pypng_reads(job.out / name), expected, name)


def test_jpegs_read_as_in_pillow(job, rng):
    noise = rng.integers(0, 256, (37, 53, 3), np.uint8)
    files = {
        "baseline.jpg": jpeg_bytes(noise),
        "422.JPEG": jpeg_bytes(noise, subsampling="4:2:2", optimize=True),
        "444.jpg": jpeg_bytes(noise, subsampling="4:4:4", restart_marker_rows=1),
        "rgb.jpg": jpeg_bytes(noise, keep_rgb=True),
        "progressive.jpg": jpeg_bytes(noise, progressive=True),
        "grey.jpg": jpeg_bytes(noise[..., 0]),
        "grey progressive.jpg": jpeg_bytes(noise[..., 0], progressive=True),
        "flat progressive.jpg": jpeg_bytes(np.zeros((999, 999), np.uint8), progressive=True),
        "trailer.jpg": jpeg_bytes(noise) + b"a phone's video",
        "padded.jpg": jpeg_bytes(noise)[:-2] + bytes(12) + b"\xff\xd9",
        "misnamed.png": jpeg_bytes(noise),
        "misnamed.jpg": (PNGSUITE / "basn6a08.png").read_bytes(),
    }
    for orientation in range(10):
        exif = Image.Exif()
        exif.endian = "<>"[orientation % 2]
        exif[0x0112] = orientation
        files[f"turned {orientation}.jpg"] = jpeg_bytes(noise, exif=exif)
    for name, data in files.items():
        (job / f"in/{name}").write_bytes(data)
    job.run(TO_NPY)
    for name in files:
        assert_same(np.load(job.out / f"{name}.npy"), as_pillow_reads(job / "in" / name), name)


def test_a_grey_jpeg_has_its_mean_and_an_output_is_a_jpeg(job):
    (job / "grey.jpg").write_bytes(jpeg_bytes(np.full((16, 16), 200, np.uint8)))
    np.save(job / "smooth.npy", smooth(40, 60))
    job.run("""buffers: {x: {file: grey.jpg}, fine: {file: smooth.npy}, rough: {file: smooth.npy}}
steps: [{op: Mean, inputs: x, outputs: m}]
outputs: {m: mean.npy, x: grey.jpg, fine: fine.jpg, rough: {file: rough.jpg, quality: 30}}""")
    assert np.load(job.out / "mean.npy") == 200
    assert_same(as_pillow_reads(job.out / "grey.jpg"), np.full((16, 16, 1), 200, np.uint8))
    for name, quality in (("fine.jpg", 95), ("rough.jpg", 30)):
        pillows = io.BytesIO(jpeg_bytes(smooth(40, 60), quality=quality, subsampling="4:4:4"))
        assert_same(as_pillow_reads(job.out / name), as_pillow_reads(pillows), name)


def test_damaged_and_foreign_files_are_named(job, rng):
    noise = rng.integers(0, 256, (64, 64, 3), np.uint8)
    whole, layered = jpeg_bytes(noise), jpeg_bytes(noise, progressive=True)
    (job / "in/good.jpg").write_bytes(whole)
    Image.fromarray(noise).convert("CMYK").save(job / "in/cmyk.jpg")
    Image.fromarray(noise).save(job / "in/webp.jpg", "WEBP")
    Image.fromarray(noise).save(job / "in/a.tiff")
    (job / "in/cut.jpg").write_bytes(whole[:2000])
    (job / "in/cut progressive.jpg").write_bytes(layered[:-200])
    (job / "in/hole.jpg").write_bytes(whole[:1000] + whole[2000:])
    last_scan = layered[layered.rindex(b"\xff\xda") : -2]
    (job / "in/scans.jpg").write_bytes(layered[:-2] + last_scan * 600 + b"\xff\xd9")
    (job / "in/empty.png").touch()
    (job / "in/link.png").symlink_to("nowhere")
    (job / "in/text.npz").write_text("no archive")
    np.savez(job / "in/flipped.npz", noise)
    flipped = bytearray((job / "in/flipped.npz").read_bytes())
    flipped[5000] ^= 1
    (job / "in/flipped.npz").write_bytes(flipped)
    (job / "in/cut.safetensors").write_bytes(safetensors.numpy.save({"a": noise})[:-1])
    causes = {
        "cmyk.jpg": "CMYK",
        "webp.jpg": "WebP",
        "a.tiff": "TIFF",
        "cut.jpg": "Premature end",
        "cut progressive.jpg": "Premature end",
        "hole.jpg": "Corrupt JPEG data",
        "scans.jpg": "JPEG",
        "empty.png": "is empty",
        "link.png": "No such file",
        "text.npz": "bad .npz",
        "flipped.npz": "CRC",
        "cut.safetensors": "cut off",
    }
    found = failures(job.report(TO_NPY))
    assert sorted(found) == sorted(f"f=in/{name}" for name in causes)
    for name, cause in causes.items():
        verdict, message = found[f"f=in/{name}"]
        assert verdict == "VERDICT_UNREADABLE"
        assert name in message
        assert cause in message
    assert job.written() == ["good.jpg.npy"]


@pytest.mark.parametrize(
    ("side", "cause"), [(60_000, "the limit is 1 GiB"), (18_000, "the file is cut off")]
)
def test_a_header_that_claims_too_much_is_refused_under_a_cap_on_memory(job, side, cause):
    header = b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)
    small = (PNGSUITE / "basn2c08.png").read_bytes()
    (job / "a.png").write_bytes(
        small[:12] + header + struct.pack(">I", zlib.crc32(header)) + small[33:]
    )
    for name, marker in (("a.jpg", b"\xff\xc0"), ("progressive.jpg", b"\xff\xc2")):
        data = jpeg_bytes(smooth(8, 8), progressive=name != "a.jpg")
        size = data.index(marker) + 5
        (job / name).write_bytes(data[:size] + struct.pack(">HH", side, side) + data[size + 4 :])
    # A sanitizer's shadow memory would not fit.
    sanitized = "asan" in os.environ.get("FARSHORE_BUILD", "")
    for name in ("a.png", "a.jpg", "progressive.jpg"):
        run = job.command(
            f"buffers: {{x: {{file: {name}}}}}\noutputs: {{x: x.npy}}",
            prefix=[] if sanitized else ["prlimit", f"--data={200 << 20}"],
        )
        assert run.returncode == 1
        assert f"{name}: " in run.stderr
        assert cause in run.stderr


def test_only_cast_takes_sixteen_bits_and_it_keeps_them(job):
    np.save(job / "x.npy", np.uint16([[0, 1, 32767], [32768, 40000, 65534]]))
    start = "buffers: {x: {file: x.npy}}\nsteps:\n"
    job.run(f"""{start}
- {{op: Cast, inputs: x, attrs: {{dtype: float32}}, outputs: wide}}
- {{op: Add, inputs: wide, attrs: {{y: 1}}, outputs: more}}
- {{op: Cast, inputs: more, attrs: {{dtype: uint16}}, outputs: y}}
outputs: {{wide: wide.npy, y: y.png}}""")
    assert_same(np.load(job.out / "wide.npy"), np.float32(np.load(job / "x.npy")))
    assert_same(as_pillow_reads(job.out / "y.png")[..., 0], np.load(job / "x.npy") + 1)
    assert "only Cast takes uint16" in job.refusal(start + "- {op: Neg, inputs: x, outputs: y}")


@pytest.mark.parametrize("source", ["stored.npz", "deflated.npz", "a.safetensors"])
def test_archives_keep_names_dtypes_and_shapes(job, rng, source):
    dtypes = ["bool", "int8", "uint16", "int64", "float16", "float32", "float64", "complex64"]
    arrays = {f'{name} é"': rng.integers(0, 99, (3, 5)).astype(name) for name in dtypes}
    arrays |= {"scalar": np.array(7, np.uint32), "none": np.zeros((0, 2), np.int32)}
    arrays["large"] = rng.random(700_000)
    np.savez(job / "stored.npz", **arrays)
    np.savez_compressed(job / "deflated.npz", **arrays | {"large": arrays["large"].astype(">f8")})
    safetensors.numpy.save_file(arrays, job / "a.safetensors", {"format": "np"})
    buffers = {name: {"file": source, "key": name} for name in arrays}
    for target in ("all.npz", "all.safetensors"):
        job.run(json.dumps({"buffers": buffers, "outputs": dict.fromkeys(arrays, target)}))
    with np.load(job.out / "all.npz") as npz:
        for found in (npz, safetensors.numpy.load_file(job.out / "all.safetensors")):
            assert sorted(found) == sorted(arrays)
            for name, expected in arrays.items():
                assert_same(found[name], expected, name)
    assert job.written() == ["all.npz", "all.safetensors"]
    assert 'choose one with "key"' in job.refusal(f"buffers: {{x: {{file: {source}}}}}")


def test_bfloat16_widens(job):
    header = b'{"w": {"dtype": "BF16", "shape": [2], "data_offsets": [0, 4]}}'
    (job / "w.safetensors").write_bytes(struct.pack("<Q", len(header)) + header + b"\x80?\x49\xc0")
    job.run("buffers: {w: {file: w.safetensors}}\noutputs: {w: w.npy}")
    assert_same(np.load(job.out / "w.npy"), np.float32([1, -3.140625]))


def test_tables_go_to_and_from_numpy(job, rng):
    numbers = np.float32(rng.normal(size=(9, 3)) * [1e-20, 1, 1e20])
    numbers[0] = np.nan, -np.inf, 0
    np.savetxt(job / "a.csv", numbers, delimiter=",", header="a,b,c")
    (job / "count.csv").write_text("0,1,2,3\n")
    job.run("""buffers:
  a: {file: a.csv, dtype: float32}
  b: {file: a.csv, dtype: float32, columns: c}
  count: {file: count.csv, dtype: float32}
  plain: {file: count.csv}
outputs: {a: a.tsv, b: b.csv, count: count.npy, plain: plain.npy}""")
    assert_same(np.loadtxt(job.out / "a.tsv", np.float32, delimiter="\t"), numbers)
    assert_same(np.loadtxt(job.out / "b.csv", np.float32), numbers[:, 2])
    assert_same(np.load(job.out / "count.npy"), np.float32([[0, 1, 2, 3]]))
    assert_same(np.load(job.out / "plain.npy"), np.float64([[0, 1, 2, 3]]))


def test_a_file_with_an_unknown_ending_is_known_by_its_signature(job):
    grey = np.full((16, 16, 1), 200, np.uint8)
    jpeg = jpeg_bytes(grey[..., 0])
    for name in ("photo", "a.mpo", "a.jpg_large", "a.jpg.bak", "jpeg.bin", "jpeg.raw"):
        (job / f"in/{name}").write_bytes(jpeg)
    for kind in ("PNG", "TIFF", "GIF", "BMP", "WebP"):
        Image.fromarray(grey[..., 0]).save(job / f"in/{kind}", kind)
    for name, save in (("npy", np.save), ("npz", np.savez)):
        with open(job / f"in/{name}", "wb") as file:
            save(file, grey)
    safetensors.numpy.save_file({"a": grey}, job / "in/safetensors")
    (job / "in/gzip").write_bytes(gzip.compress(jpeg))
    raw = {"jpeg.bin": jpeg, "jpeg.raw": jpeg, "short": b"BM\xff\xd8" * 9, "empty": b""}
    for name, data in raw.items():
        (job / f"in/{name}").write_bytes(data)
    endings = "tab asc log orc pcd las xyz sav dta mha mrc grib db msgpack wma"
    for ending in endings.split():
        (job / f"in/a.{ending}").write_text("1 2")

    found = failures(job.report(TO_NPY))
    for kind in ("TIFF", "GIF", "BMP", "WebP", "gzip"):
        assert f"{kind}: {kind} files are neither read" in found.pop(f"f=in/{kind}")[1]
    assert sorted(found) == sorted(f"f=in/a.{ending}" for ending in endings.split())
    assert len(job.written()) == 12
    for name in job.written():
        data = raw.get(name.removesuffix(".npy"))
        expected = grey if data is None else np.frombuffer(data, np.uint8)
        assert_same(np.load(job.out / name), expected, name)


def test_bytes_are_raw_only_by_their_ending_or_on_request(job):
    for name in ("a.bin", "a.RAW", "a.f32", "a", "a.jpg", "a.txt"):
        (job / name).write_bytes(b"1234")
        known = ", format: raw" if name in ("a.jpg", "a.txt") else ""
        job.run(f"""buffers: {{x: {{file: {name}, dtype: int16{known}}}}}
outputs: {{x: {{file: {name}{known}}}}}""")
        assert (job.out / name).read_bytes() == b"1234"
    for buffer, output, cause in (
        ("{file: a.txt, dtype: uint8}", "x.bin", "a.txt: text files are neither read"),
        ("{file: a.jpg, dtype: uint8}", "x.bin", "a.jpg: this is neither a PNG nor a JPEG"),
        ("{file: a.bin}", "x.wav", "x.wav: WAV files are neither read nor written"),
        ("{file: a.bin}", "x.jpg", "a JPEG takes uint8 [height, width, 1 or 3 channels]"),
    ):
        assert cause in job.refusal(f"buffers: {{x: {buffer}}}\noutputs: {{x: {output}}}")
