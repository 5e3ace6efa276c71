import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { EventEmitter, on, once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import { setTimeout } from "node:timers/promises";
import {
  AzureKeyCredential,
  AzureSASCredential,
  EventGridDeserializer,
  EventGridPublisherClient,
  generateSharedAccessSignature,
  isSystemEvent,
} from "@azure/eventgrid";
import { AzureKeyCredential as NamespaceKey, EventGridReceiverClient, EventGridSenderClient } from "@azure/eventgrid-namespaces";
import { ServiceBusClient } from "@azure/service-bus";
import { startAzurite } from "./azurite.js";
import { api, control, host } from "./host.js";

/** @import { TestContext } from "node:test" */

const key = new AzureKeyCredential(randomBytes(32).toString("base64"));
const options = { allowInsecureConnection: true, retryOptions: { maxRetries: 0 } };
const deserializer = new EventGridDeserializer();
const data = { total: 12.5, note: "é <b>" };
const paid = { eventType: "Paid", subject: "/orders/7", dataVersion: "1", data };
const gridTopic = { key: key.key, inputSchema: "EventGridSchema" };
const cloudTopic = { key: key.key, inputSchema: "CloudEventSchemaV1_0" };

let topics = 0;

/**
 * Creates a topic with one subscription, "sub".
 * @param {object} settings
 * @param {object} properties
 */
async function create(settings, properties) {
  const topic = `grid-${++topics}`;
  await api("PUT", `/eventgrid/topics/${topic}`, settings);
  await api("PUT", `/eventgrid/topics/${topic}/subscriptions/sub`, { properties });
  return topic;
}

/**
 * Creates a topic that delivers to a webhook, which passes both handshakes and answers events with status.
 * @param {TestContext} t
 * @param {object} settings
 */
async function setUp(t, settings, properties = {}, status = 200) {
  const delivered = new EventEmitter();
  const bodies = on(delivered, "body");
  const webhook = createServer(async (request, response) => {
    const body = await text(request);
    if (request.method === "OPTIONS") {
      response.setHeader("WebHook-Allowed-Origin", "*").end();
    } else if (request.headers["aeg-event-type"] === "SubscriptionValidation") {
      const [event] = await deserializer.deserializeEventGridEvents(body);
      assert.ok(isSystemEvent("Microsoft.EventGrid.SubscriptionValidationEvent", event));
      response.end(JSON.stringify({ validationResponse: event.data.validationCode }));
    } else {
      response.writeHead(status).end();
      delivered.emit("body", body);
    }
  });
  await once(webhook.listen(0, "127.0.0.1"), "listening");
  t.after(() => webhook.close().closeAllConnections());
  const { port } = /** @type {import("node:net").AddressInfo} */ (webhook.address());
  const destination = { endpointType: "WebHook", properties: { endpointUrl: `http://127.0.0.1:${port}/hook` } };
  const topic = await create(settings, { destination, ...properties });
  /** @returns {Promise<string>} */
  const next = async () => (await bodies.next()).value[0];
  return { topic, endpoint: `http://${host.address}/${topic}/api/events`, next };
}

test("the Event Grid schema, with a key and a signature", async (t) => {
  const { topic, endpoint, next } = await setUp(t, gridTopic);
  const signature = await generateSharedAccessSignature(endpoint, key, new Date(Date.now() + 3_600_000));
  for (const credential of [key, new AzureSASCredential(signature)]) {
    const sent = { ...paid, id: credential.constructor.name, eventTime: new Date() };
    await new EventGridPublisherClient(endpoint, "EventGrid", credential, options).send([sent]);
    const [got, ...others] = await deserializer.deserializeEventGridEvents(await next());
    assert.deepEqual([got, others], [{ ...got, ...sent }, []]);
    assert.ok(got.topic?.endsWith(`/${topic}`));
  }
});

test("CloudEvents, with JSON and with bytes", async (t) => {
  const { endpoint, next } = await setUp(t, cloudTopic);
  const client = new EventGridPublisherClient(endpoint, "CloudEvent", key, options);
  for (const sent of [{ data }, { data: Buffer.from([0, 255]), datacontenttype: "application/octet-stream" }]) {
    await client.send([{ type: "Paid", source: "/shop", extensionAttributes: { region: "eu" }, ...sent }]);
    const [got] = await deserializer.deserializeCloudEvents(await next());
    assert.deepEqual([got.type, got.data, got.extensionAttributes?.region], ["Paid", sent.data, "eu"]);
  }
});

test("the Event Grid schema, delivered as CloudEvents", async (t) => {
  const { endpoint, next } = await setUp(t, gridTopic, { eventDeliverySchema: "CloudEventSchemaV1_0" });
  const eventTime = new Date();
  await new EventGridPublisherClient(endpoint, "EventGrid", key, options).send([{ ...paid, eventTime }]);
  const [got] = await deserializer.deserializeCloudEvents(await next());
  assert.deepEqual([got.type, got.subject, got.time, got.data], ["Paid", paid.subject, eventTime, data]);
});

test("refusals", async (t) => {
  const { endpoint } = await setUp(t, gridTopic);
  const stranger = new EventGridPublisherClient(endpoint, "EventGrid", new AzureKeyCredential("d3Jvbmc="), options);
  await assert.rejects(stranger.send([paid]), { statusCode: 401, code: "Unauthorized" });
  const client = new EventGridPublisherClient(endpoint, "EventGrid", key, options);
  await assert.rejects(client.send([paid, { ...paid, subject: " " }]), { statusCode: 400, message: /events\[1\].*subject/ });
  await assert.rejects(client.send([{ ...paid, data: { text: "x".repeat(1_100_000) } }]), { statusCode: 413 });
});

test("a dead letter arrives in a blob container", async (t) => {
  const { connectionString, blobs } = await startAzurite(t);
  const deadLetterDestination = { endpointType: "StorageBlob", properties: { connectionString, blobContainerName: "dead" } };
  const { topic, endpoint, next } = await setUp(t, gridTopic, { deadLetterDestination }, 400);
  await new EventGridPublisherClient(endpoint, "EventGrid", key, options).send([paid]);
  await next();
  const container = blobs.getContainerClient("dead");
  let name;
  while (!(name = (await container.exists()) && (await container.listBlobsFlat().next()).value?.name)) {
    await setTimeout(20); // nothing announces a blob
  }
  assert.match(name, new RegExp(`^${topic}/SUB/\\d{4}/\\d+/\\d+/\\d+/[0-9a-f-]{36}\\.json$`));
  const body = String(await container.getBlobClient(name).downloadToBuffer());
  const [got] = await deserializer.deserializeEventGridEvents(body);
  const [{ deliveryAttempts, lastDeliveryOutcome, lastHttpStatusCode }] = JSON.parse(body);
  assert.deepEqual([got.data, deliveryAttempts, lastDeliveryOutcome, lastHttpStatusCode], [data, 1, "BadRequest", 400]);
});

test("pull delivery", async () => {
  const topic = await create({ kind: "namespace", key: key.key }, { deliveryConfiguration: { deliveryMode: "Queue" } });
  const endpoint = `http://${host.address}`;
  const credential = new NamespaceKey(key.key); // this package's types have their own copy of the class
  const sender = new EventGridSenderClient(endpoint, credential, topic, options);
  const receiver = new EventGridReceiverClient(endpoint, credential, topic, "sub", options);
  const event = (/** @type {string} */ id) => ({ id, type: "Paid", source: "/shop", specVersion: "1.0", data });
  await sender.sendEvents(event("a"));
  await sender.sendEvents([event("b"), event("c")]);

  const { details } = await receiver.receiveEvents({ maxEvents: 3 });
  assert.deepEqual(
    details.map((d) => [d.event.id, d.event.data]),
    ["a", "b", "c"].map((id) => [id, data]),
  );
  const [a, b, c] = details.map((d) => [d.brokerProperties.lockToken]);
  assert.deepEqual((await receiver.renewEventLocks(a)).succeededLockTokens, a);
  assert.deepEqual((await receiver.acknowledgeEvents(a)).succeededLockTokens, a);
  assert.deepEqual((await receiver.rejectEvents(b)).succeededLockTokens, b);
  assert.deepEqual((await receiver.releaseEvents(c, { releaseDelay: "60" })).succeededLockTokens, c);
  assert.equal((await receiver.acknowledgeEvents(a)).failedLockTokens[0].error.code, "TokenLost");

  await api("POST", "/clock/advance", { by: "PT1M" });
  const again = (await receiver.receiveEvents({ maxEvents: 3 })).details;
  assert.deepEqual(
    again.map((d) => [d.event.id, d.brokerProperties.deliveryCount]),
    [["c", 2]],
  );
});

test("a system topic tells of a queue that nobody reads", async (t) => {
  const { next } = await setUp(t, { kind: "system" });
  await control("/queue", { Name: "unread" });
  const client = new ServiceBusClient(host.connectionString);
  t.after(() => client.close());
  await client.createSender("unread").sendMessages({ body: "hello" });
  const [got] = await deserializer.deserializeEventGridEvents(await next());
  assert.ok(isSystemEvent("Microsoft.ServiceBus.ActiveMessagesAvailableWithNoListeners", got));
  const { entityType, queueName, topicName, requestUri } = got.data;
  assert.deepEqual([entityType, queueName, topicName], ["queue", "unread", null]);
  assert.equal(new URL(requestUri).pathname, "/unread/messages/head");
});
