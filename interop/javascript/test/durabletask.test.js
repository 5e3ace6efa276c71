import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { Metadata } from "@grpc/grpc-js";
import * as durable from "@microsoft/durabletask-js";
import { api, host } from "./host.js";

const { OrchestrationStatus: Status } = durable;
const DAY = 86_400_000;

/** @typedef {(ctx: durable.OrchestrationContext, input: any) => AsyncGenerator<any, any, any>} Orchestrator */

/**
 * Gives a test a task hub of its own, with a client.
 * @param {import("node:test").TestContext} t
 */
function hubFor(t, hostAddress = host.address) {
  const name = randomUUID();
  const metadataGenerator = async () => Metadata.fromHttp2Headers({ taskhub: name });
  const options = { hostAddress, metadataGenerator, logger: new durable.NoOpLogger(), options: { "grpc.keepalive_time_ms": 100 } };
  const client = new durable.TaskHubGrpcClient(options);
  /** @type {{stop(): Promise<void>}[]} */
  const running = [client];
  t.after(() => Promise.all(running.map((each) => each.stop())));
  /** @param {string} id */
  const end = async (id) => (await client.waitForOrchestrationCompletion(id)) ?? assert.fail(`${id} is missing`);
  return {
    name,
    client,
    end,
    /**
     * @param {Record<string, Orchestrator>} orchestrators
     * @param {Record<string, durable.TActivity<any, any>>} [activities]
     * @param {durable.TaskHubGrpcWorkerOptions} [more]
     */
    async work(orchestrators, activities = {}, more = {}) {
      const worker = new durable.TaskHubGrpcWorker({ ...options, ...more });
      for (const [each, code] of Object.entries(orchestrators)) worker.addNamedOrchestrator(each, /** @type {any} */ (code));
      for (const [each, code] of Object.entries(activities)) worker.addNamedActivity(each, code);
      running.push(worker);
      await worker.start();
    },
    /** @param {string} id */
    async output(id) {
      const state = await end(id);
      state.raiseIfFailed();
      return JSON.parse(state.serializedOutput || "null");
    },
    /** @param {string} id */
    status: async (id) => (await client.getOrchestrationState(id))?.runtimeStatus,
  };
}

/** @type {Orchestrator} */
async function* listen(ctx, name) {
  ctx.setCustomStatus("listening");
  return yield ctx.waitForExternalEvent(name);
}

/** @type {Orchestrator} */
async function* squares(ctx, n) {
  /** @type {number[]} */
  const all = yield durable.whenAll(Array.from({ length: n }, (_, i) => ctx.callActivity("square", i)));
  return all.reduce((a, b) => a + b);
}

/** @type {durable.TActivity<number, number>} */
const square = (_, n) => n * n;

// The SDK sleeps for seconds whenever it stops, so these run together.
describe("Durable Task", { concurrency: true }, () => {
  test("a fan-out of a thousand, under a parent with tags", async (t) => {
    const hub = hubFor(t);
    /** @type {Orchestrator} */
    async function* both(ctx) {
      return yield durable.whenAll([3, 1000].map((n) => ctx.callSubOrchestrator("squares", n)));
    }
    await hub.work({ both, squares }, { square });
    const id = await hub.client.scheduleNewOrchestration("both", null, { tags: { team: "blue" } });
    assert.deepEqual(await hub.output(id), [5, 332_833_500]);
    assert.deepEqual((await hub.end(id)).tags, { team: "blue" });
    assert.equal((await hub.client.purgeOrchestration(id, { recursive: true }))?.deletedInstanceCount, 3);
  });

  test("retries, and a rewind through a child", async (t) => {
    const hub = hubFor(t);
    const retry = new durable.RetryPolicy({ maxNumberOfAttempts: 3, firstRetryIntervalInMilliseconds: 10 });
    const calls = [0, 0, 0, 0];
    /** @type {Orchestrator} */
    async function* inner(ctx) {
      return (yield ctx.callActivity("flaky", 1, { retry })) + (yield ctx.callActivity("flaky", 3, { retry }));
    }
    /** @type {Orchestrator} */
    async function* outer(ctx) {
      return yield ctx.callSubOrchestrator("inner", null, { instanceId: "inner" });
    }
    await hub.work({ outer, inner }, { flaky: (_, failures) => (++calls[failures] > failures ? failures : assert.fail("busy")) });
    const id = await hub.client.scheduleNewOrchestration("outer");
    assert.match((await hub.end(id)).failureDetails?.message ?? "", /busy/);
    /** @type {{steps: {status: string, retries: object[]}[]}} */
    const { steps } = await api("GET", `/taskhub/history?taskhub=${hub.name}&instance=inner`);
    assert.deepEqual(steps.map((step) => `${step.status} ${step.retries.length}`), ["completed 1", "failed 2"]);
    await hub.client.rewindInstance(id, "mended");
    assert.equal(await hub.output(id), 4);
    assert.deepEqual(calls, [0, 2, 0, 4]);
  });

  test("events, suspension, termination and restart", async (t) => {
    const { client, ...hub } = hubFor(t);
    /** @type {Orchestrator} */
    async function* tell(ctx, target) {
      ctx.sendEvent(target, "GO", "sent");
      yield ctx.createTimer(0);
    }
    await hub.work({ listen, tell });
    const id = await client.scheduleNewOrchestration("listen", "go");
    assert.equal((await client.waitForOrchestrationStart(id, true))?.serializedCustomStatus, '"listening"');
    await client.suspendOrchestration(id);
    await hub.output(await client.scheduleNewOrchestration("tell", id));
    assert.equal(await hub.status(id), Status.SUSPENDED);
    await client.resumeOrchestration(id);
    assert.equal(await hub.output(id), "sent");

    const other = await client.restartOrchestration(id, true);
    await client.terminateOrchestration(other, "enough");
    assert.deepEqual([await hub.status(other), await hub.output(other)], [Status.TERMINATED, "enough"]);
    await client.restartOrchestration(id);
    const waits = Promise.all(Array.from({ length: 300 }, () => hub.output(id)));
    await sleep(500); // for the keepalive pings
    await client.raiseOrchestrationEvent(id, "go", 1);
    assert.deepEqual(await waits, Array(300).fill(1));
  });

  test("continue-as-new keeps events and drops history", async (t) => {
    const hub = hubFor(t);
    /** @type {Orchestrator} */
    async function* collect(ctx, seen) {
      seen.push(yield ctx.waitForExternalEvent("item"));
      return seen.length === 20 ? seen : ctx.continueAsNew(seen, true);
    }
    await hub.work({ collect });
    const id = await hub.client.scheduleNewOrchestration("collect", []);
    const items = [...Array(20).keys()];
    for (const item of items) await hub.client.raiseOrchestrationEvent(id, "item", item);
    assert.deepEqual(await hub.output(id), items);
    assert.ok((await hub.client.getOrchestrationHistory(id)).length < 7);
  });

  test("a worker gives back a version that is not its own", async (t) => {
    const hub = hubFor(t);
    /** @type {Orchestrator} */
    async function* report(ctx) {
      return [ctx.version, yield ctx.callActivity("which")];
    }
    /** @param {string} version */
    const strictly = (version) => ({ versioning: { version, matchStrategy: durable.VersionMatchStrategy.Strict, failureStrategy: durable.VersionFailureStrategy.Reject } });
    const first = await hub.client.scheduleNewOrchestration("report", null, { version: "1.0" });
    await hub.work({ report }, { which: () => "any" }, strictly("2.0"));
    assert.deepEqual(await hub.output(await hub.client.scheduleNewOrchestration("report", null, { version: "2.0" })), ["2.0", "any"]);
    assert.equal(await hub.status(first), Status.PENDING);
    await hub.work({ report }, { which: () => "any" }, { ...strictly("1.0"), workItemFilters: "auto" });
    assert.deepEqual(await hub.output(first), ["1.0", "any"]);
  });

  test("queries and purges", async (t) => {
    const { client, ...hub } = hubFor(t);
    await hub.work({ squares, listen }, { square });
    for (const id of ["a1", "a2", "a3", "b1"]) await hub.end(await client.scheduleNewOrchestration("squares", 2, id));
    await client.scheduleNewOrchestration("listen", "never", "a4");
    const found = [];
    for await (const state of client.getAllInstances({ instanceIdPrefix: "a", pageSize: 2, statuses: [Status.COMPLETED] })) found.push(state.instanceId);
    assert.deepEqual(found, ["a1", "a2", "a3"]);
    assert.deepEqual((await client.listInstanceIds({ runtimeStatus: [Status.COMPLETED], pageSize: 2 })).values, ["b1", "a3"]);
    const criteria = new durable.PurgeInstanceCriteria();
    criteria.setCreatedTimeFrom(new Date(Date.now() - DAY));
    assert.equal((await client.purgeOrchestration(criteria))?.deletedInstanceCount, 4);
    await assert.rejects(client.rewindInstance("a1", ""), /not found/);
  });

  test("entities are refused, and only the server raises an approval", async (t) => {
    const hub = hubFor(t);
    const counter = new durable.EntityInstanceId("counter", "a");
    /** @type {Orchestrator} */
    async function* count(ctx) {
      yield ctx.entities.callEntity(counter, "add");
    }
    await hub.work({ count, listen });
    assert.match((await hub.end(await hub.client.scheduleNewOrchestration("count"))).failureDetails?.message ?? "", /entities are not supported/);
    await assert.rejects(hub.client.signalEntity(counter, "add"), /UNIMPLEMENTED/);

    const id = await hub.client.scheduleNewOrchestration("listen", "peeklock.approval");
    await assert.rejects(hub.client.raiseOrchestrationEvent(id, "PEEKLOCK.approval"), /PERMISSION_DENIED/);
    const stamp = await api("POST", `/taskhub/decide?taskhub=${hub.name}&instance=${id}`, { decision: "rejected" });
    assert.deepEqual(await hub.output(id), stamp);
  });

  test("no recorded activity is repeated after a kill of the real binary", async (t) => {
    const folder = mkdtempSync(join(tmpdir(), "peeklock-"));
    const binary = process.env.INTEROP_BINARY || join(folder, "peeklock");
    if (!process.env.INTEROP_BINARY) execFileSync("go", ["build", "-o", binary, "./cmd/peeklock"], { cwd: new URL("../../..", import.meta.url) });
    const probe = createServer().listen(0, "127.0.0.1");
    await once(probe, "listening");
    const address = `127.0.0.1:${/** @type {import("node:net").AddressInfo} */ (probe.address()).port}`;
    await once(probe.close(), "close");
    const serve = async () => {
      const child = spawn(binary, ["serve", "--listen", address, "--data", join(folder, "data")], { stdio: "ignore" });
      while (!(await fetch(`http://${address}/health`).catch(() => assert.equal(child.exitCode, null)))) await sleep(50);
      return child;
    };
    let server = await serve();
    const kill = () => server.kill("SIGKILL") && once(server, "exit");
    const hub = hubFor(t, address);
    t.after(async () => {
      await kill();
      rmSync(folder, { recursive: true });
    });

    const calls = Array(10).fill(0);
    /** @type {Orchestrator} */
    async function* chain(ctx) {
      yield ctx.waitForExternalEvent("go");
      for (const step of calls.keys()) yield ctx.callActivity("pay", step);
    }
    /** @type {(ctx: durable.ActivityContext, step: number) => Promise<void>} */
    const pay = async (_, step) => {
      if (++calls[step] === 1 && step === 5) {
        await kill();
        server = await serve();
      }
    };
    await hub.work({ chain }, { pay });
    const id = await hub.client.scheduleNewOrchestration("chain");
    await hub.client.raiseOrchestrationEvent(id, "go");
    while (!calls[9]) await sleep(50, null, { signal: t.signal });
    await hub.output(id);
    assert.deepEqual(calls, [1, 1, 1, 1, 1, 2, 1, 1, 1, 1]); // only the call that was under way
  });
});

test("timers and scheduled starts follow the broker's clock", async (t) => {
  const hub = hubFor(t);
  /** @type {Orchestrator} */
  async function* sleeper(ctx) {
    const began = ctx.currentUtcDateTime.getTime();
    yield ctx.createTimer((3 * DAY) / 1000);
    return Math.round((ctx.currentUtcDateTime.getTime() - began) / DAY);
  }
  await hub.work({ sleeper });
  await api("POST", "/clock/advance", { by: "2d" });
  const id = await hub.client.scheduleNewOrchestration("sleeper", null, { startAt: new Date(Date.now() + DAY) });
  await hub.client.waitForOrchestrationStart(await hub.client.scheduleNewOrchestration("sleeper"));
  assert.equal(await hub.status(id), Status.PENDING);
  await api("POST", "/clock/advance", { by: "9d" });
  assert.equal(await hub.output(id), 3);
});
