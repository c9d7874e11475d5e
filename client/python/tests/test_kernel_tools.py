"""What the author of a kernel uses: files, tensors as arguments, output and inspection."""

import numpy as np
import pytest
from support import AFFINE, compile_for, is_cuda

import farshore

SCALE = (
    '#include "parts/factor.h"\n__global__ void k(float* x) { x[blockIdx.x] *= FACTOR; }',
    """#version 450
    #extension GL_GOOGLE_include_directive : require
    #include "parts/factor.h"
    layout(binding = 0) buffer X { float x[]; };
    void main() { x[gl_WorkGroupID.x] *= FACTOR; }""",
)


@pytest.fixture
def source_file(gpu, tmp_path):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts/factor.h").write_bytes(b'\xef\xbb\xbf#include "three.h"\r\n')
    (tmp_path / "parts/three.h").write_text("#define FACTOR 3.0f\n")
    path = tmp_path / ("scale é.cu" if is_cuda(gpu) else "scale é.comp")
    path.write_text(SCALE[0 if is_cuda(gpu) else 1])
    return path, "k" if is_cuda(gpu) else "main"


@pytest.mark.parametrize("kind", [str, lambda path: path])
def test_compile_takes_a_path_and_its_includes(gpu, source_file, kind):
    path, entry = source_file
    x = gpu.array(np.float32([1, 2]))
    gpu.compile(kind(path), entry)(2, args=(x,))
    assert x.get().tolist() == [3, 6]


def test_errors_name_the_file(gpu, source_file):
    path, entry = source_file
    with pytest.raises(FileNotFoundError, match=r"absent\.cu"):
        gpu.compile("absent.cu", entry)
    path.write_text(path.read_text().replace("*= FACTOR", "*= oops"))
    with pytest.raises(farshore.CompileError, match="scale é"):
        gpu.compile(path, entry)


def test_each_include_finds_the_file_that_a_local_compiler_would(gpu, tmp_path):
    guard = "#pragma once\n" if is_cuda(gpu) else ""
    main = tmp_path / "src" / ("k.CU" if is_cuda(gpu) else "k.comp")
    files = {
        main: SCALE[0 if is_cuda(gpu) else 1],
        "src/parts/factor.h": '#include "../p/top.h"\n#include "../../q/top.h"\n#include "far.h"\n'
        '#include "given.h"\n#define FACTOR (P * Q * ROOT * FAR * GIVEN)',
        # Equal files that include different ones, and a third of that name.
        "src/p/top.h": '#include "value.h"',
        "q/top.h": '#include "value.h"',
        "src/p/value.h": '#include "../value.h"\n#define P 2',
        "q/value.h": "#define Q 3",
        "src/value.h": guard + "const int ROOT = 5;",
        # One file by two names.
        "src/parts/far.h": '#include "../value.h"\n' * is_cuda(gpu) + '#include "lib/far.h"',
        "elsewhere/lib/far.h": "#define FAR 7",
        "src/parts/given.h": "#define GIVEN 0",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    kernel = gpu.compile(
        str(main),
        "k" if is_cuda(gpu) else "main",
        options=f"-I{tmp_path}/elsewhere",
        headers={"given.h": "#define GIVEN 11"},
    )
    kernel(1, args=(x := gpu.array(np.float32([1])),))
    assert x.get().tolist() == [2 * 3 * 5 * 7 * 11]


def test_a_kernel_takes_a_tensor_without_a_copy(gpu):
    affine, x = compile_for(gpu, AFFINE), gpu.tensor(np.int32([1, 2])) + 1
    before = gpu.memory().bytes
    affine(2, 1, (x, 10, 1))
    recording = farshore.Recording()
    recording.launch(affine, 2, 1, (x, 1, 100))
    gpu.record(recording).run()
    assert gpu.memory().bytes == before
    assert x.numpy().tolist() == [121, 131]
    with pytest.raises(farshore.ArgumentError, match="float32"):
        affine(2, 1, (gpu.tensor([0.5]), 1, 1))
    for view in (x[:1], x.T, x[1:].reshape(1, 1)):
        with pytest.raises(farshore.ArgumentError, match="writes would not reach"):
            affine(1, 1, (view, 1, 1))
        affine(1, 1, (view.copy(), 1, 1))
    affine(1, 1, (x.array()[:1], 1, 1))
    assert x.numpy().tolist() == [122, 131]
    with pytest.raises(TypeError, match="a null pointer is 0"):
        affine(1, 1, (None, 1, 1))
    x.free()
    with pytest.raises(farshore.ArgumentError, match="freed"):
        affine(2, 1, (x, 1, 1))


def test_a_kernel_tells_its_resources_and_code(gpu):
    kernel = compile_for(gpu, AFFINE)
    assert kernel.info(1).threads == 1
    assert kernel.info().HasField("registers") == is_cuda(gpu)
    code = kernel.code("cubin" if is_cuda(gpu) else "spirv")
    # In SPIR-V, WGSL's uniform is one struct.
    x, terms = gpu.zeros(1, np.uint32), (1, 7) if is_cuda(gpu) else (np.uint32([1, 7]).tobytes(),)
    gpu.compile(code, "k")(1, 1, (x, *terms))
    assert x.get().tolist() == [7]
    with pytest.raises(farshore.ArgumentError, match="has no"):
        kernel.code("spirv" if is_cuda(gpu) else "ptx")


def test_addresses_differ_as_offsets_do(gpu):
    x = gpu.zeros(8)
    assert x[2:].address() - x.address() == 8


def test_a_device_refuses_a_launch_that_it_lacks_the_feature_for(gpu):
    affine, x = compile_for(gpu, AFFINE), gpu.zeros(4, np.uint32)
    with pytest.raises(TypeError, match="no option 'clusters'"):
        affine(2, 1, (x, 1, 1), clusters=2)
    with pytest.raises(farshore.ArgumentError, match="argument 0 is a tensor map"):
        affine(2, 1, (farshore.TensorMap(x, 4), 1, 1))
    for feature, options in [
        ("clusters", {"cluster": 2}),
        ("cooperative_launch", {"cooperative": True}),
    ]:
        affine(2, 1, (x, 1, 1), **options)
        if feature in gpu.device.features:
            gpu.synchronize()
        else:
            with pytest.raises(farshore.ArgumentError, match=f"lacks the feature {feature}"):
                gpu.synchronize()


@pytest.mark.gpu
def test_printf_reaches_standard_output_or_a_callback(client, capsys):
    source = '#include <stdio.h>\n__global__ void k(int n) { printf("n is %d\\n", n); }'
    lines = []
    with client.open() as plain, client.open(output=lines.append, recoverable=True) as other:
        for n, session in enumerate((plain, other)):
            session.compile(source, "k")(1, 1, (n,))
            session.synchronize()
    assert (capsys.readouterr().out, lines) == ("n is 0\n", ["n is 1\n"])
    task = farshore.Task()
    task.launch(task.compile(source, "k"), 1, 1, (2,))
    (job := client.submit([task])).wait()
    assert job.results()[0].log == "n is 2\n"


@pytest.mark.gpu
def test_a_tensor_map_copies_a_tile(client, gpu):
    source = """#include <cuda.h>
        #include <cuda/ptx>
        __global__ void k(const __grid_constant__ CUtensorMap map) {
          __shared__ alignas(128) float tile[8];
          for (int i = 0; i < 8; ++i) tile[i] = i + 1;
          using namespace cuda::ptx;
          fence_proxy_async();
          cp_async_bulk_tensor(space_global, space_shared, &map, {4, 1}, tile);
          cp_async_bulk_commit_group();
          cp_async_bulk_wait_group(n32_t<0>());
        }"""
    kernel = gpu.compile(source, "k")
    x, wanted = gpu.tensor(np.zeros((4, 8), np.float32)), np.zeros((4, 8))
    kernel(1, 1, (farshore.TensorMap(x, (2, 4)),))
    wanted[1:3, 4:] = np.arange(1, 9).reshape(2, 4)
    assert (x.numpy() == wanted).all()
    task = farshore.Task()
    y = task.array(np.zeros((4, 8), np.float32))
    task.launch(task.compile(source, "k"), 1, 1, (farshore.TensorMap(y, (2, 4)),))
    task.compare(y, wanted)
    (job := client.submit([task])).wait()
    assert job.results()[0].succeeded
