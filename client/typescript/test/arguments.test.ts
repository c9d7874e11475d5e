// A launch or a write fits its types or is refused, in sessions and in tasks.
import assert from "node:assert/strict";
import { test, type TestContext } from "node:test";
import { Api, Client, type NumericDtype, type Scalar, type Session, Task } from "../src";
import { compileAffine } from "./kernels";
import { LIMIT, sessionFor, sharedCluster } from "./support";

const cluster = sharedCluster();
const open = (t: TestContext) => sessionFor(t, { address: cluster.address });
const isCuda = (gpu: Session) => gpu.device.api === Api.CUDA;
const refusal = (message: RegExp) => ({ name: "ArgumentError", message });

/** Shows each scalar as a double. */
function showSource(gpu: Session) {
  const cuda = `__global__ void k(double* out, float f, int i, unsigned long long wide) {
    out[0] = f; out[1] = i; out[2] = wide % 1000;
  }`;
  const glsl = `#version 450
    #extension GL_ARB_gpu_shader_int64 : require
    layout(local_size_x = 2) in;
    layout(binding = 0) buffer Out { double shown[]; };
    layout(push_constant) uniform P { float f; int i; uint64_t wide; };
    void main() { shown[0] = f; shown[1] = i; shown[2] = double(wide % 1000); }`;
  return isCuda(gpu) ? ([cuda, { entry: "k" }] as const) : ([glsl, {}] as const);
}

async function openWithShow(t: TestContext) {
  const gpu = await open(t);
  const [source, options] = showSource(gpu);
  return { gpu, show: await gpu.compile(source, options), out: gpu.zeros(3, "float64") };
}

test("numbers become their parameters' types", LIMIT, async (t) => {
  const { show, out } = await openWithShow(t);
  const cases: [Scalar[], number[]][] = [
    [
      [3, true, 2n ** 64n - 1n],
      [3, 1, 615],
    ],
    [
      [-0, -(2 ** 31), 2n ** 62n + 1n],
      [-0, -(2 ** 31), 905],
    ],
    [
      [10n ** 30n, -5n, 2 ** 63],
      [Math.fround(1e30), -5, 808],
    ],
    [
      [NaN, { i32: -1 }, { u64: 1001 }],
      [NaN, -1, 1],
    ],
  ];
  for (const [scalars, shown] of cases) {
    show.launch({ groups: 1, args: [out, ...scalars] });
    assert.deepEqual(await out.read(), Float64Array.from(shown));
  }
});

test("a launch that does not fit is refused by its own call", LIMIT, async (t) => {
  const { gpu, show, out } = await openWithShow(t);
  const cases: [Scalar[], RegExp][] = [
    [[{ u32: 3 }, 2, 3], /kernel "(k|main)" takes float.*argument 1 is uint32/],
    [[{ f64: 3 }, 2, 3], /argument 1 is float64, of 8 bytes, where it takes 4/],
    [[1e39, 2, 3], /argument 1 is the number 1e\+39, which does not fit/],
    [[1, 2.5, 3], /takes int.*argument 2 is the number 2.5/],
    [[1, 2 ** 31, 3], /argument 2 is the number 2147483648/],
    [[1, 2, -(2n ** 60n) - 1n], /argument 3 is the number -1152921504606846977/],
    [[1, 2, { f64: 3 }], /argument 3 is float64/],
    [[1, { u32: -1 }, 3], /-1 does not fit u32/],
    [[{ f32: 1e39 }, 2, 3], /does not fit f32/],
    [[1, 2], /takes 4 arguments .* has 3/],
    [[1, 2, 3, 4], /takes 4 arguments .* has 5/],
  ];
  for (const [scalars, message] of cases) {
    assert.throws(() => show.launch({ groups: 1, args: [out, ...scalars] }), refusal(message));
  }
  const args = [out, 1, 2, 3];
  assert.throws(() => show.launch({ groups: 1, thread: 2, args } as never), /no option "thread"/);
  if (!isCuda(gpu)) {
    assert.throws(() => show.launch({ groups: 1, threads: 4, args }), /\[2, 1, 1\].* for \[4\]/);
  }
  assert.deepEqual(await out.read(), new Float64Array(3));
});

test("a buffer's dtype counts, unless it is bytes or a view", LIMIT, async (t) => {
  const { gpu, show } = await openWithShow(t);
  const floats = gpu.zeros(6, "float32");
  assert.throws(
    () => show.launch({ groups: 1, args: [floats.subarray(0), 1, 2, 3] }),
    refusal(/double.* is a buffer of float32/),
  );
  for (const free of [gpu.zeros(24, "uint8"), floats.view("int16").subarray(0)]) {
    show.launch({ groups: 1, threads: 2, args: [free, 1, 2, 3] });
    assert.deepEqual(await free.view("float64").read(), Float64Array.of(1, 2, 3));
  }
});

test("a task's launch is converted and checked", LIMIT, async (t) => {
  const [source, options] = showSource(await open(t));
  const taskWith = (dtype: NumericDtype, scalars: Scalar[], view = false) => {
    const task = new Task();
    const out = task.zeros(dtype === "float64" ? 3 : 6, dtype);
    const args = [view ? out.view(dtype) : out, ...scalars];
    task.launch(task.compile(source, options), { groups: 1, args });
    task.output(out.view("float64"));
    return task;
  };
  assert.throws(() => taskWith("float64", [1, { u32: -1 }, 3]), refusal(/does not fit u32/));
  const client = await Client.connect({ address: cluster.address });
  const job = await client.submit([
    taskWith("float32", [1, 2, 2n ** 62n + 1n], true),
    taskWith("float32", [1, 2, 3]),
    taskWith("float64", [1, 2, { f64: 3 }]),
  ]);
  await job.wait();
  const [right, buffer, scalar] = await job.results();
  assert.deepEqual(await right.read(), Float64Array.of(1, 2, 905));
  assert.match(buffer.message, /of float32/);
  assert.match(scalar.message, /argument 3 is float64/);
});

test("a timing warms up and repeats, in one round trip", LIMIT, async (t) => {
  const gpu = await open(t);
  const [affine, x] = [await compileAffine(gpu), gpu.zeros(1, "uint32")];
  const launch = { groups: 1, threads: 1, args: [x, { u32: 1 }, { u32: 1 }] };
  const before = gpu.connection.roundTrips;
  assert.ok((await affine.time(launch)) > 0);
  assert.ok((await affine.time(launch, { warmUp: 2000, repeats: 1 })) > 0);
  assert.equal(gpu.connection.roundTrips, before + 2);
  assert.deepEqual(await x.read(), Uint32Array.of(13 + 2001));
  await assert.rejects(affine.time(launch, { repeats: 0 }), refusal(/repeats >= 1/));
});

test("a value that does not fit a buffer is refused", LIMIT, async (t) => {
  const gpu = await open(t);
  const cases = [
    ["uint8", 300],
    ["uint32", -1],
    ["int32", 1.5],
    ["int16", NaN],
    ["float32", 1e39],
  ] as const;
  for (const [dtype, value] of cases) {
    const x = gpu.zeros(1, dtype);
    assert.throws(() => x.write([value]), refusal(/does not fit/));
    assert.throws(() => x.fill(value), refusal(/does not fit/));
  }
  const [floats, integers] = [gpu.zeros(1, "float32"), gpu.zeros(1, "int32")];
  assert.throws(() => floats.copyFrom(integers as never), refusal(/int32 into float32/));
  await assert.rejects(floats.importFrom(integers as never), refusal(/int32 into float32/));
});

test("a define may be a boolean", LIMIT, async (t) => {
  const gpu = await open(t);
  const head = isCuda(gpu)
    ? "__global__ void k(int* x) {"
    : "#version 450\nlayout(binding = 0) buffer X { int x[]; };\nvoid main() {";
  const source = `${head}\n#if FLAG\n x[0] = 1;\n#endif\n}`;
  const [entry, x] = [isCuda(gpu) ? "k" : "main", gpu.zeros(1, "int32")];
  (await gpu.compile(source, { entry, defines: { FLAG: true } })).launch({ groups: 1, args: [x] });
  assert.deepEqual(await x.read(), Int32Array.of(1));
  for (const wrong of [{ defines: { FLAG: undefined } }, { define: { FLAG: 1 } }]) {
    await assert.rejects(gpu.compile(source, { entry, ...wrong } as never), refusal(/define/));
  }
});
