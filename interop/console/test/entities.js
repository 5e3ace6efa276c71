import assert from "node:assert/strict";
import { serve, times } from "../harness.js";
import { addProperty, advance, confirm, dialog, focused, press, refresh, rows, scenario, see, server, visit } from "./fixture.js";

scenario("a queue is created, edited, disabled, purged and deleted", async (page) => {
  await page.goto(`http://${server.address}/`);
  await see(page, "No entities yet");
  await press(page, "New entity");
  await page.getByLabel("Name", { exact: true }).fill("team/jobs");
  await page.getByLabel("Lock duration").fill("soon");
  await press(dialog(page), "Create");
  await see(dialog(page), /lockDuration.*no duration/);
  await page.getByLabel("Lock duration").fill("90s");
  await confirm(page, "Create");
  await see(page, "No messages");

  await server.send("team/jobs", times(3, () => ({ body: "x" })));
  await server.settle("team/jobs", 1, "dead-letter");
  await page.getByRole("link", { name: "Settings" }).click();
  await press(page, "Edit");
  await page.getByLabel("Maximum deliveries").fill("4");
  await server.api("PATCH", "/entity", { path: "team/jobs" }, { userMetadata: "someone else's edit" });
  await confirm(page, "Save");
  const { settings } = await server.entity("team/jobs");
  assert.deepEqual([settings.lockDuration, settings.maxDeliveryCount, settings.userMetadata], ["1m30s", 4, "someone else's edit"]);

  await press(page, "Disable");
  await confirm(page, "Disable");
  await see(page.locator(".title"), "Disabled");
  await press(page, "Enable");

  await press(page, "Purge messages");
  await see(dialog(page), "has 2 messages now");
  await page.keyboard.press("Enter"); // the focus is on Cancel
  assert.equal((await server.entity("team/jobs")).counts.active, 2);
  await press(page, "Purge messages");
  await confirm(page, "Purge");
  await page.locator("#tab-messages .count").waitFor({ state: "detached" });

  await press(page, "Delete queue");
  await see(dialog(page), "with 0 messages and 1 dead letter");
  await confirm(page, "Delete queue");
  await see(page, "No entities yet");
}, /status of 40[04]/);

scenario("a subscription's rules are written, explained and deleted", async (page) => {
  await server.create("news", {}, "topic");
  await visit(page, "entity?path=news");
  await press(page, "Create a subscription");
  await page.getByLabel("Name", { exact: true }).fill("eu");
  await confirm(page, "Create");
  await page.getByRole("link", { name: "Rules" }).click();
  await press(page, "Delete $Default");
  await confirm(page, "Delete rule");
  await see(page, "No rules");

  await press(page, "New rule");
  await page.getByLabel("Name", { exact: true }).fill("large");
  await page.getByLabel("Filter", { exact: true }).fill("region = 'eu' AND total > 100");
  await page.getByLabel("Action").fill("SET priority = 'high'");
  await dialog(page).getByText("Try it on a sample message").click();
  await press(page, "Try it");
  await see(dialog(page), "region is missing");
  await confirm(page, "Save");

  await addProperty(page.locator("main"), "region", "string", "eu");
  await addProperty(page.locator("main"), "total", "long", "99");
  await press(page, "Try the rules");
  await see(page, "No match");
  assert.match(await page.locator(".step").last().innerText(), /false\s+total > 100\s+.*99/);
  await press(page, "Edit large");
  await page.getByLabel("Filter", { exact: true }).fill("total > 9");
  await confirm(page, "Save");
  await press(page, "Try the rules");
  await see(page.locator(".verdict"), /^Matches$/);
  await see(page.locator(".verdict .facts"), "high");

  await visit(page, "entity?path=news&tab=settings");
  await press(page, "Delete topic");
  await see(dialog(page), "with 1 subscription, 0 messages and 0 dead letters");
});

scenario("figures follow the broker, and a refresh leaves focus and selection alone", async (page) => {
  for (const name of ["live-a", "live-b", "live-c"]) await server.create(name);
  await server.send("live-a", times(2, () => ({})));
  await advance("73h");
  await visit(page, "?search=live-&sort=active");
  await rows(page, 3);
  const oldest = page.locator("tbody time").first();
  assert.equal(await oldest.innerText(), "3d 1h");
  assert.ok((await oldest.getAttribute("title"))?.includes(String((await server.entity("live-a")).oldest)));

  await page.keyboard.press("j");
  await page.keyboard.press("ArrowDown");
  await page.keyboard.press("j");
  await page.keyboard.press("k");
  assert.equal(await focused(page), "live-b");
  await page.evaluate(() => getSelection()?.selectAllChildren(/** @type {Node} */ (document.activeElement)));
  await server.send("live-b", times(40, () => ({})));
  const first = page.locator("tbody tr").first();
  await first.locator("polyline").waitFor({ state: "attached" }); // by the page's own timer
  await see(first, "live-b");
  assert.ok(Number(await first.locator("td").nth(8).innerText()) > 0, "a rate of arrivals");
  assert.equal(await focused(page), "live-b");
  assert.equal(await page.evaluate(() => String(getSelection())), "live-b");

  await page.keyboard.press("Enter");
  await rows(page, 40);
  await page.evaluate(() => scrollTo(0, 600));
  await server.send("live-b", [{}]);
  await refresh(page);
  await rows(page, 41);
  assert.equal(await page.evaluate(() => scrollY), 600);
  await page.keyboard.press("Escape");
  await rows(page, 3); // the search is as it was left
  await page.keyboard.press("/");
  assert.equal(await focused(page), "Search by name");
  await page.keyboard.press("Escape");
  await page.keyboard.press("?");
  await see(dialog(page), "Next row");
  await page.keyboard.press("Escape");
  await page.locator("dialog").waitFor({ state: "detached" });
});

scenario("a hidden tab reads nothing", async (page) => {
  const other = await page.context().browser()?.newPage();
  assert.ok(other);
  await other.clock.install();
  await other.goto(`${server.url}#/?search=nothing-has-this-name`);
  await see(other, "Nothing matches");
  /** @param {boolean} hidden */
  const hide = (hidden) => other.evaluate((value) => void Object.defineProperty(document, "hidden", { value, configurable: true }), hidden);
  await hide(true);
  await other.evaluate(() => {
    const real = fetch;
    window.fetch = (...request) => ((document.body.dataset.read = "yes"), real(...request));
  });
  await other.clock.runFor(60_000);
  assert.equal(await other.locator("body").getAttribute("data-read"), null);
  await hide(false);
  await refresh(other);
  await other.locator("body[data-read]").waitFor();
  await other.close();
});

scenario("the theme follows the system until it is switched, and a narrow window fits", async (page) => {
  await server.create("a-queue-whose-name-is-far-too-long-to-fit-in-a-narrow-window-on-one-line");
  await visit(page, "?search=narrow");
  const isDark = () => page.evaluate(() => Number(/\d+/.exec(getComputedStyle(document.body).backgroundColor)) < 128);
  await page.emulateMedia({ colorScheme: "dark" });
  assert.equal(await isDark(), true);
  await press(page, "Switch between light and dark");
  await page.reload();
  assert.equal(await isDark(), false);
  await page.emulateMedia({ colorScheme: "light" });

  await page.setViewportSize({ width: 360, height: 700 });
  await rows(page, 1);
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360);
  await page.locator(".row-link").click();
  await see(page, "No messages");
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360);
  await page.setViewportSize({ width: 1280, height: 800 });
});

scenario("a deleted entity and a wrong address are explained", async (page) => {
  await server.create("doomed");
  await visit(page, "entity?path=doomed");
  await see(page, "No messages");
  await server.api("DELETE", "/entity", { path: "doomed" });
  await refresh(page);
  await see(page, "Entity not found");
  await visit(page, "constructor");
  await see(page, "Page not found");
}, /status of 404/);

scenario("10,000 queues are paged and searched, and the console outlives a restart", async (page) => {
  // One argument would be too long for them all.
  const queues = times(10, (i) => `--queue=${times(1000, (j) => `q${String(i * 1000 + j).padStart(4, "0")}`)}`);
  const large = await serve(["--dev", ...queues]);
  try {
    await page.goto(large.url);
    await see(page, "1–50 of 10,000");
    await rows(page, 50);
    await press(page, "Next");
    await see(page, "51–100 of 10,000");
    await page.reload();
    await see(page, "q0050");
    await page.keyboard.press("/");
    await page.keyboard.type("Q999");
    await see(page, "1–10 of 10");
  } finally {
    await large.stop();
  }
  await refresh(page);
  await see(page.locator("#outage"), "The server does not answer");
  await rows(page, 10);

  const again = await serve(["--dev", "--queue=q999"], large.address);
  try {
    await refresh(page);
    await rows(page, 1);
    await page.locator("#outage .callout").waitFor({ state: "detached" });
    await page.goto("about:blank");
  } finally {
    await again.stop();
  }
}, /net::ERR_/);
