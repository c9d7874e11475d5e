import assert from "node:assert/strict";
import { test, type TestContext } from "node:test";
import {
  Api,
  ArgumentError,
  Client,
  CompileError,
  connect,
  type ConnectOptions,
  DeviceBuffer,
  NotFoundError,
  OutOfMemoryError,
  Program,
  Reduction,
  Tensor,
  Texture,
} from "../src";
import { MAX_REPLY_BYTES } from "../src/connection";
import { compileAffine } from "./kernels";
import {
  assertSameBytes,
  eventually,
  LIMIT,
  randomData,
  sessionFor,
  sharedCluster,
} from "./support";

const cluster = sharedCluster();

const open = (t: TestContext, options?: ConnectOptions) =>
  sessionFor(t, { address: cluster.address, ...options });

const listOf = async (source: DeviceBuffer | Tensor) => Array.from<unknown>(await source.read());

test("bad options are named", LIMIT, async () => {
  const cases: [object, string, RegExp][] = [
    [{ adress: "x" }, "ArgumentError", /no option "adress"/],
    [{ api: "metal" }, "ArgumentError", /"metal"/],
    [{ wait: -1 }, "ArgumentError", /wait cannot be -1/],
    [{ timeout: 0 }, "ArgumentError", /timeout/],
    [{ memory: "1GiB" }, "ArgumentError", /memory has to be of type number/],
    [{ lease: 0.01 }, "ArgumentError", /lease/],
    [{ device: "abacus" }, "NotFoundError", /no device/],
    [{ checkpoint: "absent" }, "NotFoundError", /absent/],
  ];
  for (const [options, name, message] of cases) {
    await assert.rejects(connect({ address: cluster.address, ...options }), { name, message });
  }
});

test("buffers are written, viewed, filled and copied", LIMIT, async (t) => {
  const gpu = await open(t);
  const x = gpu.buffer(Int16Array.of(1, 2, 3, 4, 5, 6));
  const y = gpu.zeros(6, "int16");
  x.write([-7], 1);
  x.subarray(4).fill(9);
  y.subarray(2).copyFrom(x.subarray(0, 3));
  assert.deepEqual(await x.read(), Int16Array.of(1, -7, 3, 4, 9, 9));
  assert.deepEqual(await y.read(), Int16Array.of(0, 0, 1, -7, 3, 0));
  assert.deepEqual(await gpu.zeros(0, "float64").read(), new Float64Array());
});

test("a large part of a buffer is written and read", LIMIT, async (t) => {
  const gpu = await open(t);
  const data = randomData(20_000_003);
  const x = gpu.zeros(data.length + 5, "uint8");
  x.write(data, 5);
  assertSameBytes(await x.subarray(5).read(), data);
});

test("misuse of a buffer throws at once", LIMIT, async (t) => {
  const [gpu, other] = [await open(t), await open(t)];
  const x = gpu.zeros(2, "float64");
  assert.throws(() => x.write([1, 2], 1), /1 to 3 is no range/);
  assert.throws(() => x.write(new Int32Array(2) as never), /Float64Array/);
  assert.throws(() => x.fill(1), /only be filled with 0/);
  assert.throws(() => gpu.zeros(-1, "uint8"), ArgumentError);
  assert.throws(() => gpu.zeros(1, "float" as never), /"float" is none of/);
  assert.throws(() => gpu.buffer([1] as never), /typed array/);
  assert.throws(() => other.zeros(2, "float64").copyFrom(x), /another session/);
  x.free();
  x.free();
  await assert.rejects(x.read(), /has been freed/);
  assert.equal((await gpu.memory()).bytes, 0);
});

test("a buffer comes from another session", LIMIT, async (t) => {
  const [gpu, other] = [await open(t), await open(t)];
  const y = other.zeros(2, "uint32");
  await y.importFrom(gpu.buffer(Uint32Array.of(4, 5)));
  assert.deepEqual(await listOf(y), [4, 5]);
});

test("the session goes on after running out of memory", LIMIT, async (t) => {
  const gpu = await open(t, { memory: 1 << 20 });
  const kept = gpu.buffer(Uint8Array.of(1));
  const huge = gpu.zeros(1 << 20, "float32");
  await assert.rejects(huge.read(), OutOfMemoryError);
  huge.free();
  assert.deepEqual(await listOf(kept), [1]);
});

for (const waiting of [true, false]) {
  test(
    `a timeout is told once, ${waiting ? "to a caller who waits" : "later"}`,
    LIMIT,
    async (t) => {
      const gpu = await open(t, { timeout: 0.001 });
      const x = gpu.tensor(gpu.zeros(1 << 24, "float32"), { shape: [4096, 4096] });
      x.op("MatMul", [x]);
      if (!waiting) await eventually(async () => (await gpu.state()).endReason !== "");
      await assert.rejects(gpu.synchronize(), { name: "BatchTimeoutError" });
      await assert.rejects(gpu.synchronize(), { name: "SessionEndedError" });
    },
  );
}

test("programs launch in order, and are timed", LIMIT, async (t) => {
  const gpu = await open(t);
  const affine = await compileAffine(gpu);
  const x = gpu.buffer(Uint32Array.of(1, 2));
  affine.launch({ groups: 2, threads: 1, args: [x, { u32: 10 }, { raw: Uint32Array.of(1) }] });
  const doubling = { groups: [1], threads: 1, args: [x, { u32: 2 }, { u32: 0 }] };
  const seconds = await affine.time(doubling, { warmUp: 0, repeats: 1 });
  assert.ok(seconds > 0);
  assert.deepEqual(await listOf(x), [22, 21]);

  assert.throws(
    () => affine.launch({ groups: 1, args: [x, "3" as never] }),
    /argument 1 .* f32: 3/,
  );
  assert.throws(() => affine.launch({ groups: 1, args: [{ u64: -1 }] }), /-1 does not fit u64/);
  affine.launch({ groups: [1, 1, 1, 1], threads: 1, args: [x, 1, 1] });
  await assert.rejects(gpu.synchronize(), ArgumentError);
});

test("a program takes defines, large headers and 64-bit arguments", LIMIT, async (t) => {
  const gpu = await open(t);
  const source =
    gpu.device.api === Api.CUDA
      ? `#include "pad.h"
         __global__ void k(long long* x, long long value) { *x = value + PLUS + ONE; }`
      : `#version 450
         #extension GL_ARB_gpu_shader_int64 : require
         #extension GL_GOOGLE_include_directive : require
         #include "pad.h"
         layout(binding = 0) buffer X { int64_t x; };
         layout(push_constant) uniform P { int64_t value; };
         void main() { x = value + PLUS + ONE; }`;
  const program = await gpu.compile(source, {
    entry: gpu.device.api === Api.CUDA ? "k" : "main",
    defines: { PLUS: 2 },
    headers: { "pad.h": `#define ONE 1\n/*${" ".repeat(3 << 20)}*/\n` },
  });
  const x = gpu.zeros(1, "int64");
  program.launch({ groups: 1, threads: 1, args: [x, { i64: -(2n ** 62n) }] });
  assert.deepEqual(await listOf(x), [3n - 2n ** 62n]);
});

test("a compile error has the log", LIMIT, async (t) => {
  const gpu = await open(t);
  const source =
    gpu.device.api === Api.CUDA ? "__global__ void k()" : "@compute @workgroup_size(1) fn k()";
  await assert.rejects(
    gpu.compile(`${source} { misspelt(); }`, { entry: "k" }),
    (error) => error instanceof CompileError && error.message.includes("misspelt"),
  );
  await compileAffine(gpu);
});

test("tensors of each dtype come back as they went", LIMIT, async (t) => {
  const gpu = await open(t);
  const text = (string: string) => new TextEncoder().encode(string);
  const cases = [
    [gpu.tensor([1.5, -2]), "float32", Float32Array.of(1.5, -2)],
    [gpu.tensor([true, false]), "bool", Uint8Array.of(1, 0)],
    [gpu.tensor([2n ** 62n, -1n]), "int64", BigInt64Array.of(2n ** 62n, -1n)],
    [gpu.tensor([3, 4], { dtype: "int32" }), "int32", Int32Array.of(3, 4)],
    [gpu.tensor(Float64Array.of(0.1, 2)), "float64", Float64Array.of(0.1, 2)],
    [gpu.tensor([1, 2, 3, 4], { dtype: "complex64" }), "complex64", Float32Array.of(1, 2, 3, 4)],
    [gpu.tensor(["é\0", ""]), "string", [text("é\0"), text("")]],
  ] as const;
  for (const [tensor, dtype, values] of cases) {
    assert.deepEqual(await tensor.read(), values);
    assert.deepEqual(await tensor.describe(), { dtype, shape: [2] });
  }
  assert.throws(() => gpu.tensor([1, 2, 3], { shape: [2, 2] }), /3 float32 values do not fill/);
  assert.throws(() => gpu.tensor([[1]] as never), /flat array/);
  assert.throws(() => gpu.tensor([300], { dtype: "uint8" }), /300 does not fit uint8/);
  assert.throws(() => gpu.tensor([2n ** 63n]), /does not fit int64/);
  const floats = gpu.buffer(Float32Array.of(1, 2));
  assert.throws(() => gpu.tensor(floats, { dtype: "int32" }), /holds float32, not int32/);
});

test("operations take attributes, and have several outputs", LIMIT, async (t) => {
  const gpu = await open(t);
  const x = gpu.tensor([1, 5, 3, 4, 2, 6], { shape: [2, 3] });
  const sums = x.op("Mul", [], { y: 0.5 }).op("Sum", [], { axis: [1], keep_dims: true });
  assert.deepEqual(await sums.describe(), { dtype: "float32", shape: [2, 1] });
  assert.deepEqual(await listOf(sums.op("Cast", [], { dtype: "int32" })), [4, 6]);
  const [values, places] = gpu.opOutputs(2, "TopKV2", [x], { k: 1 });
  assert.deepEqual(
    [await listOf(values), await listOf(places)],
    [
      [5, 6],
      [1, 2],
    ],
  );
  assert.ok((await gpu.abilities()).ops.some(({ name }) => name === "TopKV2"));
  await assert.rejects(gpu.op("Add", [x, sums.op("Transpose")]).read(), ArgumentError);
});

test("a tensor and a buffer share memory", LIMIT, async (t) => {
  const gpu = await open(t);
  const x = gpu.buffer(Int32Array.of(1, 2));
  const tensor = gpu.tensor(x, { shape: [2, 1] });
  x.fill(3);
  assert.deepEqual(await listOf(await tensor.op("Neg").toBuffer()), [-3, -3]);
});

test("a large tensor may be freed while it is read", LIMIT, async (t) => {
  const gpu = await open(t);
  for (const size of [MAX_REPLY_BYTES, MAX_REPLY_BYTES + 1]) {
    const data = randomData(size);
    const tensor = gpu.tensor(data);
    const read = tensor.read();
    tensor.free();
    assertSameBytes((await read) as Uint8Array, data);
  }
  assert.equal((await gpu.memory()).bytes, 0);
});

test("textures and buffers are reduced", LIMIT, async (t) => {
  const gpu = await open(t);
  const texels = gpu.buffer(Uint8Array.from({ length: 24 }, (_, index) => index));
  const image = new Texture(texels, { format: "rg8uint", width: 4, height: 3 });
  const floats = gpu.buffer(Float32Array.of(0.1, -2, 0.9, 0.8));
  const cases = [
    [new Reduction("sum"), image, [132]],
    [new Reduction("min_max", { component: "g" }), image, [1, 23]],
    [
      new Reduction("max", { partial: true, block: [2, 2], threads: [1, 1] }),
      image,
      [10, 14, 18, 22],
    ],
    [new Reduction({ identity: "0", combine: "a + b", load: "x" }), image, [18]],
    [new Reduction({ bins: 2 }), floats, [1, 2]],
    [new Reduction("min"), floats, [-2]],
  ] as const;
  for (const [reduction, source, expected] of cases) {
    assert.deepEqual(await listOf(reduction.run(source)), expected);
  }
  const wide = new Reduction("sum", { dtype: "int64" });
  assert.deepEqual(await wide.run(image).read(), BigInt64Array.of(132n));
  assert.throws(() => new Reduction("sum").run(image, floats), /result is 1 of uint32/);
});

test("a texture is a kernel's argument", LIMIT, async (t) => {
  const gpu = await open(t, { api: "vulkan" });
  const pick = await gpu.compile(`
    @group(0) @binding(0) var image: texture_2d<u32>;
    @group(0) @binding(1) var<storage, read_write> texel: u32;
    @compute @workgroup_size(1) fn main() { texel = textureLoad(image, vec2i(0, 1), 0).r; }`);
  const texels = gpu.buffer(Uint32Array.of(1, 2, 3, 4, 5, 6));
  const out = gpu.zeros(1, "uint32");
  pick.launch({
    groups: 1,
    args: [new Texture(texels, { format: "r32uint", width: 3, height: 2 }), out],
  });
  assert.deepEqual(await listOf(out), [4]);
});

test("a checkpoint is resumed, with its named objects", LIMIT, async (t) => {
  const client = await Client.connect({ address: cluster.address });
  const gpu = await open(t);
  const x = gpu.buffer(Uint32Array.of(5));
  await gpu.save("warm", { x, affine: await compileAffine(gpu), t: gpu.tensor([2]) });
  await assert.rejects(gpu.save("warm"), { name: "AlreadyExistsError" });

  const fork = await open(t, { checkpoint: "warm" });
  const [y, affine, tensor] = await Promise.all(["x", "affine", "t"].map((key) => fork.take(key)));
  assert.ok(y instanceof DeviceBuffer && affine instanceof Program && tensor instanceof Tensor);
  assert.equal(await fork.take("x"), y);
  affine.launch({ groups: 1, threads: 1, args: [y, { u32: 2 }, { u32: 1 }] });
  assert.deepEqual(await y.read(), Uint32Array.of(11));
  assert.deepEqual(await listOf(tensor.op("Neg")), [-2]);
  await assert.rejects(fork.take("z"), NotFoundError);

  assert.deepEqual(
    (await client.checkpoints()).map(({ name }) => name),
    ["warm"],
  );
  await client.deleteCheckpoint("warm");
  assert.deepEqual(await client.checkpoints(), []);
});
