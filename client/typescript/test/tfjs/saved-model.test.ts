import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import * as tf from "@tensorflow/tfjs-core";

import { loadSavedModel } from "../../src/tfjs";
import { LIMIT, REPOSITORY } from "../support";
import { assertClose, freshBackend, useCluster } from "./support";

type Recorded = Record<string, { shape: number[]; values: number[] }>;

useCluster();

const pathOf = (name: string) => join(REPOSITORY, "tests/models", name);

test("a model gives TensorFlow's results, between kernels, in the session", LIMIT, async () => {
  const backend = await freshBackend();
  const { dense } = JSON.parse(readFileSync(pathOf("expected.json"), "utf8")) as {
    dense: { signature: string; inputs: Recorded; outputs: Recorded }[];
  };
  for (const { signature, inputs, outputs } of dense) {
    const model = await loadSavedModel(pathOf("dense"), ["serve"], signature);
    const start = backend.connection.roundTrips;
    const results = tf.tidy(() => {
      const computed = Object.entries(inputs).map(
        ([name, { shape, values }]) => [name, tf.reshape(tf.neg(tf.neg(values)), shape)] as const,
      );
      return model.predict(Object.fromEntries(computed));
    });
    assert.equal(backend.connection.roundTrips, start + 1);
    assert.deepEqual(Object.keys(results), Object.keys(outputs));
    assert.equal(backend.memory().numTensorsInGPU, Object.keys(outputs).length);
    for (const [name, { shape, values }] of Object.entries(outputs)) {
      assert.deepEqual(results[name].shape, shape);
      const negated = tf.neg(results[name]);
      assertClose(
        await negated.data(),
        values.map((value) => -value),
      );
      tf.dispose([results[name], negated]);
    }
    model.dispose();
  }
  assert.equal(tf.memory().numTensors, 0);
  assert.equal((await backend.deviceMemory()).tensors, 0);
});

test("int32 stands for uint8 and int64 where it fits, and strings pass", LIMIT, async () => {
  const backend = await freshBackend();
  const predict = async (signature: string, x: tf.Tensor) => {
    const model = await loadSavedModel(pathOf("dtypes"), ["serve"], signature);
    return Promise.all([model.predict(x)].flat().map((y) => y.array()));
  };
  const x = tf.tensor1d([0, 7, 200], "int32");
  assert.deepEqual(await predict("uint8", x), [[0, 42, 176]]);
  assert.deepEqual(await predict("int64", tf.tensor1d([0, 0], "int32")), [[1, 1]]);
  const { tensors } = await backend.deviceMemory();
  await assert.rejects(predict("int64", x), /output "y" has int64 values that do not fit int32/);
  assert.equal((await backend.deviceMemory()).tensors, tensors);
  for (const value of [256, -1]) {
    const wide = tf.tensor1d([0, value], "int32");
    await assert.rejects(
      predict("uint8", wide),
      /input "x" has int32 values that do not fit uint8/,
    );
  }
  assert.deepEqual(await predict("string", tf.tensor(["far", "", "naïve"])), [
    [3, 0, 6],
    ["FAR!", "!", "NAïVE!"],
  ]);
});

test("an input need not have its declared shape, and assets are read", LIMIT, async () => {
  await freshBackend();
  const predict = async (name: string, x: tf.Tensor) =>
    ((await loadSavedModel(pathOf(name))).predict(x) as tf.Tensor).array();
  assert.deepEqual(await predict("scalar", tf.tensor([1, 2])), [5, 10]);
  assert.deepEqual(await predict("vocabulary", tf.tensor(["elm", "ash"])), [1, -1]);
  const listed = (await loadSavedModel(pathOf("scalar"))).predict([tf.scalar(2)]) as tf.Tensor[];
  assert.deepEqual(
    listed.map((y) => y.arraySync()),
    [10],
  );
});

test(
  "a wrong tag, signature, name, dtype or shape is named, and leaks nothing",
  LIMIT,
  async () => {
    const backend = await freshBackend();
    await assert.rejects(
      loadSavedModel(pathOf("dense"), ["train"]),
      /no graph with the tags {train}/,
    );
    await assert.rejects(
      loadSavedModel(pathOf("dense"), ["serve"], "triple"),
      /no signature "triple"/,
    );
    const model = await loadSavedModel(pathOf("dense"));
    const x = tf.tensor([[1, 2, 3]]);
    assert.throws(() => model.predict({ y: x }), /takes \[x\], and not \[y\]/);
    assert.throws(() => model.predict([x, x]), /takes 1 inputs, and not 2/);
    assert.throws(() => model.predict(tf.tensor([[true]])), /"x" has to be a tensor of float32/);
    assert.throws(() => model.predict(tf.tensor([[1, 2]])), /\[1, ?2\]/);
    const gone = tf.tensor([[1, 2, 3]]);
    gone.dispose();
    assert.throws(() => model.predict(gone), /"x" has been disposed of/);
    assert.equal((await backend.deviceMemory()).tensors, 0);
    assert.equal((model.predict(x) as tf.Tensor[]).length, 2);
    model.dispose();
    assert.throws(() => model.predict(x), /disposed of/);
  },
);
