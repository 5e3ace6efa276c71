// Writes docs/console.png and docs/console-run.png. Given a folder, it writes every view there instead, in both themes.
import { setTimeout as sleep } from "node:timers/promises";
import { launch, serve, times } from "./harness.js";
import { serveWorkflows } from "./workflows.js";

const folder = process.argv[2];
const billing = "order-events/Subscriptions/billing";
const [server, flows, browser] = await Promise.all([serve(["--dev"]), serveWorkflows(), launch()]);

let made = 48210;
/** @param {Wire.Message} more @returns {Wire.Message} */
function order(more = {}) {
  const n = made++;
  return {
    messageId: `ord-${n}`, correlationId: `req-${((n * 2654435761) % 2 ** 32).toString(16)}`, subject: "OrderPlaced", contentType: "application/json",
    body: `{"orderId":${n},"customer":{"id":9007199254740993,"tier":"gold"},"total":${(n * 37) % 400}.50,"currency":"EUR","lines":[{"sku":"KB-204","quantity":2}]}`,
    properties: { region: "eu", contractVersion: n % 3 ? "2.1" : "3.0", total: 100 + (n % 300) },
    ...more,
  };
}
/** @param {string} by */
const advance = (by) => server.api("POST", "/clock/advance", {}, { by });

async function arrange() {
  for (const name of ["orders", "emails", "payments", "thumbnails"]) await server.create(name, { lockDuration: "5m" });
  await server.create("carts", { requiresSession: true, lockDuration: "5m" });
  await server.create("legacy-import", { status: "Disabled" });
  await server.create("order-events", {}, "topic");
  await server.create("order-events/Subscriptions/audit", {}, "subscription");
  await server.create(billing, { maxDeliveryCount: 3, lockDuration: "5m" }, "subscription", [
    { name: "large-eu", filter: { expression: "region = 'eu' AND (total > 50 OR tier = 'gold')" }, action: { expression: "SET priority = 'high'" } },
    { name: "refunds", correlation: { subject: "OrderRefunded" } },
  ]);
  await server.send("order-events", times(24, () => order()));
  for (let i = 0; i < 3; i++) await advance("47s").then(() => server.settle(billing, 4, "abandon"));
  await server.settle(billing, 17, "dead-letter", "TaxServiceTimeout", "No answer from the tax service in 30 s");
  await server.settle(billing, 3, "dead-letter", "SchemaMismatch", "customer.tier: expected a number");
  await server.api("PUT", "/dead-letters/note", { path: billing }, { reason: "TaxServiceTimeout", owner: "Billing", replay: "safe", text: "The tax service is back. Invoices are idempotent.", by: "Ana" });
  await server.api("PUT", "/dead-letters/note", { path: billing }, { reason: "SchemaMismatch", owner: "Checkout", replay: "unsafe", text: "Wait for consumer 4.2.", by: "Ana" });
  await server.settle("order-events/Subscriptions/audit", 24, "complete");
  await server.send("payments", times(9, () => order({ subject: "ChargeCard" })));
  await server.settle("payments", 2, "dead-letter", "CardDeclined");
  await advance("26m");
  await server.settle("payments", 1, "abandon");
  await server.lock("payments", 1);
  await advance("6m");
  await server.lock("payments", 2);
  await server.settle("payments", 2, "defer");
  await server.send("emails", times(36, () => order({ scheduledAt: new Date(Date.now() + 864e5).toISOString() })));
  await server.send("carts", times(14, (i) => order({ sessionId: `cart-${700 + (i % 5)}` })));
  await server.lock("carts", 1, "cart-702");
  await server.send("thumbnails", times(640, () => order()));
  await advance("72s");
}

/** Traffic, so that the charts have something to show. @param {number} seconds */
async function flow(seconds) {
  for (let t = 0; t < seconds * 2; t++) {
    const wave = (/** @type {number} */ size, /** @type {number} */ period) => Math.ceil(size * (1.3 + Math.sin(t / period)));
    await Promise.all([
      sleep(500),
      server.send("orders", times(wave(40, 5), () => order())).then(() => server.settle("orders", 45, "complete")),
      server.send("order-events", times(wave(8, 3), () => order())).then(() => server.settle("order-events/Subscriptions/audit", 10, "complete")),
      server.settle(billing, 6, "complete"),
      server.settle("thumbnails", wave(5, 7), "complete"),
    ]);
  }
}

/** Returns the ids of a run that waits, and of one that failed. */
async function arrangeWorkflows() {
  for (const [i, title] of ["Lease", "Scan", "Annual report", "Invoice"].entries()) await flows.review(`doc-${2040 + i}`, title, 6);
  await flows.order("ord-48210", 240, [1, 2]);
  const runs = { failed: await flows.order("ord-48211", 18_000, [3, 0, 2, 0]), waiting: await flows.order("ord-48212", 25_000, [1]) };
  await flows.api("POST", "/clock/advance", {}, { by: "42m" });
  await flows.api("POST", "/workflow/run/decide", { workflow: "orders", run: runs.failed }, { decision: "approved", comment: "Known customer" });
  await flows.api("POST", "/taskhub/decide", { instance: "doc-2040" }, { decision: "approved" });
  await flows.api("POST", "/taskhub/instances", {}, { name: "fan", id: "fan-out", input: "1000" });
  await flows.instanceIs("fan-out", "failed");
  return runs;
}

try {
  const runs = await arrangeWorkflows();
  await arrange();
  const page = await browser.newPage({ viewport: { width: 1360, height: 780 }, locale: "en-GB", timezoneId: "UTC" });
  await page.goto(server.url);
  await flow(folder ? 12 : 40);
  if (!folder) {
    await page.screenshot({ path: "../../docs/console.png" });
    await page.setViewportSize({ width: 1360, height: 1220 });
    await page.goto(`${flows.url}#/run?workflow=orders&run=${runs.failed}&action=Check_for_fraud`);
    await page.locator(".graph").waitFor();
    await page.screenshot({ path: "../../docs/console-run.png" });
  }

  /** @type {Record<string, [hash: string, press?: string]>} */
  const views = {
    overview: [""],
    messages: ["entity?path=payments"],
    message: ["message?path=payments&sequence=3"],
    dead: [`entity?path=${billing}&tab=dead&reason=TaxServiceTimeout`],
    replay: [`message?path=${billing}/$DeadLetterQueue&sequence=23`, "Replay"],
    rules: [`entity?path=${billing}&tab=rules`, "Try the rules"],
    sessions: ["entity?path=carts&tab=sessions", "Clock and reset"],
    settings: ["entity?path=orders&tab=settings"],
    send: ["entity?path=order-events", "Send a message"],
  };
  /** @type {typeof views} */
  const workflowViews = {
    workflows: ["workflows"],
    taskhub: ["taskhub?taskhub=default"],
    instance: ["instance?taskhub=default&instance=doc-2040&step=2"],
    approve: ["instance?taskhub=default&instance=doc-2042", "Approve"],
    fan: ["instance?taskhub=default&instance=fan-out&skip=950"],
    workflow: ["workflow?workflow=orders"],
    run: [`run?workflow=orders&run=${runs.failed}`],
    waiting: [`run?workflow=orders&run=${runs.waiting}`],
    source: ["entity?path=documents"],
  };
  for (const [name, [hash, press]] of folder ? Object.entries({ ...views, ...workflowViews }) : []) {
    if (hash) await page.goto(`${name in views ? server.url : flows.url}#/${hash}`);
    await page.locator(".card").first().waitFor();
    await page.waitForFunction(() => !document.querySelector(".loading"));
    if (press) await page.getByRole("button", { name: press }).click().then(() => sleep(500));
    for (const [colorScheme, width, suffix] of /** @type {const} */ ([["dark", 400, "narrow"], ["dark", 1360, "dark"], ["light", 1360, "light"]])) {
      await page.emulateMedia({ colorScheme });
      await page.setViewportSize({ width, height: 780 });
      await sleep(100);
      await page.screenshot({ path: `${folder}/${name}-${suffix}.png`, fullPage: !press });
    }
  }
} finally {
  await Promise.all([browser.close(), server.stop(), flows.stop()]);
}
