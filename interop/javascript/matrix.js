// This SDK's part in the matrix that ../README.md describes.
import assert from "node:assert/strict";
import { ServiceBusClient } from "@azure/service-bus";

const data = Buffer.from([0x00, 0x01, 0xfe, 0xff]);
const text = "héllo ✓";
const time = new Date("2024-02-29T01:02:03.004Z");

/** @type {Record<string, {bodyType: "data" | "value" | "sequence", body: unknown}>} */
const bodies = {
  "body-data": { bodyType: "data", body: data },
  "body-value-string": { bodyType: "value", body: text },
  "body-value-map": { bodyType: "value", body: { a: 1, b: "x" } },
  "body-sequence": { bodyType: "sequence", body: [1, "two", 3.5] },
};

const fields = {
  subject: "s",
  contentType: "text/plain",
  correlationId: "c",
  to: "t",
  replyTo: "r",
  sessionId: "k",
  partitionKey: "k",
  replyToSessionId: "rs",
  timeToLive: 3_600_000,
};

// The SDK picks a number's AMQP type from its value, and picks these.
const writable = {
  string: text,
  bool: true,
  null: null,
  int: -70_000,
  uint: 4_000_000_000,
  ulong: 2 ** 41,
  double: 0.1,
  timestamp: time,
  binary: Buffer.from([0x00, 0xff]),
};

// It gives a long that no number can hold as its bytes.
const ticks = Buffer.alloc(8);
ticks.writeBigInt64BE(BigInt(time.getTime()) * 10_000n + 621_355_968_000_000_000n);

/** @type {Record<string, unknown>} */
const readable = {
  ...writable,
  byte: -7,
  short: -300,
  long: 2 ** 40,
  ubyte: 200,
  ushort: 60_000,
  float: 1.5,
  uuid: Buffer.from("000102030405060708090a0b0c0d0e0f", "hex"),
  timespan: ["com.microsoft:timespan", 90 * 10_000_000],
  uri: ["com.microsoft:uri", "https://example.test/a"],
  "datetime-offset": ["com.microsoft:datetime-offset", ticks],
};

/**
 * The SDK leaves a described value in the wrapper of its AMQP library.
 * @param {any} p
 */
const unwrap = (p) => (p?.descriptor ? [p.descriptor.value, p.value] : p);

/** @param {import("@azure/service-bus").ServiceBusSender} sender */
async function send(sender) {
  for (const [messageId, body] of Object.entries(bodies)) {
    await sender.sendMessages({ ...body, properties: { messageId } });
  }
  await sender.sendMessages({ messageId: "fields", body: data, ...fields });
  for (const [messageId, p] of Object.entries(writable)) {
    await sender.sendMessages({ ...bodies["body-data"], properties: { messageId }, applicationProperties: { p } });
  }
  await sender.sendMessages({ messageId: "end", body: data });
}

/** @param {import("@azure/service-bus").ServiceBusReceiver} receiver */
async function check(receiver) {
  for await (const message of receiver.getMessageIterator()) {
    const id = String(message.messageId);
    if (id === "end") return;
    const { bodyType } = message._rawAmqpMessage;
    assert.deepEqual({ id, bodyType, body: message.body }, { id, ...(bodies[id] ?? bodies["body-data"]) });
    if (id === "fields") {
      assert.deepEqual({ ...message }, { ...message, ...fields });
    } else if (id in readable) {
      assert.deepEqual({ id, p: unwrap(message.applicationProperties?.p) }, { id, p: readable[id] });
    } else {
      assert.ok(id in bodies, `unknown id ${id}`);
    }
    console.log(id);
  }
}

const [command, connectionString, topic, subscription] = process.argv.slice(2);
assert.ok(
  (command === "send" && topic) || (command === "check" && subscription),
  "want send CONNECTION TOPIC, or check CONNECTION TOPIC SUBSCRIPTION",
);
const client = new ServiceBusClient(connectionString, { retryOptions: { maxRetries: 0 } });
try {
  if (command === "send") {
    await send(client.createSender(topic));
  } else {
    const asSent = { skipParsingBodyAsJson: true, skipConvertingDate: true };
    await check(client.createReceiver(topic, subscription, { receiveMode: "receiveAndDelete", ...asSent }));
  }
} finally {
  await client.close();
}
