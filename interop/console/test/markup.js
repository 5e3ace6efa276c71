import assert from "node:assert/strict";
import { markup } from "../harness.js";
import { dialog, press, scenario, see, server, visit } from "./fixture.js";

scenario("markup stays text, wherever a user can put it", async (page) => {
  const path = "marked/Subscriptions/up";
  await server.create("marked", {}, "topic");
  await server.create(path, { requiresSession: true, userMetadata: markup("metadata") }, "subscription", [
    { name: "all", filter: { expression: "1=1" } },
    { name: "marked", correlation: { subject: markup("rule") } },
  ]);
  await server.send("marked", [markup("body"), JSON.stringify({ [markup("key")]: markup("json") })].map((body) => ({
    body, messageId: markup("id"), subject: markup("subject"), correlationId: markup("correlation"), sessionId: markup("session"),
    properties: { [markup("name")]: markup("value"), ["__proto__"]: "harmless", contractVersion: markup("version") },
  })));
  await server.settle(path, 1, "dead-letter", markup("reason"), markup("description"));
  await server.api("PUT", "/dead-letters/note", { path }, { reason: markup("reason"), owner: markup("owner"), text: markup("note"), by: markup("by"), replay: "unsafe" });

  /** @param {string[]} places */
  async function shows(...places) {
    for (const place of places) await see(page, markup(place).replace(/^"/, "")); // JSON escapes the quote
    assert.equal(await page.locator("b, img[src=x]").count(), 0);
  }
  for (const [hash, ...places] of [
    [`entity?path=${path}`, "subject", "id", "session"],
    [`entity?path=${path}&tab=sessions`, "session"],
    [`entity?path=${path}&tab=rules`, "rule"],
    [`entity?path=${path}&tab=settings`, "metadata"],
    [`message?path=${path}&sequence=2`, "key", "json", "name", "value"],
    [`message?path=${path}/$DeadLetterQueue&sequence=1`, "body", "reason", "description"],
    [`entity?path=${path}&tab=dead&reason=${encodeURIComponent(markup("reason"))}`, "reason", "description", "correlation", "version", "owner", "note", "by"],
  ]) {
    await visit(page, hash);
    await shows(...places);
  }
  await press(page, "Replay group");
  await see(dialog(page), markup("note"));
  await shows();
  await visit(page, `entity?path=${encodeURIComponent(markup("path"))}`);
  await see(page, /not found|could not be loaded/);
  await shows();
}, /status of 40[04]/);

scenario("the browser refuses HTML from a string, and inline scripts", async (page) => {
  await visit(page, "");
  await assert.rejects(page.evaluate(() => (document.body.innerHTML = "<b></b>")), /TrustedHTML/);
  await page.evaluate(() => {
    const script = document.createElement("script");
    script.append("document.title = 'ran'");
    document.head.append(script);
  });
  assert.notEqual(await page.title(), "ran");
}, /Trusted|Content Security Policy/);
