import assert from "node:assert/strict";
import { test, type TestContext } from "node:test";
import { ArgumentError, Connection, Dtype, NotFoundError, OutOfMemoryError } from "../src";
import { assertSameBytes, eventually, LIMIT, randomData, sharedCluster } from "./support";

const cluster = sharedCluster();
const LARGE = 9_000_001;

function open(t: TestContext, options = {}) {
  const connection = Connection.openSync({ address: cluster.address, ...options });
  t.after(() => connection.close());
  return {
    connection,
    scalar: (value: number) => {
      const tensor = connection.newNumber("tensor");
      connection.createTensor(tensor, Dtype.INT32, [], Int32Array.of(value));
      return tensor;
    },
    apply: (name: string, ...inputs: number[]) => {
      const output = connection.newNumber("tensor");
      connection.enqueue({ tensorOp: { name, inputs, outputs: [output] } });
      return output;
    },
    valueOf: (tensor: number) => new Int32Array(connection.readTensorSync(tensor, 4).buffer)[0],
    tensorCount: () => connection.requestSync({ memoryRead: {} }).memory?.tensors,
    /** Queues an operation that the server refuses before its batch runs. */
    refuse: () => connection.enqueue({ bufferFill: { buffer: 999_999 } }),
  };
}

test("thousands of operations take one round trip and few batches", LIMIT, async (t) => {
  const { connection, scalar, apply, valueOf } = open(t);
  const one = scalar(1);
  let sum = scalar(0);
  for (let step = 0; step < 5000; step++) {
    const next = apply("Add", sum, one);
    connection.free("tensor", sum);
    sum = next;
  }
  assert.equal(valueOf(sum), 5000);
  assert.equal(connection.roundTrips, 1);
  assert.ok((await connection.state()).nextSequence < 20);
  assert.ok(sum < 2000, "numbers are given again");
});

test("queued work leaves by itself", LIMIT, async (t) => {
  const { connection } = open(t);
  connection.enqueue({ bufferAlloc: { buffer: 1, size: 4096 } });
  await eventually(async () => (await connection.state()).memoryUsed === 4096);
  assert.equal(connection.roundTrips, 0);
});

test("a blocking read may pass a pending one", LIMIT, async (t) => {
  const { connection, scalar, valueOf } = open(t);
  const pending = connection.readTensor(scalar(1), 4);
  assert.equal(valueOf(scalar(2)), 2);
  assert.deepEqual(await pending, Uint8Array.of(1, 0, 0, 0));
});

for (const options of [{}, { direct: false }, { recoverable: true }]) {
  test(`tensors of any size, with ${JSON.stringify(options)}`, LIMIT, async (t) => {
    const { connection } = open(t, options);
    for (const size of [0, 2 << 20, (2 << 20) + 1, LARGE]) {
      const data = randomData(size);
      const scratch = data.slice();
      const tensor = connection.newNumber("tensor");
      const before = connection.roundTrips;
      connection.createTensor(tensor, Dtype.UINT8, [size], scratch);
      scratch.fill(0);
      assertSameBytes(connection.readTensorSync(tensor, size), data);
      assertSameBytes(await connection.readTensor(tensor, size), data);
      assert.equal(connection.roundTrips, before + 2);
      connection.free("tensor", tensor);
    }
    assert.equal(connection.requestSync({ memoryRead: {} }).memory?.bytes, 0);
  });
}

test("a failure keeps what came before, and drops what came after", LIMIT, (t) => {
  const { connection, scalar, apply, valueOf, tensorCount, refuse } = open(t);
  const [kept, freed] = [scalar(7), scalar(8)];
  refuse();
  const dropped = Array.from({ length: 3000 }, () => apply("Neg", kept));
  connection.free("tensor", freed);
  connection.free("tensor", dropped.pop() ?? 0);
  assert.throws(() => valueOf(kept), { name: "NotFoundError", message: /999999/ });

  assert.equal(valueOf(kept), 7);
  assert.equal(tensorCount(), 1);
  assert.throws(() => valueOf(dropped[0]), /earlier error/);
  for (const tensor of dropped) connection.free("tensor", tensor);
  assert.equal(valueOf(apply("Neg", kept)), -7);
  assert.equal(tensorCount(), 2);
});

test("references stay counted across a failure", LIMIT, (t) => {
  const { connection, scalar, valueOf, tensorCount, refuse } = open(t);
  const made = scalar(1);
  refuse();
  const unmade = scalar(2);
  for (const tensor of [made, unmade]) connection.enqueue({ tensorRetain: { tensor } });
  assert.throws(() => connection.requestSync(), NotFoundError);
  const releaseBoth = () => {
    for (const tensor of [made, unmade]) connection.enqueue({ tensorRelease: { tensor } });
  };
  releaseBoth();
  assert.equal(valueOf(made), 1);
  releaseBoth();
  assert.equal(tensorCount(), 0);
});

test("freeing an object of any kind that does not exist does nothing", LIMIT, (t) => {
  const { connection, scalar, valueOf } = open(t);
  for (const kind of ["buffer", "program", "graph", "tensor", "timer", "model"] as const) {
    connection.free(kind, 999_999);
  }
  connection.enqueue({ tensorRetain: { tensor: 999_999 } });
  assert.equal(valueOf(scalar(3)), 3);
});

test("of two faults in a batch, the earlier is the error", LIMIT, (t) => {
  const { connection, scalar, valueOf, refuse } = open(t, { memory: 1 << 20 });
  const kept = scalar(1);
  connection.enqueue({ bufferAlloc: { buffer: 1, size: 2 << 20 } });
  refuse();
  assert.throws(() => connection.requestSync(), OutOfMemoryError);
  connection.free("buffer", 1);
  assert.equal(valueOf(kept), 1);
});

test("every request that waits behind a failure gets it", LIMIT, async (t) => {
  const { connection, scalar, valueOf, refuse } = open(t);
  const tensor = scalar(1);
  const reads = [connection.readTensor(tensor, 4)];
  refuse();
  reads.push(connection.readTensor(tensor, 4), connection.readTensor(tensor, 4));
  const outcomes = (await Promise.allSettled(reads)).map(({ status }) => status);
  assert.deepEqual(outcomes, ["fulfilled", "rejected", "rejected"]);
  assert.equal(valueOf(tensor), 1);
});

test("bulk copies behind a failure are dropped, and later ones work", LIMIT, (t) => {
  const { connection, refuse } = open(t);
  const data = randomData(LARGE);
  connection.createTensor(1, Dtype.UINT8, [LARGE], data);
  refuse();
  connection.createTensor(2, Dtype.UINT8, [LARGE], data);
  assert.throws(() => connection.readTensorSync(1, LARGE), NotFoundError);
  assert.throws(() => connection.readTensorSync(1, LARGE + 1), ArgumentError);
  assertSameBytes(connection.readTensorSync(1, LARGE), data);
  assert.equal(connection.requestSync({ memoryRead: {} }).memory?.tensors, 1);
});

test("what cannot be encoded is refused at once, and spoils nothing", LIMIT, (t) => {
  const { connection, scalar, valueOf } = open(t);
  const tensor = scalar(5);
  assert.throws(() => connection.enqueue({ bufferAlloc: { buffer: 1, size: 0.5 } }), {
    name: "ArgumentError",
    message: /bufferAlloc has a bad field/,
  });
  const copyIn = { buffer: 1, content: { data: new Uint8Array(5 << 20) } };
  assert.throws(() => connection.enqueue({ copyIn }), /does not fit in 4 MiB/);
  assert.throws(() => connection.writeBuffer(-1, 0, new Uint8Array(LARGE)), ArgumentError);
  assert.equal(valueOf(tensor), 5);
});

test("the lease is renewed while the caller's thread is blocked", LIMIT, (t) => {
  const { scalar, valueOf } = open(t, { lease: 5 });
  const tensor = scalar(4);
  assert.equal(valueOf(tensor), 4);
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 7000);
  assert.equal(valueOf(tensor), 4);
});

test("a closed connection says so", LIMIT, async (t) => {
  const { connection, scalar, valueOf } = open(t);
  const closed = { name: "SessionEndedError", message: /it was closed/ };
  await connection.close();
  await assert.rejects(connection.request(), closed);
  assert.throws(() => valueOf(scalar(1)), closed);
});
