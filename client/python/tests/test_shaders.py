"""Shaders mean what their languages' specifications say."""

import struct

import numpy as np
import pytest
import support
from support import Cluster

import farshore

OUT = "@group(0) @binding(0) var<storage, read_write> out: array<{}>;"


@pytest.fixture(scope="module")
def shared_cluster(tmp_path_factory):
    with (
        Cluster(tmp_path_factory.mktemp("cluster")) as cluster,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setattr(support, "DEVICES", "cpu" if support.DEVICES == "cpu" else "vulkan")
        cluster.add_worker("--warm", "1")
        yield cluster


def run(gpu, source, start, *args, entry="main", **options):
    out = gpu.array(start)
    gpu.compile(source, entry, **options)(1, args=(out, *args))
    return out.get().tolist()


def test_defines_set_overrides_by_name_or_id(gpu):
    source = (
        OUT.format("i32")
        + """@id(7) override gain: i32 = 2;
        @compute @workgroup_size(1) fn main() { out[0] = gain; }"""
    )
    start = np.zeros(1, np.int32)
    assert run(gpu, source, start) == [2]
    assert run(gpu, source, start, defines={"gain": 3}) == [3]
    assert run(gpu, source, start, defines={"7": 3}) == [3]
    for defines, message in [
        ({"gian": 3}, "gian names no override"),
        ({"8": 3}, "8 names no override"),
        ({"gain": 2.5}, "not a whole number"),
        ({"gain": 2**31}, "gain is 2147483648, which its constant cannot hold"),
        ({"gain": 3, "7": 4}, "two defines"),
    ]:
        with pytest.raises(farshore.CompileError, match=message):
            gpu.compile(source, defines=defines)


CONSTANTS = """#version 450
    layout(constant_id = 0) const uint WIDTH = 4;
    layout(constant_id = 1) const bool NEGATE = false;
    layout(constant_id = 5) const float SCALE = 1.0;
    // layout(constant_id = 6) const int EXTRA = 0;
    #ifndef EXTRA
    #define EXTRA 0
    #endif
    layout(local_size_x_id = 0) in;
    layout(binding = 0) buffer Out { float marks[]; };
    shared float staged[WIDTH];
    void main() {
      staged[gl_LocalInvocationID.x] = SCALE * WIDTH + EXTRA;
      marks[gl_LocalInvocationID.x] = (NEGATE ? -1 : 1) * staged[gl_LocalInvocationID.x];
    }"""


@pytest.mark.parametrize(
    ("defines", "marks"),
    [
        ({"0": 4}, [4, 4, 4, 4]),
        ({"WIDTH": "3u"}, [3, 3, 3, 0]),
        ({"WIDTH": 2, "NEGATE": True, "5": 0.25, "EXTRA": 10}, [-10.5, -10.5, 0, 0]),
    ],
)
def test_defines_set_specialization_constants(gpu, defines, marks):
    assert run(gpu, CONSTANTS, np.zeros(4, np.float32), defines=defines) == marks


@pytest.mark.parametrize(
    ("defines", "message"),
    [
        ({"9": 1}, "9 names no specialization constant"),
        ({"WIDTH": -1}, "its constant is of the type uint"),
        ({"WIDTH": 0}, "not valid with these defines"),
        ({"WIDTH": 1 << 20}, "the device's limit"),
        ({"WIDTH": 2, "0": 3}, "name the same constant"),
    ],
)
def test_wrong_constants_are_refused(gpu, defines, message):
    with pytest.raises(farshore.CompileError, match=message):
        gpu.compile(CONSTANTS, defines=defines)


def test_nan_is_not_equal_to_anything(gpu):
    source = (
        OUT.format("f32")
        + """@compute @workgroup_size(1) fn main() {
        let x = vec2f(out[0], out[1]);
        out[0] = f32(x.x != x.y);
        out[1] = f32(x.x != x.x);
        out[2] = f32((x != x).x) + 2 * f32((x != x).y) + 4 * f32(x.x == x.x);
    }"""
    )
    assert run(gpu, source, np.array([np.nan, 1, 0], np.float32)) == [1, 1, 1]


def test_entry_points_may_reuse_a_binding(gpu):
    source = """
        @group(0) @binding(0) var<storage, read_write> whole: array<i32>;
        @group(0) @binding(0) var<storage, read_write> real: array<f32>;
        @group(0) @binding(1) var<storage> more: array<i32>;
        @group(0) @binding(1) var<uniform> value: f32;
        fn put() { real[0] = value; }
        @compute @workgroup_size(1) fn first() { whole[0] = more[0]; }
        @compute @workgroup_size(1) fn second() { put(); }"""
    one = gpu.array(np.ones(1, np.int32))
    assert run(gpu, source, np.zeros(1, np.int32), one, entry="first") == [1]
    assert run(gpu, source, np.zeros(1, np.float32), 1.5, entry="second") == [1.5]
    with pytest.raises(farshore.ArgumentError, match=r"array<f32>"):
        run(gpu, source, np.zeros(1, np.int32), 1.5, entry="second")


@pytest.mark.parametrize("names", ["subgroups", "f16, subgroups", "subgroups , f16,"])
def test_subgroups_can_be_enabled(gpu, names):
    source = f"enable {names};" + OUT.format("i32")
    source += "@compute @workgroup_size(1) fn main() { out[0] = subgroupAdd(5i); }"
    assert run(gpu, source, np.zeros(1, np.int32)) == [5]


def floats(count):
    return np.arange(count, dtype=np.float32).tobytes()


@pytest.mark.parametrize(
    ("declared", "args", "expression", "value"),
    [
        ("vec3f", [floats(3)], "u.z", 2),
        ("vec3f", [floats(4)], "u.z", 2),
        ("mat2x2f", [floats(4)], "u[1].y", 3),
        ("mat3x2f", [floats(6)], "u[2].x", 4),
        ("mat3x3f", [floats(12)], "u[2].y", 9),
        ("array<vec4f, 3>", [floats(12)], "u[2].w", 11),
        ("array<mat2x2f, 2>", [floats(8)], "u[1][1].x", 6),
        ("Mixed", [floats(12)], "u.a + u.m[1].x + u.v.z", 0 + 4 + 10),
        ("Mixed", [1, floats(4), floats(3)], "u.a + u.m[1].x + u.v.z", 1 + 2 + 2),
        ("Outer", [floats(12), 5], "u.inner.v.y + f32(u.n)", 9 + 5),
        ("Outer", [floats(12) + struct.pack("i12x", 5)], "u.inner.v.y + f32(u.n)", 9 + 5),
        ("Wide", [floats(17)], "u.b", 1),
    ],
)
def test_a_uniform_takes_its_bytes(gpu, declared, args, expression, value):
    source = (
        OUT.format("f32")
        + f"""
        struct Mixed {{ a: f32, m: mat2x2f, v: vec3f }}
        struct Outer {{ inner: Mixed, n: i32 }}
        struct Wide {{ a: f32, @size(64) b: f32 }}
        @group(0) @binding(1) var<uniform> u: {declared};
        @compute @workgroup_size(1) fn main() {{ out[0] = {expression}; }}"""
    )
    assert run(gpu, source, np.zeros(1, np.float32), *args) == [value]
    with pytest.raises(farshore.ArgumentError):
        run(gpu, source, np.zeros(1, np.float32), *args[:-1], b"\0\0")


def test_a_glsl_block_takes_its_bytes_in_std140(gpu):
    source = """#version 450
        layout(binding = 0) buffer Out { float x; };
        layout(binding = 1) uniform U { float a; mat2 m; float b[2]; float c; };
        layout(push_constant) uniform P { float p; float q; };
        void main() { x = a + m[1].y + b[1] + c + q; }"""
    start = np.zeros(1, np.float32)
    assert run(gpu, source, start, floats(24), floats(2)) == [0 + 9 + 16 + 20 + 1]
    assert run(gpu, source, start, 1, floats(8), floats(8), 2, 0, 3) == [1 + 5 + 4 + 2 + 3]
