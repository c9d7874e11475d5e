"""Job files over folders and tables, and fetching a job from Python."""

import json
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from job_support import failures
from PIL import Image
from support import EXAMPLES

import farshore

BLUR = (EXAMPLES.parent / "blur/job.yaml").read_text()
COPY = """for_each: {f: {glob: "in/**/*.npy"}}
buffers: {x: {file: "${f}"}}
outputs: {x: "${f.relative}"}"""
MIB = 1 << 20


def load_picture(path):
    with Image.open(path) as picture:
        return np.atleast_3d(picture), picture.format


def blurred(samples):
    """The mean of the pixels within 2 of each."""

    def sums(values):
        padded = np.pad(np.float64(values), [(2, 2), (2, 2), (0, 0)])
        return np.lib.stride_tricks.sliding_window_view(padded, (5, 5), (0, 1)).sum((3, 4))

    return sums(samples) / sums(np.ones_like(samples))


def test_the_blur_example(job, rng):
    assert len(BLUR.splitlines()) <= 15
    pictures = {
        "a b.png": rng.integers(0, 256, (20, 31, 3), np.uint8),
        "été/crème brûlée.JPG": rng.integers(0, 256, (33, 17, 3), np.uint8),
        "été/2026/grey.jpeg": rng.integers(0, 256, (9, 40), np.uint8),
        "été/2026/[clear] ${x}.png": rng.integers(0, 256, (3, 2, 4), np.uint8),
        "deep.png": rng.integers(0, 65536, (11, 13), np.uint16),
    }
    for name, samples in pictures.items():
        Image.fromarray(samples).save(job / f"photos/{name}")
    (job / "photos/notes.txt").write_text("no picture")
    (job / "photos/._a b.png").write_text("what macOS leaves")
    (job / "photos/été/cassé.jpg").write_bytes(
        (job / "photos/été/2026/grey.jpeg").read_bytes()[:-50]
    )

    run = job.command(BLUR)
    assert run.returncode == 1
    assert "unreadable" in run.stderr
    assert "photos/été/cassé.jpg: bad JPEG" in run.stderr
    assert job.written() == sorted(pictures)
    for name in pictures:
        source, kind = load_picture(job / f"photos/{name}")
        found, written_kind = load_picture(job.out / name)
        assert (found.shape, found.dtype, written_kind) == (source.shape, source.dtype, kind)
        error = np.abs(found - blurred(source))
        # Rounding, and for a JPEG its loss.
        assert error.max() < 0.51 if kind == "PNG" else error.mean() < 2.5, name

    (job / "photos/été/cassé.jpg").unlink()
    Image.fromarray(255 - pictures["a b.png"]).save(job / "photos/a b.png")
    report = job.run(BLUR)
    assert report["tasks"] - report["cached"] == 1
    found = load_picture(job.out / "a b.png")[0]
    assert np.abs(found - blurred(255 - pictures["a b.png"])).max() < 0.51


def test_a_file_that_does_not_fit_fails_alone_and_skips_what_needs_it(job):
    for name, shape in (("a", 4), ("b", 4), ("odd", 3), (os.fsdecode(b"caf\xe9"), 4)):
        np.save(job / f"in/{name}.npy", np.ones(shape, np.float32))
    (job / "in/bad.npy").write_text("oops")
    text = """stages:
  add:
    for_each: {f: {glob: in/*.npy}}
    buffers: {x: {file: "${f}"}, w: {dtype: float32, values: [1, 2, 3, 4]}}
    steps: [{op: Add, inputs: [x, w], outputs: y}]
    outputs: {y: "${f.name}"}
  copy:
    for_each: {n: [a, bad, odd]}
    buffers: {y: {from: add, output: "${n}.npy"}}
    outputs: {y: "copy/${n}-${y.size}.npy"}
  gather:
    buffers: {all: {from: add, all: y}}
    outputs: {all: all.npy}"""
    report = job.report(text)
    found = failures(report)
    assert {name: verdict.removeprefix("VERDICT_") for name, (verdict, _) in found.items()} == {
        "add f=in/bad.npy": "UNREADABLE",
        "add f=in/caf?.npy": "UNREADABLE",
        "add f=in/odd.npy": "UNREADABLE",
        "copy n=bad": "SKIPPED",
        "copy n=odd": "SKIPPED",
        "gather": "SKIPPED",
    }
    assert "Add(float32 [3], float32 [4])" in found["add f=in/odd.npy"][1]
    assert job.written() == ["a.npy", "b.npy", "copy/a-4.npy"]
    assert np.load(job.out / "copy/a-4.npy").tolist() == [2, 3, 4, 5]
    stored = ["farshore", "jobs", "failures", report["jobId"], "--address", job.address]
    assert "in/bad.npy: this is not a .npy file" in subprocess.check_output(stored, text=True)
    plan = job.report(text, "--dry-run")
    assert sorted(task["name"] for task in plan["tasks"] if task["error"]) == sorted(found)
    assert (plan["code"], plan["mistakes"]) == (1, [])


def test_a_job_may_not_replace_its_inputs(job):
    np.save(job / "in/a.npy", [1])
    np.save(job / "in/b.npy", [2])
    np.savez(job / "w.npz", w=[1], b=[2])
    (job / "rows.csv").write_text("n\n1\n")
    (job / "link").symlink_to("in")
    rewrite = "buffers: {w: {file: w.npz, key: w}}\noutputs: {w: w.npz}"
    sweep = "for_each: {r: {csv: rows.csv}}\n" + rewrite
    for text, out, flags, named in (
        (COPY, "in", [], 'in/a.npy" and 1 more'),
        (COPY, "link", [], "in/a.npy"),
        (COPY, "new/../in", [], "in/a.npy"),
        (COPY.replace("f.relative", "f"), ".", [], "in/a.npy"),
        (rewrite, ".", [], "w.npz"),
        (sweep, "out", ["--csv", job / "rows.csv"], "rows.csv"),
    ):
        job.out = job.path / out
        for dry in ([], ["--dry-run"]):
            run = job.command(text, *flags, *dry)
            assert run.returncode == 1
            assert "would replace the job's input" in run.stderr
            assert named in run.stderr
    # An earlier output under --out may be read, and another one replaced.
    job.out = job.path / "in"
    job.run("buffers: {x: {file: in/a.npy}}\noutputs: {x: b.npy}")
    assert np.load(job / "in/b.npy") == 1


def test_a_file_that_changes_before_its_upload_fails_alone(job, rng):
    # Among 32 files, one of over 8 MiB is not kept in memory.
    for n in range(28):
        np.save(job / f"in/{n}.npy", [n])
    large = rng.integers(0, 256, (3, 9 * MIB), np.uint8)
    for name, row in (("changed", 0), ("deleted", 1), ("twin1", 2), ("twin2", 2)):
        np.save(job / f"in/{name}.npy", large[row])
    os.mkfifo(job / "gate.bin")
    text = """stages:
  copy:
    for_each: {f: {glob: in/*.npy}}
    buffers: {x: {file: "${f}"}}
    outputs: {x: "${f.name}"}
  next:
    buffers: {x: {from: copy, output: changed.npy}, gate: {file: gate.bin}}
    outputs: {x: next.npy}"""
    with ThreadPoolExecutor() as pool:
        report = pool.submit(job.report, text)
        # This opens once the first stage's files have been hashed.
        with open(job / "gate.bin", "wb"):
            np.save(job / "in/changed.npy", ~large[0])
            (job / "in/deleted.npy").unlink()
            (job / "in/twin1.npy").unlink()
    found = failures(report.result())
    assert found.pop("next")[0] == "VERDICT_SKIPPED"
    assert "changed.npy: it changed" in found.pop("copy f=in/changed.npy")[1]
    assert "deleted.npy: No such file" in found.pop("copy f=in/deleted.npy")[1]
    assert (found, len(job.written())) == ({}, 30)
    assert np.array_equal(np.load(job.out / "twin2.npy"), large[2])


def test_an_output_that_cannot_be_written_stops_no_other(job):
    for n in range(100):
        np.save(job / f"in/{n:03}.npy", [n])
    (job.out / "003.npy").mkdir(parents=True)
    report = job.report(COPY)
    assert (report["code"], len(job.written())) == (1, 99)
    assert "003.npy: Is a directory" in report["error"]
    assert f"kept for `farshore jobs fetch {report['jobId']}`" in report["error"]
    fetch = ["farshore", "jobs", "fetch", report["jobId"], "--address", job.address]
    assert subprocess.run([*fetch, "--out", job.out]).returncode == 1
    (job.out / "003.npy").rmdir()
    subprocess.run([*fetch, "--out", job.out], check=True)
    assert np.load(job.out / "003.npy") == 3


@pytest.mark.parametrize("mode", [0, 0o400])
def test_a_folder_that_cannot_be_listed_fails_alone(job, mode):
    for name in ("a", "locked/deeper/b", "open/c"):
        np.save(job / f"in/{name}.npy", [1])
    # Root could list it all the same.
    as_user = ["setpriv", "--bounding-set", "-dac_override,-dac_read_search"]
    (job / "in/locked").chmod(mode)
    run = job.command(COPY, prefix=as_user if os.geteuid() == 0 else [])
    (job / "in/locked").chmod(0o700)
    assert (run.returncode, job.written()) == (1, ["a.npy", "open/c.npy"])
    assert 'in/locked/": Permission denied' in run.stderr


def test_a_kernel_is_sized_by_its_input(job):
    shutil.copytree(EXAMPLES.parent / "scale", job / "scale")
    for size in (1, 7):
        np.save(job / f"in/{size}.npy", np.arange(size, dtype=np.uint32))
    job.run("""for_each: {f: {glob: in/*.npy}}
programs: {scale: {cuda: scale/scale.cu, glsl: scale/scale.comp}}
buffers: {x: {file: "${f}"}, y: {like: x}}
steps: [{run: scale, total_threads: x.size, threads: 1, args: [x, y, ceil(x.size / 2)]}]
outputs: {y: "${f.name}"}""")
    assert np.load(job.out / "7.npy").tolist() == [0, 4, 8, 12, 16, 20, 24]


def test_a_sweep_takes_its_rows_from_a_csv_however_it_was_saved(job):
    clean = "name,gain,batch size\nsmall,0.5,2\nlarge é,1.25,3\n"
    text = """for_each: {row: {csv: rows.csv}}
steps: [{op: Fill, attrs: {shape: ["${row.batch size}"], value: "${row.gain}"}, outputs: y}]
outputs: {y: "${row.name}.npy"}"""
    semicolons = clean.replace(",", ";")
    for saved in (
        clean,
        "\ufeff" + clean.replace("\n", "\r\n"),
        semicolons,
        semicolons.replace(".", ","),
        "\n" + clean.replace("\n", "\n,,\n\n"),
    ):
        (job / "rows.csv").write_bytes(saved.encode())
        assert job.run(text)["tasks"] == 2
        assert np.load(job.out / "small.npy").tolist() == [0.5] * 2
        assert np.load(job.out / "large é.npy").tolist() == [1.25] * 3
        shutil.rmtree(job.out)
    (job / "rows.csv").write_bytes(clean.encode("utf-16"))
    assert "rows.csv: the file is UTF-16" in job.refusal(text)


def test_merge_keys_anchors_and_json_give_their_values(job):
    add = "\nsteps: [{op: Add, inputs: [z], attrs: {y: 1}, outputs: [y]}]\noutputs: {y: y.npy}"
    fill = {"op": "Fill", "attrs": {"shape": [1], "value": 1}, "outputs": ["y"]}
    for text, size in (
        ("buffers: {x: &v {dtype: float32, shape: [4]}, z: {<<: *v, shape: [2]}}" + add, 2),
        ("x-common: &v {dtype: float32, shape: [4]}\nbuffers: {z: *v}" + add, 4),
        (json.dumps({"name": "cat 🐱", "steps": [fill], "outputs": {"y": "y.npy"}}), 1),
    ):
        job.run(text)
        assert np.load(job.out / "y.npy").tolist() == [1] * size


def test_a_dry_run_lists_the_tasks_and_writes_nothing(job):
    job.address = "127.0.0.1:1"  # It needs no cluster.
    shutil.copytree(EXAMPLES.parent / "blur/photos", job / "photos")
    run = job.command(BLUR, "--dry-run")
    assert (run.returncode, job.out.exists()) == (0, False)
    assert [line.split() for line in run.stdout.splitlines()[1:3]] == [
        ["0", "f=photos/cat.jpg", "cat.jpg"],
        ["1", "f=photos/close-up/eye.png", "close-up/eye.png"],
    ]
    run = job.command(BLUR.replace("Round", "Rund") + "retries: many", "--dry-run")
    assert run.returncode == 1
    assert "Rund" in run.stderr
    assert "the job file has 2 mistakes" in run.stderr


def test_a_fetch_keeps_the_names_dtypes_and_shapes_of_a_job_from_python(client, job):
    expected, tasks = {}, []
    for name, outputs in (
        ("n=1", {"": "n=1.npy"}),
        ("n=2", {"loss": "n=2/loss.npy", "y.npy": "n=2/y.npy", "": "n=2/2.npy"}),
        ("../up/été", {"y.npy": "_._up_été/y.npy", "deep/z.npy": "deep/z.npy"}),
        ("", {"": "task3.npy"}),
        ("twin", {"": "twin.task4.npy"}),
        ("twin", {"a.png": "a.png.npy", "b.tiff": "b.tiff.npy", "c": "twin.task5/c.npy"}),
        ("net", {"layer1.weight": "net/layer1.weight.npy", "lr0.5": "net/lr0.5.npy"}),
        ("", {"": "task7.task7.npy"}),
        ("task7", {"": "task7.npy"}),
        ("given", {"": "given~2.npy"}),
        ("giver", {"given.npy": "given.npy"}),
        ("both", {"y": "both/y.npy", "y.npy": "both~2/y.npy"}),
    ):
        tasks.append(farshore.Task(name))
        for output, path in outputs.items():
            expected[path] = np.full((2, len(expected) + 1), len(expected), np.float16)
            tasks[-1].output(tasks[-1].array(expected[path]), output)
    submitted = client.submit(tasks)
    submitted.wait()
    fetch = ["farshore", "jobs", "fetch", submitted.id, "--out", job.out, "--address", job.address]
    subprocess.run(fetch, check=True)
    assert job.written() == sorted(expected)
    for path, values in expected.items():
        np.testing.assert_array_equal(np.load(job.out / path), values, strict=True)


def test_a_file_of_several_windows_arrives_whole(job, rng):
    values = rng.integers(0, 256, 33 * MIB, np.uint8)
    np.save(job / "x.npy", values)
    job.run("buffers: {x: {file: x.npy}}\noutputs: {x: x.npy}")
    assert np.array_equal(np.load(job.out / "x.npy"), values)


@pytest.mark.long
def test_a_file_larger_than_the_clients_memory_passes_through(job, rng):
    values = rng.integers(0, 256, 600 * MIB, np.uint8)
    np.save(job / "x.npy", values)
    peak = job.peak_bytes("buffers: {x: {file: x.npy}}\noutputs: {x: x.safetensors}")
    assert np.array_equal(np.fromfile(job.out / "x.safetensors", np.uint8)[-values.size :], values)
    assert peak < 200 * MIB


@pytest.mark.long
def test_the_clients_memory_is_bounded_at_20_000_pictures(job):
    picture = np.zeros((128, 128, 3), np.uint8)
    for n in range(20_000):
        picture[0, 0, :2] = divmod(n, 256)
        Image.fromarray(picture).save(job / f"photos/{n // 500}/{n}.png")
    peak = job.peak_bytes("""for_each: {f: {glob: "photos/**"}}
buffers: {x: {file: "${f}"}}
outputs: {x: "${f.relative}"}""")
    assert len(job.written()) == 20_000
    assert np.array_equal(load_picture(job.out / "39/19999.png")[0], picture)
    # The pictures take 938 MiB.
    assert peak < 450 * MIB
