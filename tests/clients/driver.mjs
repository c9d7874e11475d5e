// Runs the commands that test_scenarios.py describes on the TypeScript client.
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { Client, FarshoreError } from "../../client/typescript/dist/src/index.js";

const objects = {};
let client, gpu;

const commands = {
  async open(address, mode, patience, memory) {
    client = await Client.connect({ address, patience: Number(patience) });
    gpu = await client.open({
      memory: Number(memory),
      direct: mode !== "relay",
      recoverable: mode === "recoverable",
    });
    return gpu.id;
  },
  alloc(buffer, words) {
    objects[buffer] = gpu.zeros(Number(words), "uint32");
  },
  free: (name) => objects[name].free(),
  launch: (program, buffer, times, plus) =>
    objects[program].launch({ groups: 1, args: [objects[buffer], Number(times), Number(plus)] }),
  overlap: (buffer) => objects[buffer].copyFrom(objects[buffer]),
  flush: () => gpu.flush(),
  async compile(program, path) {
    objects[program] = await gpu.compile(readFileSync(path), { entry: "main", language: "wgsl" });
  },
  write(buffer, path) {
    objects[buffer].write(new Uint32Array(new Uint8Array(readFileSync(path)).buffer));
    return gpu.synchronize();
  },
  sum: async (buffer) => (await objects[buffer].read()).reduce((sum, word) => sum + word, 0),
  upload: async (blob, path) => (objects[blob] = await client.upload(readFileSync(path))).name,
  store: async (blob, buffer) => (objects[blob] = await objects[buffer].store()).name,
  load: (buffer, blob) => objects[buffer].load(objects[blob]),
  sync: () => gpu.synchronize(),
  memory: async () => (await gpu.memory()).bytes,
};

for await (const line of createInterface({ input: process.stdin })) {
  const [command, ...args] = line.split(" ");
  try {
    console.log("ok", String((await commands[command](...args)) ?? ""));
  } catch (error) {
    if (!(error instanceof FarshoreError)) throw error;
    console.log(error.name, error.message.replace(/\s+/g, " "));
  }
}
