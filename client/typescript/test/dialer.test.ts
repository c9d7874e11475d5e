// Servers that accept a connection and never answer, and proxies.
import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { test, type TestContext } from "node:test";
import { Client, UnavailableError } from "../src";
import { clusterOf } from "../src/options";
import { Scheduler } from "../src/rpc";
import { Cluster, LIMIT, PACKAGE, randomData, run, sessionFor } from "./support";

/** Runs a module's source in a process that ends with the test. It resolves once that exits. */
function start(t: TestContext, cluster: Cluster, source: string) {
  const options = { cwd: PACKAGE, env: cluster.env };
  const running = run(process.execPath, ["--input-type=module", "--eval", source], options);
  t.after(() => running.child.kill("SIGKILL"));
  return running;
}

const BLOCKING_READ = `
  import { text } from "node:stream/consumers";
  import { connect } from "farshore";
  const gpu = await connect({ patience: 0.5 });
  const x = gpu.tensor([1]);
  await x.read();
  console.error("ready");
  await text(process.stdin);
  try {
    gpu.connection.readTensorSync(x.number, 4);
  } catch (error) {
    console.log(error.name);
  }`;

const TLS_CONNECT = `
  import { Client } from "farshore";
  await Client.connect({ token: "fs_${"ab".repeat(32)}" }).catch((error) => console.log(error.name));`;

test(
  "every kind of call gives up on a frozen server, and works once it thaws",
  LIMIT,
  async (t) => {
    const cluster = new Cluster();
    t.after(() => cluster.stop());
    const servers = [await cluster.startScheduler(), await cluster.addWorker()];
    const options = { address: cluster.address, patience: 0.5 };
    const data = randomData(3 << 20);
    const client = await Client.connect(options);
    const blob = await client.upload(data);
    // It has not yet made its connection for data.
    const fresh = await Client.connect(options);
    const direct = await sessionFor(t, options);
    const relayed = await sessionFor(t, { ...options, direct: false });
    const blocking = start(t, cluster, BLOCKING_READ);
    const { stdin, stderr } = blocking.child;
    assert.ok(stdin && stderr);
    await once(stderr, "data");

    for (const server of servers) server.process.kill("SIGSTOP");
    stdin.end();
    const calls = [
      client.devices(),
      client.upload(data),
      client.download(blob),
      client.job("any").wait(),
      Client.connect(options),
      client.open(),
      ...[direct, relayed].flatMap((gpu) => [
        gpu.synchronize(),
        gpu.state(),
        gpu.buffer(data).read(),
      ]),
    ];
    const unconnected = { name: "UnavailableError", message: /no connection within 10 seconds/ };
    await Promise.all([
      ...calls.map((call) => assert.rejects(call, UnavailableError)),
      assert.rejects(fresh.download(blob), unconnected),
      ...[blocking, start(t, cluster, TLS_CONNECT)].map(async (exited) =>
        assert.equal((await exited).stdout, "UnavailableError\n"),
      ),
    ]);

    for (const server of servers) server.process.kill("SIGCONT");
    assert.deepEqual(await client.checkpoints(), []);
    assert.equal((await fresh.download(blob)).length, data.length);
  },
);

test("the environment's proxy is for the scheduler, and not for workers", LIMIT, async (t) => {
  const cluster = await Cluster.serve();
  t.after(() => cluster.stop());
  let tunnels = 0;
  const proxy = createServer().on("connect", (_, socket) => {
    tunnels++;
    socket.end("HTTP/1.1 502 Bad Gateway\r\n\r\n");
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  t.after(() => proxy.close());
  const { env } = process;
  t.after(() => (process.env = env));
  process.env = { https_proxy: `http://127.0.0.1:${(proxy.address() as AddressInfo).port}` };

  // In this form it does not pass for loopback, which no proxy gets.
  const address = `dns:///${cluster.address}`;
  const scheduler = new Scheduler(clusterOf({ address }));
  const worker = scheduler.worker(address, "any");
  t.after(() => [scheduler, worker].forEach((server) => server.close()));
  await worker.control.call("getVersion", {});
  assert.equal(tunnels, 0);
  await assert.rejects(scheduler.getVersion(), UnavailableError);
  assert.notEqual(tunnels, 0);
});
