// What one client saves is the same in another. `python` has to have the Python client.
import assert from "node:assert/strict";
import { test } from "node:test";
import { type DeviceBuffer, type Session } from "../src";
import { LIMIT, run, sessionFor, sharedCluster } from "./support";

const cluster = sharedCluster();

async function python(script: string): Promise<string> {
  const args = ["-c", `import numpy as np, farshore\n${script}`];
  return (await run("python", args, { env: cluster.env })).stdout;
}

const take = (gpu: Session, name: string) => gpu.take(name) as Promise<DeviceBuffer>;

test("slices go from Python to here and back", LIMIT, async (t) => {
  await python(`
gpu = farshore.connect()
x = gpu.array(np.arange(8, dtype=np.float32))
records = gpu.array(np.array([(1, 2), (3, 4)], "u1,u1"))
gpu.save("from-python", {"a": x[:4], "b": x[4:].reshape(2, 2), "record": records[1:]})`);

  const gpu = await sessionFor(t, { address: cluster.address, checkpoint: "from-python" });
  const [a, b, record] = await Promise.all(["a", "b", "record"].map((name) => take(gpu, name)));
  assert.deepEqual(await a.read(), Float32Array.of(0, 1, 2, 3));
  assert.deepEqual([await b.read(), b.shape], [Float32Array.of(4, 5, 6, 7), [2, 2]]);
  assert.deepEqual(await record.read(), Uint8Array.of(3, 4));

  const tail = gpu.buffer(Int16Array.of(1, -2, 3)).subarray(1);
  await gpu.save("from-typescript", { b, tail });
  const seen = await python(`
gpu = farshore.connect(checkpoint="from-typescript")
for array in map(gpu.take, ("b", "tail")):
    print(array.dtype, array.get().tolist())`);
  assert.equal(seen, "float32 [[4.0, 5.0], [6.0, 7.0]]\nint16 [-2, 3]\n");
});

test("names that share a buffer free it together", LIMIT, async (t) => {
  const gpu = await sessionFor(t, { address: cluster.address });
  const x = gpu.buffer(Uint32Array.of(5));
  await gpu.save("shared", { x, again: x });

  const fork = await sessionFor(t, { address: cluster.address, checkpoint: "shared" });
  const first = await take(fork, "x");
  first.fill(6);
  first.free();
  // An error of earlier work must not cost the last name its memory.
  fork.connection.enqueue({ bufferFill: { buffer: 999 } });
  await assert.rejects(take(fork, "again"), { name: "NotFoundError" });
  const second = await take(fork, "again");
  assert.deepEqual(await second.read(), Uint32Array.of(6));
  second.free();
  assert.equal((await fork.memory()).bytes, 0);
});
