import assert from "node:assert/strict";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { times } from "../harness.js";
import { addProperty, advance, confirm, dialog, press, refresh, rows, scenario, see, server, visit } from "./fixture.js";

scenario("two clicks lead to why a message is stuck", async (page) => {
  await server.create("stuck", { lockDuration: "1m" });
  await server.send("stuck", [{ messageId: "m1" }]);
  await server.settle("stuck", 1, "abandon");
  await server.lock("stuck", 1);
  await advance("2m");
  const lockTokens = await server.lock("stuck", 1);
  await advance("15s");
  const [{ lockedBy }] = await server.peek("stuck");
  assert.ok(lockedBy);

  await visit(page, "?search=stuck");
  await page.getByRole("link", { name: "stuck" }).click();
  await page.getByRole("cell", { name: "m1" }).click();
  await see(page.locator(".diagnosis"), lockedBy);
  await see(page.locator(".facts").first(), "in 45s");
  assert.deepEqual(await page.locator(".timeline strong").allInnerTexts(), ["Sent", "Locked", "Abandoned", "Locked", "Lock expired", "Locked"]);

  await server.api("POST", "/messages/settle", { path: "stuck" }, { lockTokens, outcome: "dead-letter", reason: "Poison" });
  await refresh(page);
  await page.getByRole("link", { name: "Look for it among the dead letters" }).click();
  await see(page.locator(".diagnosis"), "Poison");
}, /status of 404/);

scenario("messages are browsed by state, paged and searched, and none is locked", async (page) => {
  await server.create("browse");
  await server.send("browse", times(120, (i) => ({ messageId: `m${i + 1}`, properties: { n: i + 1 } })));
  await server.send("browse", [{ messageId: "later", scheduledAt: "2200-01-01T00:00:00Z" }]);
  await server.settle("browse", 3, "defer");
  await server.lock("browse", 2);
  const { counts } = await server.entity("browse");

  await visit(page, "entity?path=browse");
  for (const [label, count] of /** @type {const} */ ([["Locked", 2], ["Deferred", 3], ["Scheduled", 1], ["Active", 50]])) {
    await page.getByRole("button", { name: label }).click();
    await rows(page, count);
    assert.equal(await page.locator("tbody .badge").first().innerText(), label);
  }
  await press(page, "Next");
  await see(page.locator("tbody"), "m56");
  await press(page, "Next");
  await rows(page, 15);
  await press(page, "Previous");
  await see(page.locator("tbody"), "m56");
  await page.reload();
  await see(page.locator("tbody"), "m56");

  await page.getByLabel("Search by").selectOption("where");
  await page.getByLabel("Search for").fill("n >");
  await page.keyboard.press("Enter");
  await see(page, "This could not be loaded");
  await page.keyboard.type(" 116\n");
  await rows(page, 4);
  assert.deepEqual((await server.entity("browse")).counts, counts);
}, /status of 400/);

scenario("a slow search goes on until it finds the message", async (page) => {
  await server.create("haystack");
  await server.send("haystack", times(4500, (i) => ({ messageId: `m${i + 1}` })));
  await page.route("**/messages?*", (route) => sleep(600).then(() => route.continue()), { times: 1 });
  await visit(page, "entity?path=haystack&messageId=m4499");
  await page.getByRole("link", { name: "#4499" }).waitFor();
  assert.match(page.url(), /from=/);
});

scenario("a topic shows its scheduled messages, and a queue where it forwards to", async (page) => {
  await server.create("agenda", {}, "topic");
  await server.send("agenda", [{ scheduledAt: "2200-01-01T00:00:00Z" }]);
  await visit(page, "entity?path=agenda&tab=messages");
  await page.locator("td .row-link").click();
  await see(page.locator(".title"), "Scheduled");

  await server.create("target");
  await server.create("source", { forwardTo: "target" });
  await server.send("source", [{}]);
  await visit(page, "entity?path=source&state=transferDead");
  await see(page, "Failed transfers");
  await see(page, "No messages");
  await page.getByRole("link", { name: "target" }).click();
  await page.locator("td .row-link").click();
  await see(page.locator(".timeline"), "Forwarded");
});

scenario("a sent body is shown as JSON, text and hex, with no number changed", async (page) => {
  const body = '{"id":12345678901234567890123,"price":1.10,"list":[ ],"text":"a\\",{b","id":1e400}';
  await server.create("bodies");
  await visit(page, "entity?path=bodies");
  await press(page, "Send a message");
  await page.getByLabel("Body").fill(body);
  await page.getByLabel("Subject").fill("hello");
  await addProperty(dialog(page), "big", "long", "9223372036854775807");
  await confirm(page, "Send");
  const [sent] = await server.peek("bodies");
  assert.deepEqual([sent.body, sent.subject, sent.properties], [body, "hello", { big: { type: "long", value: "9223372036854775807" } }]);

  await page.getByRole("link", { name: "#1" }).click();
  const shown = page.locator("pre.body");
  assert.equal(await shown.textContent(), '{\n  "id": 12345678901234567890123,\n  "price": 1.10,\n  "list": [],\n  "text": "a\\",{b",\n  "id": 1e400\n}');
  await see(page, "9223372036854775807");
  await press(page, "Text");
  assert.equal(await shown.textContent(), body);
  const [download] = await Promise.all([page.waitForEvent("download"), press(page, "Download")]);
  assert.equal(await text(await download.createReadStream()), body);

  await server.send("bodies", [{ bodyBase64: "AP9B" }, { body: "[".repeat(20_000) + "]".repeat(20_000) }]);
  await visit(page, "message?path=bodies&sequence=2");
  await see(page, /^00000000\s+00 ff 41\s+\.\.A/);
  await visit(page, "message?path=bodies&sequence=3");
  await page.locator("pre.json").waitFor({ state: "attached" });
});

scenario("a session shows its holder and leads to its messages", async (page) => {
  await server.create("carts", { requiresSession: true, lockDuration: "2m" });
  await server.send("carts", [{ sessionId: "ann's" }, { sessionId: "ann's" }, { sessionId: "bob" }]);
  await server.lock("carts", 1, "ann's");
  await visit(page, "entity?path=carts&tab=sessions");
  await rows(page, 2);
  assert.match(await page.locator("tbody tr").first().innerText(), /ann's\s+Held\s+.*127\.0\.0\.1.*\s+in 2m\s+2/);
  await page.getByRole("link", { name: "ann's" }).click();
  await page.getByRole("table", { name: "Messages" }).waitFor();
  await rows(page, 2);
});

scenario("the clock is advanced, resumed and frozen, and the namespace reset", async (page) => {
  const { now } = await server.api("GET", "/clock");
  await server.create("timed");
  await server.send("timed", [{ scheduledAt: new Date(Date.parse(now) + 3 * 864e5).toISOString() }]);
  await visit(page, "entity?path=timed");
  await see(page, /due in (3d|2d 23h)/);
  await press(page, "Clock and reset");
  await page.getByLabel("Advance by").fill("3d");
  await press(page, "Advance");
  await see(page.locator("tbody"), "Active");
  await press(page, "Resume");
  await press(page, "Freeze");
  await see(page.locator("#clock"), "Frozen");
  await press(page, "Reset the namespace");
  await press(page, "Delete everything");
  await see(page, "No messages");
});
