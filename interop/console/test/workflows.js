import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { markup, times } from "../harness.js";
import { markedAction, markedCase, serveWorkflows, until } from "../workflows.js";
import { cleanUps, confirm, dialog, press, refresh, rows, scenario, see, server, visit } from "./fixture.js";

/** @import { Locator, Page } from "playwright-core" */

const flows = await serveWorkflows();
cleanUps.push(flows.stop);

/** @param {Page} page @param {string} view @param {Record<string, string>} query */
const open = (page, view, query = {}) => page.goto(`${flows.url}#/${view}?${new URLSearchParams(query)}`);

/** @param {Page} page @param {string} instance */
const openInstance = (page, instance) => open(page, "instance", { taskhub: "default", instance });

/** @param {Page} page */
const panel = (page) => page.getByRole("region", { name: "Step", exact: true });

/** @param {Page} page @param {string} name */
const part = (page, name) => panel(page).getByRole("region", { name, exact: true });

/** @param {Page} page @param {string} name */
const node = (page, name) => page.locator(".node").filter({ has: page.getByText(name, { exact: true }) });

/** @param {Page | Locator} scope @param {string} name */
const follow = (scope, name) => scope.getByRole("link", { name, exact: true }).click();

/** @param {Page} page @param {string} label */
const filter = (page, label) => page.getByRole("group", { name: "Status" }).getByRole("button", { name: label }).click();

/** Waits for the run's status, and does not wait for the page's next reading. @param {Page} page @param {string} status */
async function statusIs(page, status) {
  await until(async () => (await page.locator(".title .status").allTextContents())[0] === status || refresh(page).then(() => page.waitForTimeout(150)).then(() => false));
}

/** @param {Page} page @param {string} action @param {Record<string, string>} fields */
async function act(page, action, fields = {}) {
  await press(page.locator(".heading"), action);
  for (const [label, text] of Object.entries(fields)) await dialog(page).getByLabel(label).fill(text);
  await confirm(page, action);
}

scenario("the navigation leads to each service, and marks the one that is open", async (page) => {
  await visit(page, "");
  await follow(page.getByRole("navigation", { name: "Services" }), "Workflows");
  await see(page, "No workflows yet");
  assert.equal(await page.locator(".services [aria-current]").textContent(), "Workflows");
  await visit(page, "instance?taskhub=none&instance=x");
  await see(page, "Instance not found");
  await visit(page, "workflow?workflow=none");
  await see(page, "Workflow not found");
  await server.api("POST", "/taskhub/instances", { taskhub: "idle" }, { name: "nobody", id: "first" });
  await follow(page, "All workflows");
  await see(page, "No workers");
  await follow(page, "1 pending");
  await see(page, "No worker is connected");
  await follow(page, "first");
  await see(page, "No worker has taken its first turn yet");
  await server.api("DELETE", "/taskhub", { taskhub: "idle" });
}, /status of 404/);

scenario("a queue shows its instances, and one is followed from there to its approval", async (page) => {
  await flows.review("doc-1", "Lease");
  await flows.review("doc-2", "Scan");
  await open(page, "entity", { path: "documents" });
  const runs = page.getByRole("table", { name: "Runs" });
  await see(runs, "review");
  assert.match((await runs.locator("td").allTextContents()).slice(1).join(), /^0,1,1,0,mean [\d.]+m?s$/);
  await see(page, "Oldest waiting");
  await runs.locator("td").nth(2).getByRole("link").click();
  await see(page, "Only documents");
  assert.equal(await page.getByRole("link", { name: "doc-2" }).count(), 0);
  await follow(page, "doc-1");

  await filter(page, "Retried");
  await rows(page, 1);
  await see(part(page, "Earlier attempts"), "429: too many requests");
  await see(part(page, "Input"), '"Lease"');
  await see(part(page, "Output"), "Summary of page 1");
  assert.deepEqual(await page.locator(".bar").evaluateAll((bars) => bars.map((bar) => bar.classList[1])), ["bad", "good"]);
  await filter(page, "All");
  await page.getByRole("button", { name: "index" }).click();
  await panel(page).getByRole("link").click();
  await see(page, "Called by");
  await follow(page, "doc-1");
  await see(page, "awaiting approval");

  await follow(page, "doc-1");
  await see(page, "Message #1 has left");
  await press(page, "Back to the run");
  await flows.api("POST", "/clock/advance", {}, { by: "2h" });
  await act(page, "Approve", { Comment: "Looks right" });
  await statusIs(page, "Completed");
  await see(page, "Published Lease");
  await see(page, "shortened where shaded");
  await page.getByRole("button", { name: "peeklock.approval" }).click();
  await see(part(page, "Data"), "Looks right");
}, /status of 404/);

scenario("an instance is rejected, resubmitted, suspended, terminated and rewound", async (page) => {
  await flows.review("doc-3", "Memo", 0);
  await openInstance(page, "doc-3");
  await press(page, "Reject");
  await dialog(page).getByLabel("Event").fill("ordinary");
  await press(dialog(page), "Reject");
  await dialog(page).locator(".callout.bad").waitFor();
  await dialog(page).getByLabel("Event").fill("peeklock.approval");
  await confirm(page, "Reject");
  await statusIs(page, "Completed");
  await see(page, '"withheld"');

  await act(page, "Resubmit");
  await statusIs(page, "Waiting");
  assert.notEqual(await page.locator("h1").textContent(), "doc-3");
  await act(page, "Suspend");
  await statusIs(page, "Suspended");
  await act(page, "Resume");
  await statusIs(page, "Waiting");
  await act(page, "Terminate", { Reason: "Sent twice" });
  await statusIs(page, "Terminated");
  await see(page, "Sent twice");

  await flows.review("doc-4", "Scan");
  await openInstance(page, "doc-4");
  await see(panel(page), "400: the file has no text");
  await act(page, "Rewind", { Reason: "Try again" });
  await page.getByRole("button", { name: "Rewound" }).click();
  await see(part(page, "Reason"), "Try again");
}, /status of 400/);

scenario("a fan-out of 1,000 is paged, and opens at its failure", async (page) => {
  await flows.api("POST", "/taskhub/instances", {}, { name: "fan", id: "wide", input: "1000" });
  await flows.instanceIs("wide", "failed");
  await openInstance(page, "wide");
  await see(panel(page), "999 is too large");
  await rows(page, 50);
  await press(page, "Next");
  await see(page, "51–100 of 1,000");
  await page.keyboard.press("j");
  await page.keyboard.press("Enter");
  await see(part(page, "Output"), "2500");
  await page.reload();
  await see(part(page, "Output"), "2500");
  await filter(page, "Failed");
  await rows(page, 1);
  await see(panel(page), "1,000 · Activity");
});

scenario("a Logic App's run is a graph with branches, retries and iterations", async (page) => {
  const run = await flows.order("ord-1", 18_000, [3, 0, 2, 0]);
  await open(page, "entity", { path: "orders" });
  await follow(page.getByRole("table", { name: "Runs" }), "orders");
  await follow(page, run);
  await see(panel(page), "Ask finance");
  await see(node(page, "Fulfil"), "Not started");
  await act(page, "Approve", { Comment: "Known customer" });
  await statusIs(page, "Failed");
  await see(panel(page), "divide by zero");
  for (const [name, status] of [["Check for fraud", "1 retry"], ["Fast track", "Skipped"], ["Fulfil", "Failed"], ["Raise an alarm", "Succeeded"]]) await see(node(page, name), status);
  await see(page, "if failed or timed out");

  const place = async (/** @type {string} */ name) => (await node(page, name).boundingBox()) ?? assert.fail(name);
  const [order, card, fraud, fast, confirmed] = await Promise.all(["Order", "Card", "Check for fraud", "Fast track", "Confirm"].map(place));
  assert.ok(order.y < card.y && card.y < fraud.y && fraud.y < confirmed.y, "each is below what it runs after");
  assert.ok(fraud.y === fast.y && fraud.x + fraud.width < fast.x, "branches are side by side");

  await press(page, "2 failed");
  await see(page, "4 of 4");
  await press(page, "Previous iteration");
  await see(part(page, "Outputs"), "60");
  await see(node(page, "Unit price"), "Succeeded");
  await node(page, "Check for fraud").click();
  await see(part(page, "Earlier attempts"), "Attempt 1 failed");
  await see(part(page, "Outputs"), '"low"');
  await node(page, "Ask finance").click();
  await see(panel(page), "Approved by anonymous");
  await see(panel(page), "Known customer");
  await node(page, "When an order arrives").click();
  await see(part(page, "Outputs"), "ord-1");
  await node(page, "Card").click();
  await see(part(page, "Inputs"), "marked secure");
  assert.doesNotMatch(await page.locator("main").innerText(), /4111 1111/);
  await follow(page, "ord-1");
  await see(page, "Message #1 has left");
}, /status of 404/);

scenario("a run's link finds its message among the dead letters, and takes no other for it", async (page) => {
  await flows.create("returns");
  await flows.send("returns", [{ messageId: "ret-1", body: "broken" }]);
  await flows.settle("returns", 1, "dead-letter", "Unreadable");
  await open(page, "message", { path: "returns", sequence: "1", id: "ret-1" });
  await see(page, "Unreadable");
  await open(page, "message", { path: "returns", sequence: "1", id: "of-an-earlier-queue" });
  await see(page, "Message #1 has left");
}, /status of 404/);

scenario("one of a run's several approvals is rejected, and the run is terminated and resubmitted", async (page) => {
  const run = await flows.fire("gates", [1, 2, 3]);
  await flows.runIs("gates", run, ({ pending }) => pending === 3);
  await open(page, "run", { workflow: "gates", run, "round.Each": "2" });
  await see(page, "3 actions wait");
  await act(page, "Reject");
  await flows.runIs("gates", run, ({ pending }) => pending === 2);
  /** @type {Wire.WorkflowRun} */
  const { approvals } = await flows.api("GET", "/workflow/run", { workflow: "gates", run });
  assert.deepEqual(approvals?.map(({ rounds }) => rounds), [[0], [2]]);
  await act(page, "Terminate");
  await statusIs(page, "Cancelled");
  await act(page, "Resubmit");
  await statusIs(page, "Waiting");
  await follow(page, run);
  await statusIs(page, "Cancelled");
});

scenario("any iteration of nested loops is reached, among 1,000", async (page) => {
  const run = await flows.fire("grid", [[1], times(1000, (i) => (i === 700 ? 0 : i + 1))]);
  await open(page, "run", { workflow: "grid", run });
  await see(panel(page), "2 › 701");
  await press(page, "701 of 1,000");
  await dialog(page).getByLabel("Iteration").fill("250");
  await confirm(page, "Show");
  await see(part(page, "Outputs"), /^4$/);
  await page.reload();
  await see(panel(page), "2 › 250");
  await press(page.getByRole("group", { name: "Iterations of Rows" }), "Previous iteration");
  await see(part(page, "Outputs"), "1000");
});

scenario("runs are filtered and paged, and a large output is cut and downloaded whole", async (page) => {
  await Promise.all(times(52, (i) => flows.fire("echo", i)));
  const text = "é".repeat(50_000);
  const run = await flows.fire("echo", text);
  await open(page, "workflows");
  await page.getByRole("searchbox").fill("ech");
  await rows(page, 1);
  await follow(page, "echo");
  await rows(page, 50);
  await press(page, "Next");
  await rows(page, 3);
  await press(page, "Previous");
  await rows(page, 50);
  await filter(page, "Failed");
  await see(page, "Nothing matches");
  await filter(page, "Succeeded");
  await follow(page, run);
  await node(page, "Echo").click();
  await see(panel(page), "Compose");
  await see(part(page, "Outputs"), "This is the start of 97.7 KiB");
  const [saved] = await Promise.all([page.waitForEvent("download"), press(part(page, "Outputs"), "Download")]);
  assert.equal(JSON.parse(await readFile(await saved.path(), "utf8")), text);
  await page.keyboard.press("Escape");
  await page.getByRole("button", { name: "Succeeded", pressed: true }).waitFor();
});

scenario("markup in a run stays text, and no page is wider than a phone", async (page) => {
  const instance = markup("id");
  await flows.api("POST", "/taskhub/instances", {}, { id: instance, name: markup("orchestration"), input: JSON.stringify(markup("input")), tags: { [markup("tag")]: markup("value") } });
  await flows.instanceIs(instance, "failed");
  const run = await flows.fire("marked", markup("body"));
  const ordered = await flows.order(markup("message"), 5, [1]);

  /** @type {[string, Record<string, string>, ...string[]][]} */
  const pages = [
    ["workflows", {}, "marked"],
    ["taskhub", { taskhub: "default" }, ...["id", "orchestration", "failure"].map(markup)],
    ["instance", { taskhub: "default", instance }, ...["id", "orchestration", "input", "tag", "value", "status", "activity", "argument", "failure"].map(markup)],
    ["workflow", { workflow: "marked" }, markup("error")],
    ["workflow", { workflow: "orders", source: markup("source") }, markup("source")],
    ["run", { workflow: "marked", run, action: markedAction }, markedAction, markedCase, ...["description", "inputs", "code", "error"].map(markup)],
    ["run", { workflow: "marked", run, action: "" }, markup("body")],
    ["run", { workflow: "orders", run: ordered }, markup("message")],
    ["entity", { path: "orders" }, "Enqueue to finish"],
  ];
  await page.setViewportSize({ width: 375, height: 700 });
  try {
    for (const [view, query, ...texts] of pages) {
      await open(page, view, query);
      for (const text of texts) await see(page, text.replace(/^"/, "")); // JSON escapes the quote
      assert.equal(await page.locator("b, img[src=x]").count(), 0);
      assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 375, view);
    }
  } finally {
    await page.setViewportSize({ width: 1280, height: 800 });
  }
});
