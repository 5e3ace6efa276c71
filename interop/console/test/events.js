import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { markup, times } from "../harness.js";
import { addProperty, advance, cleanUps, confirm, dialog, press, refresh, rows, scenario, see, server, visit } from "./fixture.js";

/** @import { Page } from "playwright-core" */

/** A webhook that consents, and then answers with its status. */
const hook = { status: 503, url: "", delivered: /** @type {string[]} */ ([]) };
const listener = createServer(async (request, response) => {
  const body = await text(request);
  if (request.headers["aeg-event-type"] === "SubscriptionValidation") {
    response.end(JSON.stringify({ validationResponse: JSON.parse(body)[0].data.validationCode }));
    return;
  }
  if (hook.status === 200) hook.delivered.push(body);
  response.writeHead(hook.status).end();
}).listen(0, "127.0.0.1");
await once(listener, "listening");
hook.url = `http://127.0.0.1:${/** @type {import("node:net").AddressInfo} */ (listener.address()).port}/events`;
cleanUps.push(async () => void listener.close().closeAllConnections());

/** Takes a picture for a person to look at, if SCREENSHOTS names a folder. @param {Page} page @param {string} name */
async function picture(page, name) {
  for (const width of process.env.SCREENSHOTS ? [400, 1280] : []) {
    await page.setViewportSize({ width, height: 800 });
    await page.screenshot({ path: `${process.env.SCREENSHOTS}/${name}-${width}.png` });
  }
}

/** @param {Page} page @param {string | RegExp} name */
const follow = (page, name) => page.getByRole("link", { name, exact: true }).click();

/** @param {Page} page @param {string[]} places */
async function showsAsText(page, ...places) {
  for (const place of places) await see(page, markup(place).replace(/^"/, "")); // JSON escapes the quote
  assert.equal(await page.locator("b, img[src=x]").count(), 0);
}

scenario("an event is published, retried, dead-lettered and replayed", async (page) => {
  await visit(page, "");
  await follow(page, "Event Grid");
  await press(page, "New topic");
  await dialog(page).getByLabel("Name").fill("shop");
  await confirm(page, "Create");
  await see(page, "No subscriptions");
  await press(page, "Keys");
  await see(dialog(page), `http://${server.address}/shop/api/events`);
  await see(dialog(page), (await server.api("GET", "/eventgrid/topics/shop/keys")).key);
  await confirm(page, "Close");

  await press(page, "New subscription");
  await dialog(page).getByLabel("Name").fill("billing");
  await page.getByLabel("URL").fill(`${hook.url}?code=secret`);
  await page.getByLabel("Event types").fill("Order.Placed, Order.Paid");
  await page.getByLabel("Most attempts").fill("2");
  await picture(page, "subscribe");
  await confirm(page, "Create");
  await see(page, `Webhook ${hook.url}`);
  await press(page, "New subscription");
  await dialog(page).getByLabel("Name").fill("BILLING");
  await page.getByLabel("URL").fill(hook.url);
  await press(dialog(page), "Create");
  await see(dialog(page), "exists already");
  await confirm(page, "Cancel");

  await press(page, "Publish an event");
  await dialog(page).getByLabel("Type").fill("Order.Placed");
  await page.getByLabel("Data").fill("{");
  await press(dialog(page), "Publish");
  await see(dialog(page), "must be JSON");
  await page.getByLabel("Data").fill(`{"n": 12345678901234567890, "event": [{}], "note": ${JSON.stringify(markup("data"))}}`);
  await confirm(page, "Publish");
  await server.api("POST", "/eventgrid/topics/shop/events", {}, {
    events: ["Order.Paid", "Order.Paid", "Other"].map((eventType) => ({ id: markup("id"), subject: markup("subject"), eventType, eventTime: "2030-01-01T00:00:00Z" })),
  });
  await advance("1s");
  await refresh(page);
  await page.locator("a.badge.warn", { hasText: "3" }).waitFor();
  await picture(page, "topic");
  await page.locator("a.badge.warn").click();
  await see(page, "503 Busy");
  await showsAsText(page, "id", "subject");
  assert.match(await page.locator("tbody tr").first().innerText(), /Order\.Placed[^]*1\s+503 Busy\s+in 29s/);

  await page.locator(".row-link").first().click();
  await see(page, "Retrying");
  await advance("1m");
  await refresh(page);
  await see(page, "MaxDeliveryAttemptsExceeded");
  assert.deepEqual(await page.locator(".timeline strong").allTextContents(), ["503 Busy", "503 Busy"]);
  await see(page, "12345678901234567890");
  await showsAsText(page, "data");
  await picture(page, "event");
  hook.status = 200;
  await press(page, "Replay");
  await confirm(page, "Replay");
  await rows(page, 2);
  await advance("1s");
  assert.equal(hook.delivered.length, 1);
  assert.match(hook.delivered[0], /12345678901234567890/);

  for (const key of ["j", "x"]) await page.keyboard.press(key);
  await picture(page, "dead");
  await press(page, "Discard 1 selected");
  await confirm(page, "Discard");
  await rows(page, 1);
  await press(page, "Replay all");
  await confirm(page, "Replay");
  await see(page, "No dead letters");
  await advance("1s");
  assert.equal(hook.delivered.length, 2);

  await follow(page, "Properties");
  await see(page, '"maxDeliveryAttempts"');
  assert.doesNotMatch(await page.locator("main").innerText(), /code=secret/);
  await press(page, "Delete");
  await confirm(page, "Delete");
  await see(page, "No subscriptions");
  await press(page, "Delete");
  await confirm(page, "Delete");
  await see(page, "No Event Grid topics yet");
}, /status of 404/);

scenario("a namespace topic's events are paged, and a subscription takes Azure's JSON", async (page) => {
  await server.api("PUT", "/eventgrid/topics/jobs", {}, { kind: "namespace" });
  await server.api("PUT", "/eventgrid/topics/other", {}, {});
  await visit(page, "eventgrid");
  await rows(page, 2);
  await picture(page, "topics");
  await page.getByLabel("Search by name").fill("JO");
  await rows(page, 1);
  await follow(page, "jobs");
  await press(page, "New subscription");
  await dialog(page).getByLabel("Name").fill("workers");
  await page.getByLabel("Subject begins with").fill("te");
  await page.getByLabel("Write Azure's JSON").check();
  const properties = page.getByLabel("Properties");
  const drafted = await properties.inputValue();
  await properties.fill('{"colour": 1}');
  await press(dialog(page), "Create");
  await see(dialog(page), '"colour" is unknown');
  await properties.fill(drafted);
  await confirm(page, "Create");
  await press(page, "Publish an event");
  await confirm(page, "Publish");
  await server.api("POST", "/eventgrid/topics/jobs/events", {}, {
    events: times(60, (i) => ({ specversion: "1.0", id: `e${i}`, source: "/s", type: markup("type"), subject: i < 55 ? "ten" : "other" })),
  });
  await follow(page, "workers");
  await rows(page, 50);
  await showsAsText(page, "type");
  await press(page, "Next");
  await rows(page, 6);

  for (const hash of ["gridevent?topic=jobs&subscription=workers&sequence=999", `gridtopic?topic=${encodeURIComponent(markup("name"))}`, "gridsubscription?topic=jobs&subscription=a/b"]) {
    await visit(page, hash);
    await see(page, /^(Event|Topic|Subscription) not found/);
    await showsAsText(page);
  }
}, /status of 40[04]/);

scenario("a subscription's problem is shown with it", async (page) => {
  await server.api("PUT", "/eventgrid/topics/troubled", {}, {});
  await page.route("**/eventgrid/topics/troubled?", async (route) => {
    const json = await server.api("GET", "/eventgrid/topics/troubled");
    Object.assign(json.subscriptions[0], { provisioningState: "AwaitingManualAction", problem: markup("problem") });
    await route.fulfill({ json });
  });
  await server.api("PUT", "/eventgrid/topics/troubled/subscriptions/hook", {}, { properties: { destination: { endpointType: "WebHook", properties: { endpointUrl: hook.url } } } });
  await visit(page, "gridtopic?topic=troubled");
  await see(page, "Awaits validation");
  await showsAsText(page, "problem");
});

scenario("a hub is created, sent to, browsed and deleted", async (page) => {
  await visit(page, "eventhubs");
  await press(page, "New event hub");
  await dialog(page).getByLabel("Name").fill("clicks");
  await dialog(page).getByLabel("Partitions").fill("2");
  await page.getByLabel("Consumer groups").fill("search, audit");
  await confirm(page, "Create");
  await rows(page, 2);
  await server.api("POST", "/eventhub/events", { hub: "clicks" }, { partition: "1", events: times(120, (i) => ({ body: `{"page": ${i}}` })) });
  await refresh(page);
  await see(page, "#0 to #119");
  await picture(page, "hub");

  await follow(page, "Partition 1");
  await rows(page, 50);
  await press(page, "Send an event");
  await dialog(page).getByLabel("Body").fill(markup("body"));
  await page.getByLabel("Message id").fill(markup("id"));
  await addProperty(dialog(page), markup("name"), "string", markup("value"));
  await confirm(page, "Send");
  await showsAsText(page, "body");
  await picture(page, "partition");
  const first = (/** @type {number} */ n) => page.locator("tbody tr:first-child").getByRole("link", { name: `#${n}`, exact: true }).waitFor();
  await first(120);
  await press(page, "Older");
  await first(21);
  await press(page, "Oldest");
  await first(0);
  await press(page, "Next");
  await first(50);
  await page.getByLabel("Sequence number").fill("120");
  await page.keyboard.press("Enter");
  await rows(page, 1);
  await follow(page, "#120");
  await showsAsText(page, "id", "name", "value", "body");
  await picture(page, "hubevent");

  await follow(page, /^clicks/);
  await follow(page, /^Consumer groups/);
  await rows(page, 3);
  await press(page, "Add a group");
  await dialog(page).getByLabel("Name").fill("billing");
  await confirm(page, "Add");
  await press(page, "Delete audit");
  await confirm(page, "Delete");
  await press(page, "Retention");
  await page.getByLabel("Keep events for").fill("7d");
  await confirm(page, "Save");
  await see(page, "7d");
  await picture(page, "groups");
  const { retention, consumerGroups } = await server.api("GET", "/eventhub", { hub: "clicks" });
  assert.deepEqual([retention, consumerGroups.toSorted()], ["168h0m0s", ["$Default", "billing", "search"]]);

  await page.route("**/eventhub/partitions?*", async (route) => {
    const json = await server.api("GET", "/eventhub/partitions", { hub: "clicks" });
    json.partitions[0].readers.push({ group: "search", who: markup("who"), ownerLevel: 0, since: json.now, behind: 1200 });
    await route.fulfill({ json });
  });
  await follow(page, /^Partitions/);
  await see(page, "search (1,200 behind)");
  await follow(page, "Partition 0");
  await showsAsText(page, "who");
  await picture(page, "readers");
  await page.unrouteAll({ behavior: "wait" });

  await visit(page, "eventhubs");
  await see(page, "121");
  await picture(page, "hubs");
  await follow(page, "clicks");
  await press(page, "Delete");
  await see(dialog(page), "121 events");
  await confirm(page, "Delete");
  await see(page, "No event hubs yet");
  await visit(page, "partition?hub=clicks&partition=0");
  await see(page, "Partition not found");
}, /status of 404/);
