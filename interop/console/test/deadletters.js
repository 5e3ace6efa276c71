import assert from "node:assert/strict";
import { times } from "../harness.js";
import { addProperty, confirm, dialog, press, rows, scenario, see, server, visit } from "./fixture.js";

scenario("dead letters are grouped, noted, replayed and discarded", async (page) => {
  const [path, other] = ["events/Subscriptions/billing", "events/Subscriptions/audit"];
  await server.create("events", { requiresDuplicateDetection: true }, "topic");
  for (const each of [path, other]) await server.create(each, {}, "subscription");
  await server.send("events", times(8, (i) => ({ messageId: `m${i + 1}`, correlationId: `c${i + 1}`, properties: { contractVersion: "2.1" } })));
  await server.settle(path, 5, "dead-letter", "Timeout", "tax service");
  await server.settle(path, 2, "dead-letter", "Schema");
  await server.settle(path, 1, "dead-letter");

  await visit(page, "?search=events");
  await page.locator("a.badge.bad").click();
  await rows(page, 8);
  assert.match(await page.locator("tbody tr").first().innerText(), /#1\s+Timeout\s+tax service\s+c1\s+2\.1\s+1\s/);
  assert.deepEqual(await page.locator(".reason .event").allTextContents(), ["All reasons8", "Timeout5", "Schema2", "No reason given1"]);

  await page.getByRole("button", { name: /^Timeout/ }).click();
  await rows(page, 5);
  await press(page, "Add a note");
  await page.getByLabel("Owner").fill("Billing");
  await dialog(page).getByLabel("Replay").selectOption("unsafe");
  await page.getByLabel("Your name").fill("Ana");
  await confirm(page, "Save");
  await see(page.locator(".note"), "Noted by Ana");

  for (const key of ["j", "x", "j", "j", "x"]) await page.keyboard.press(key);
  await press(page, "Replay 2 selected");
  await see(dialog(page), /A note says not to replay “Timeout”\. Ask Billing\./);
  await confirm(page, "Replay");
  await rows(page, 3);
  const back = await server.peek(path);
  assert.deepEqual(back.map((m) => [m.messageId, m.deliveryCount]), [["m1", 0], ["m3", 0]]);
  assert.match(String(back[0].properties?.PeeklockReplayedBy), /^Ana /);
  assert.equal((await server.entity(other)).counts.active, 8);

  await press(page, "Discard group");
  await see(dialog(page), "3 dead letters with reason “Timeout” will be deleted");
  await confirm(page, "Discard");
  await see(page, "None with this reason is left");
  await page.getByRole("button", { name: /^No reason given/ }).click();
  await rows(page, 1);
  await page.getByRole("button", { name: /^All reasons/ }).click();
  await rows(page, 3);
  await press(page, "Replay all");
  await confirm(page, "Replay");
  await see(page, "No dead letters");
  assert.equal((await server.entity(path)).counts.active, 5);
});

scenario("a replay with an edit changes only what was edited", async (page) => {
  const kept = { lines: "a\nb", small: { type: "short", value: "7" } };
  await server.create("edits");
  await server.send("edits", [{ body: "a\r\nb", subject: "old", properties: { ...kept, gone: true } }, { body: "typo" }]);
  await server.settle("edits", 2, "dead-letter");
  /** @param {number} sequence */
  async function edit(sequence) {
    await visit(page, `message?path=edits/$DeadLetterQueue&sequence=${sequence}`);
    await see(page, `Message #${sequence}`);
    await press(page, "Replay");
    await dialog(page).getByText("Edit before replaying").click();
  }

  await edit(1);
  await page.getByLabel("Subject").fill("new");
  await page.locator(".property", { has: page.locator("[value=gone]") }).getByRole("button").click();
  await addProperty(dialog(page), "fixed", "boolean", "true");
  await confirm(page, "Replay");
  await edit(2);
  await page.getByLabel("Body").fill("type");
  await confirm(page, "Replay");

  const [first, second] = await server.peek("edits");
  const own = Object.fromEntries(Object.entries(first.properties ?? {}).filter(([name]) => !name.startsWith("Peeklock")));
  assert.deepEqual([first.body, first.subject, own, second.body], ["a\r\nb", "new", { ...kept, fixed: true }, "type"]);
}, /status of 404/);

scenario("a long replay shows its progress, and stops when cancelled", async (page) => {
  await server.create("flood");
  await server.send("flood", times(3500, () => ({})));
  await server.settle("flood", 3500, "dead-letter", "Down");
  await visit(page, "entity?path=flood&tab=dead");

  let calls = 0;
  await page.route("**/dead-letters/replay?*", async (route) => {
    if (++calls === 2) {
      await see(dialog(page).filter({ has: page.getByRole("progressbar") }), "Replayed 1,000 of 3,500");
      await press(dialog(page), "Cancel");
    }
    await route.continue();
  });
  await press(page, "Replay all");
  await press(dialog(page), "Replay");
  await see(page, "Stopped. Replayed 2,000 dead letters");
  const { counts } = await server.entity("flood");
  assert.deepEqual([counts.active, counts.dead], [2000, 1500]);

  // A later message that dies while the question is open was not a part of it.
  await press(page, "Discard all");
  await see(dialog(page), "1,500 dead letters");
  await server.settle("flood", 1, "dead-letter", "Late");
  await confirm(page, "Discard");
  await rows(page, 1);
  await see(page.locator("tbody"), "Late");

  // The API cannot make an undecodable message, so its answer is played here.
  await page.route("**/dead-letters/replay?*", (route) => route.fulfill({ json: { sequenceNumbers: [], skipped: [{ sequenceNumber: 9, why: "it cannot be decoded" }] } }));
  await press(page, "Replay all");
  await press(dialog(page), "Replay");
  await see(dialog(page), "#9 it cannot be decoded");
});
