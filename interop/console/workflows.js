// Workflows of both kinds, with their worker and the service that they call, for the tests and the screenshots.
import assert from "node:assert/strict";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import * as durable from "@microsoft/durabletask-js";
import { markup, serve, times } from "./harness.js";

/** @type {Record<string, (ctx: durable.OrchestrationContext, input: any) => AsyncGenerator<any, any, any>>} */
const orchestrators = {
  async *review(ctx, { pages = 0, title }) {
    const retry = new durable.RetryPolicy({ maxNumberOfAttempts: 3, firstRetryIntervalInMilliseconds: 20 });
    yield ctx.callActivity("extract", title);
    yield durable.whenAll(times(pages, (page) => ctx.callActivity("summarize", { title, page }, { retry })));
    yield ctx.callSubOrchestrator("index", title);
    ctx.setCustomStatus("awaiting approval");
    const { decision } = yield ctx.waitForExternalEvent("peeklock.approval");
    return decision === "approved" ? yield ctx.callActivity("publish", title) : "withheld";
  },
  async *index(ctx, title) {
    return yield ctx.callActivity("extract", title);
  },
  async *fan(ctx, width) {
    yield durable.whenAll(times(width, (n) => ctx.callActivity("square", n)));
  },
  async *[markup("orchestration")](ctx) {
    ctx.setCustomStatus(markup("status"));
    yield ctx.callActivity(markup("activity"), markup("argument"));
  },
};

const busy = new Set();
/** @type {Record<string, (ctx: unknown, input: any) => unknown>} */
const activities = {
  extract(_, title) {
    if (title === "Scan") throw new TypeError("400: the file has no text");
    return { title, language: "en" };
  },
  summarize(_, { title, page }) {
    if (page === 1 && !busy.has(title) && busy.add(title)) throw new RangeError("429: too many requests");
    return `Summary of page ${page}`;
  },
  publish: (_, title) => `Published ${title}`,
  square(_, n) {
    if (n === 999) throw new RangeError("999 is too large");
    return n * n;
  },
  [markup("activity")]() {
    throw new Error(markup("failure"));
  },
};

/** @param {string[]} names */
const after = (...names) => ({ runAfter: Object.fromEntries(names.map((name) => [name, ["Succeeded"]])) });
/** @param {unknown} inputs */
const compose = (inputs, more = {}) => ({ type: "Compose", inputs, ...more });
const request = { manual: { type: "Request" } };
/** A name may hold no slash. */
export const [markedAction, markedCase] = ["action", "case"].map((place) => markup(place).replace("/", ""));

/** @param {string} url of the service */
function definitions(url) {
  const ask = { type: "HttpWebhook", inputs: { subscribe: { method: "POST", uri: `${url}/ask`, body: "Please decide" } } };
  /** @param {string} operationId @param {unknown} parameters */
  const bus = (operationId, parameters) =>
    ({ type: "ServiceProvider", inputs: { parameters, serviceProviderConfiguration: { connectionName: "bus", operationId, serviceProviderId: "/serviceProviders/serviceBus" } } });
  return {
    orders: {
      triggers: { When_an_order_arrives: { ...bus("receiveQueueMessages", { queueName: "orders" }), splitOn: "@triggerBody()" } },
      actions: {
        Order: compose("@json(string(triggerBody().contentData))"),
        Is_it_large: {
          type: "If", expression: "@greater(outputs('Order').amount, 10000)", ...after("Order"),
          actions: {
            Check_for_fraud: { type: "Http", inputs: { method: "POST", uri: `${url}/fraud/@{outputs('Order').amount}`, retryPolicy: { type: "fixed", count: 2, interval: "PT20S" } } },
            Ask_finance: { ...ask, ...after("Check_for_fraud") },
          },
          else: { actions: { Fast_track: compose("small") } },
        },
        Fulfil: {
          type: "Scope", ...after("Is_it_large"),
          actions: { Each_line: { type: "Foreach", foreach: "@outputs('Order').lines", actions: { Unit_price: compose("@div(120, item())") } } },
        },
        Card: compose("4111 1111", { ...after("Order"), runtimeConfiguration: { secureData: { properties: ["inputs"] } } }),
        Confirm: compose("confirmed", after("Fulfil", "Card")),
        Raise_an_alarm: compose("alarm", { runAfter: { Fulfil: ["Failed", "TimedOut"] } }),
      },
    },
    grid: {
      triggers: request,
      actions: { Rows: { type: "Foreach", foreach: "@triggerBody()", actions: { Cells: { type: "Foreach", foreach: "@items('Rows')", actions: { Cell: compose("@div(1000, items('Cells'))") } } } } },
    },
    gates: { triggers: request, actions: { Each: { type: "Foreach", foreach: "@triggerBody()", actions: { Ask: ask } } } },
    echo: { triggers: request, actions: { Echo: compose("@triggerBody()") } },
    marked: {
      triggers: request,
      actions: {
        Route: {
          type: "Switch", expression: "@triggerBody()", default: { actions: { Other: compose(1) } },
          cases: {
            [markedCase]: {
              case: markup("body"),
              actions: {
                [markedAction]: compose(markup("inputs"), { description: markup("description") }),
                Stop: { type: "Terminate", inputs: { runStatus: "Failed", runError: { code: markup("code"), message: markup("error") } }, ...after(markedAction) },
              },
            },
          },
        },
      },
    },
  };
}

/** Asks until the answer is there. @template T @param {() => Promise<T | false | undefined>} ask */
export async function until(ask) {
  for (const deadline = Date.now() + 60_000; Date.now() < deadline; await sleep(20)) {
    const answer = await ask();
    if (answer) return answer;
  }
  return assert.fail(`this never held: ${ask}`);
}

/** The queue "documents" starts the orchestration "review", and "orders" the Logic App of its name. */
export async function serveWorkflows() {
  const called = new Set();
  const service = createServer(({ url = "" }, response) => {
    response.writeHead(url.startsWith("/fraud") && !called.has(url) ? 503 : 200, { "Content-Type": "application/json" }).end('{"risk":"low"}');
    called.add(url);
  }).listen(0, "127.0.0.1");
  await once(service, "listening");
  const folder = mkdtempSync(join(tmpdir(), "peeklock-console-"));
  for (const [name, definition] of Object.entries(definitions(`http://127.0.0.1:${/** @type {import("node:net").AddressInfo} */ (service.address()).port}`))) {
    mkdirSync(join(folder, name));
    writeFileSync(join(folder, name, "workflow.json"), JSON.stringify({ definition }));
  }
  const server = await serve(["--dev", "--workflows", folder]).finally(() => rmSync(folder, { recursive: true }));
  await server.create("documents");
  await server.api("POST", "/entities", {}, { kind: "queue", path: "orders" }).catch((error) => assert.match(String(error), /exists/));
  await server.api("PUT", "/taskhub/binding", { binding: "documents" }, { source: "documents", orchestration: "review", maxRunning: 20 });

  const worker = new durable.TaskHubGrpcWorker({ hostAddress: server.address, logger: new durable.NoOpLogger() });
  for (const [name, code] of Object.entries(orchestrators)) worker.addNamedOrchestrator(name, /** @type {any} */ (code));
  for (const [name, code] of Object.entries(activities)) worker.addNamedActivity(name, code);
  await worker.start();

  /** @param {string} instance @param {string} status */
  const instanceIs = (instance, status) =>
    until(async () => (await server.api("GET", "/taskhub/instances", { idPrefix: instance, status })).instances.length > 0);
  /** @param {string} workflow @param {string} run @param {(run: Wire.WorkflowRun) => unknown} holds */
  const runIs = (workflow, run, holds) => until(async () => holds(await server.api("GET", "/workflow/run", { workflow, run, bodyLimit: "0" })));
  /** @param {string} path @param {string} messageId @param {unknown} body */
  const post = (path, messageId, body) => server.send(path, [{ messageId, contentType: "application/json", body: JSON.stringify(body) }]);

  return {
    ...server, instanceIs, runIs,
    /** Returns once it has failed, or waits for its approval. @param {string} id @param {string} title */
    async review(id, title, pages = 3) {
      await post("documents", id, { title, pages });
      await instanceIs(id, "waiting,failed");
      await until(async () => {
        const { customStatus, finished } = await server.api("GET", "/taskhub/instance", { instance: id });
        return customStatus || finished;
      });
    },
    /** Returns the run's id once it has ended, or waits for its approval. @param {string} messageId @param {number} amount @param {number[]} lines */
    async order(messageId, amount, lines) {
      await post("orders", messageId, { amount, lines });
      /** @type {Wire.WorkflowRun} */
      const { id } = await until(async () => (await server.api("GET", "/workflow/runs", { workflow: "orders", messageId })).runs[0]);
      if (amount > 10_000) {
        await runIs("orders", id, ({ actions }) => actions?.some(({ step }) => step?.retries));
        await server.api("POST", "/clock/advance", {}, { by: "20s" });
      }
      await runIs("orders", id, ({ ended, pending, status }) => ended || (pending && status === "Waiting"));
      return id;
    },
    /** @param {string} workflow @param {unknown} body @returns {Promise<string>} */
    async fire(workflow, body) {
      const [id] = (await server.api("POST", "/workflow/trigger", { workflow }, { body: JSON.stringify(body) })).runs;
      await runIs(workflow, id, ({ ended, status }) => ended || status === "Waiting");
      return id;
    },
    async stop() {
      await worker.stop();
      await server.stop();
      service.close();
    },
  };
}
