// SavedModels and TensorFlow's operations, against what TensorFlow itself gave.
import assert from "node:assert/strict";
import { cpSync, readFileSync, truncateSync } from "node:fs";
import { join } from "node:path";
import { test, type TestContext } from "node:test";
import { type DtypeName, Model, type Session, type Tensor, TensorFlowError } from "../src";
import { binding, TensorFlowBinding } from "../src/tensorflow";
import { assertSameBytes, Cluster, LIMIT, REPOSITORY, sessionFor, sharedCluster } from "./support";

interface Recorded {
  dtype: DtypeName;
  shape: number[];
  values: (number | string)[];
}

interface Run {
  signature: string;
  inputs: Record<string, Recorded>;
  outputs: Record<string, Recorded>;
}

const folderOf = (name: string) => join(REPOSITORY, "tests/models", name);
const RUNS = JSON.parse(readFileSync(folderOf("expected.json"), "utf8")) as Record<string, Run[]>;

const cluster = sharedCluster();
const open = (t: TestContext, options = {}) =>
  sessionFor(t, { address: cluster.address, ...options });
const bindingFor = async (t: TestContext) => new TensorFlowBinding((await open(t)).connection);

async function assertHolds(tensor: Tensor, { dtype, shape, values }: Recorded) {
  assert.deepEqual(await tensor.describe(), { dtype, shape });
  const actual = Array.from<unknown>(await tensor.read()).map((value) =>
    value instanceof Uint8Array ? new TextDecoder().decode(value) : Number(value),
  );
  const isClose = (value: unknown, index: number) =>
    dtype === "float32" && Math.abs(Number(value) - Number(values[index])) < 1e-5;
  assert.deepEqual(
    actual.map((value, index) => (isClose(value, index) ? values[index] : value)),
    values,
  );
}

async function replay(gpu: Session, model: Model, runs: Run[]) {
  assert.notEqual(runs.length, 0);
  for (const { signature, inputs, outputs } of runs) {
    const tensors = Object.entries(inputs).map(
      ([name, { values, ...type }]) => [name, gpu.tensor(values, type)] as const,
    );
    const results = await model.run(Object.fromEntries(tensors), signature);
    assert.deepEqual(Object.keys(results), Object.keys(outputs));
    for (const name in outputs) await assertHolds(results[name], outputs[name]);
  }
}

for (const name of ["dense", "dtypes", "counter", "scalar", "vocabulary"]) {
  test(`the model ${name} gives TensorFlow's results`, LIMIT, async (t) => {
    const gpu = await open(t);
    await replay(gpu, await gpu.loadModel(folderOf(name)), RUNS[name]);
  });
}

test("a model lists its signatures, and runs by the graph's names", LIMIT, async (t) => {
  const gpu = await open(t);
  const model = await gpu.loadModel(folderOf("dense"));
  assert.deepEqual(model.tags, ["serve"]);
  assert.deepEqual(model.signatures.serving_default.inputs, {
    x: { graphName: "serving_default_x:0", dtype: "float32", shape: [-1, 3] },
  });
  const { inputs, outputs } = model.signatures.pair;
  assert.equal(inputs.x.shape, undefined);
  const [difference] = await model.runGraph(
    { [inputs.x.graphName]: gpu.tensor([5]).op("Neg"), [inputs.y.graphName]: gpu.tensor([1]) },
    [outputs.difference.graphName],
  );
  assert.deepEqual(await difference.op("Abs").read(), Float32Array.of(6));

  const { number } = model;
  model.free();
  const describe = gpu.connection.request({ modelDescribe: { model: number } });
  await assert.rejects(describe, { name: "NotFoundError" });
});

test("each fault of a model or its inputs is named, and the session lives", LIMIT, async (t) => {
  const gpu = await open(t);
  const damaged = join(cluster.folder, "damaged");
  cpSync(folderOf("dense"), damaged, { recursive: true });
  truncateSync(join(damaged, "saved_model.pb"), 1000);
  await assert.rejects(gpu.loadModel(cluster.folder), /has no saved_model.pb/);
  await assert.rejects(gpu.loadModel(damaged), /saved_model.pb is damaged/);
  await assert.rejects(gpu.loadModel(folderOf("dense"), ["nonesuch"]), /nonesuch/);
  await assert.rejects(gpu.loadModel(folderOf("dense"), "serve" as never), /have to be a list/);
  await assert.rejects(gpu.loadModel(folderOf("reader")), /ReadFile/);

  const model = await gpu.loadModel(folderOf("dense"));
  const x = gpu.tensor([1, 2, 3], { shape: [1, 3] });
  await assert.rejects(model.run({ x }, "nonesuch"), /no signature "nonesuch".*pair/);
  await assert.rejects(model.run({ x, nonesuch: x }), /nonesuch/);
  await assert.rejects(model.run({ x: x.op("Cast", [], { dtype: "int32" }) }), /int32/);
  assert.throws(() => gpu.tensor([1.5], { dtype: "int64" }), { name: "ArgumentError" });
  await assert.rejects(model.runGraph({}, ["nonesuch:0"]), /nonesuch/);
  await replay(gpu, model, RUNS.dense);
});

test("a model keeps its variables through a drain and a checkpoint", LIMIT, async (t) => {
  const own = new Cluster();
  t.after(() => own.stop());
  await own.startScheduler();
  await own.addWorker();
  const gpu = await sessionFor(t, { address: own.address });
  const model = await gpu.loadModel(folderOf("counter"));
  await replay(gpu, model, RUNS.counter.slice(0, 2));
  await own.addWorker();
  await own.command("drain", (await gpu.state()).worker);
  await replay(gpu, model, RUNS.counter.slice(2, 3));

  await gpu.save("counted", { model });
  const fork = await sessionFor(t, { address: own.address, checkpoint: "counted" });
  const resumed = await fork.take("model");
  assert.ok(resumed instanceof Model);
  await replay(fork, resumed, RUNS.counter.slice(3));
});

test("an operation without a kernel on the device runs on TensorFlow", LIMIT, async (t) => {
  const gpu = await open(t);
  const buckets = gpu.op("Bucketize", [gpu.tensor([0, 1, 3])], { boundaries: [0.5, 2] });
  assert.deepEqual(await buckets.read(), Int32Array.of(0, 1, 2));

  const outputs = [gpu.connection.newNumber("tensor")];
  const tensorOp = { name: "Invert", inputs: [buckets.number], outputs };
  assert.equal((await gpu.connection.request({ tensorOp })).ranOn, "tensorflow:cpu");
});

test("a worker without TensorFlow says so, and goes on", LIMIT, async (t) => {
  const own = new Cluster({ FARSHORE_TENSORFLOW: join(cluster.folder, "absent.so") });
  t.after(() => own.stop());
  await own.startScheduler();
  await own.addWorker();
  const gpu = await sessionFor(t, { address: own.address });
  const missing = { name: "TensorFlowError", message: /absent\.so/ };
  await assert.rejects(gpu.loadModel(folderOf("dense")), missing);
  assert.throws(() => new TensorFlowBinding(gpu.connection).TF_Version, missing);
  assert.deepEqual(await gpu.tensor([1]).read(), Float32Array.of(1));
});

test("the default binding connects to FARSHORE_ADDRESS", LIMIT, (t) => {
  process.env.FARSHORE_ADDRESS = cluster.address;
  t.after(() => binding.connection.close());
  assert.match(binding.TF_Version, /^2\.\d+\.\d+$/);
  assert.equal(binding.isUsingGpuDevice(), false);
});

test("the binding creates, reads and deletes tensors", LIMIT, async (t) => {
  const tf = await bindingFor(t);
  const cases = [
    [tf.TF_FLOAT, Float32Array.of(1, 2.5)],
    [tf.TF_INT32, Int32Array.of(1, -2)],
    [tf.TF_UINT8, Uint8Array.of(1, 200)],
    [tf.TF_BOOL, Uint8Array.of(1, 0)],
    [tf.TF_INT64, BigInt64Array.of(2n ** 60n, -1n)],
    [tf.TF_COMPLEX64, Float32Array.of(1, 2, 3, 4)],
    [tf.TF_STRING, [Uint8Array.of(0, 255), Uint8Array.of()]],
  ] as const;
  for (const [dtype, values] of cases) {
    const id = tf.createTensor([2], dtype, values);
    const [copy] = tf.executeOp("Identity", [], [id], 1);
    assert.deepEqual([copy.dtype, copy.shape, tf.tensorDataSync(copy.id)], [dtype, [2], values]);
    tf.deleteTensor(copy.id);
    tf.deleteTensor(id);
    assert.throws(() => tf.deleteTensor(id), /no tensor/);
    assert.throws(() => tf.tensorDataSync(id), { name: "NotFoundError" });
  }
  assert.equal(tf.getNumOfTensors(), 0);

  const halves = tf.createTensor([], tf.TF_INT64, Int32Array.of(-3, -1));
  assert.deepEqual(tf.tensorDataSync(halves), BigInt64Array.of(-3n));
  const large = Float32Array.from({ length: 2 << 20 }, (_, index) => index);
  const [same] = tf.executeOp("Abs", [], [tf.createTensor([large.length], tf.TF_FLOAT, large)], 1);
  assertSameBytes(tf.tensorDataSync(same.id) as Float32Array, large);

  assert.throws(() => tf.createTensor([2], tf.TF_FLOAT, Int32Array.of(1, 2)), /Float32Array/);
  assert.throws(() => tf.createTensor([3], tf.TF_INT32, Int32Array.of(1, 2)), /do not fill/);
  assert.throws(() => tf.createTensor([], 1000, [1]), /1000 is not/);
});

test("the binding passes each type of attribute", LIMIT, async (t) => {
  const tf = await bindingFor(t);
  const x = tf.createTensor([1, 2, 2, 1], tf.TF_FLOAT, Float32Array.of(1, -2, 3, 4));
  const axes = tf.createTensor([2], tf.TF_INT32, Int32Array.of(1, 2));
  const window = { type: tf.TF_ATTR_INT, value: [1, 2, 2, 1] };
  const valid = { name: "padding", type: tf.TF_ATTR_STRING, value: "VALID" };
  const cases: [string, Parameters<typeof tf.executeOp>[1], number[], number[], number[]][] = [
    [
      "MaxPool",
      [{ name: "ksize", ...window }, { name: "strides", ...window }, valid],
      [x],
      [1, 1, 1, 1],
      [4],
    ],
    [
      "Pack",
      [{ name: "axis", type: tf.TF_ATTR_INT, value: 1 }],
      [axes, axes],
      [2, 2],
      [1, 1, 2, 2],
    ],
    [
      "LeakyRelu",
      [{ name: "alpha", type: tf.TF_ATTR_FLOAT, value: 2 }],
      [x],
      [1, 2, 2, 1],
      [1, -4, 3, 4],
    ],
    [
      "Bucketize",
      [{ name: "boundaries", type: tf.TF_ATTR_FLOAT, value: [1.5] }],
      [axes],
      [2],
      [0, 1],
    ],
    [
      "Sum",
      [{ name: "keep_dims", type: tf.TF_ATTR_BOOL, value: true }],
      [x, axes],
      [1, 1, 1, 1],
      [6],
    ],
    ["Cast", [{ name: "DstT", type: tf.TF_ATTR_TYPE, value: tf.TF_BOOL }], [axes], [2], [1, 1]],
    ["EnsureShape", [{ name: "shape", type: tf.TF_ATTR_SHAPE, value: [-1] }], [axes], [2], [1, 2]],
  ];
  for (const [name, attrs, inputs, shape, values] of cases) {
    const [result] = tf.executeOp(name, attrs, inputs, 1);
    const actual = Array.from<unknown>(tf.tensorDataSync(result.id));
    assert.deepEqual([result.shape, actual], [shape, values], name);
  }
  assert.throws(() => tf.executeOp("Abs", [{ ...valid, type: tf.TF_ATTR_INT }], [x], 1), /padding/);
  assert.throws(() => tf.executeOp("Nonesuch", [], [x], 1), /Nonesuch/);
  assert.throws(() => tf.executeOp("Add", [], [x, axes], 1), TensorFlowError);
  assert.equal(tf.executeOp("Unique", [], [axes], 2).length, 2);
});

test("the binding holds a variable as a resource", LIMIT, async (t) => {
  const tf = await bindingFor(t);
  const dtype = { name: "dtype", type: tf.TF_ATTR_TYPE, value: tf.TF_INT32 };
  const shape = { name: "shape", type: tf.TF_ATTR_SHAPE, value: [] };
  const [variable] = tf.executeOp("VarHandleOp", [dtype, shape], [], 1);
  assert.equal(variable.dtype, tf.TF_RESOURCE);
  const four = tf.createTensor([], tf.TF_INT32, Int32Array.of(4));
  for (const name of ["AssignVariableOp", "AssignAddVariableOp"]) {
    assert.deepEqual(tf.executeOp(name, [dtype], [variable.id, four], 0), []);
  }
  const [value] = tf.executeOp("ReadVariableOp", [dtype], [variable.id], 1);
  assert.deepEqual(tf.tensorDataSync(value.id), Int32Array.of(8));
});

test("the binding loads, runs and deletes a model", LIMIT, async (t) => {
  const tf = await bindingFor(t);
  assert.throws(() => tf.loadSavedModel(folderOf("graph"), "serve"), /serve/);
  const model = tf.loadSavedModel(folderOf("graph"), "train,old");
  assert.equal(tf.getNumOfSavedModels(), 1);
  const x = tf.createTensor([], tf.TF_FLOAT, Float32Array.of(2));
  const [y] = tf.runSavedModel(model, [x], "x", "y:0");
  assert.deepEqual(tf.tensorDataSync(y.id), Float32Array.of(5));
  assert.throws(() => tf.runSavedModel(model, [x, x], "x", "y"), /1 input names for 2/);
  tf.deleteSavedModel(model);
  assert.equal(tf.getNumOfSavedModels(), 0);
  assert.throws(() => tf.runSavedModel(model, [x], "x", "y"), { name: "NotFoundError" });
});
