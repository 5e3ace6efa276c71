import assert from "node:assert/strict";
import { createHmac } from "node:crypto";
import { test } from "node:test";
import { parseServiceBusConnectionString } from "@azure/service-bus";
import Long from "long";
import { connect, failsWith, hour, message, next, peek, setUp, setUpTopic } from "./app.js";
import { control, host } from "./host.js";

test("a missing entity", async (t) => {
  const { client, topic } = await setUpTopic(t, {});
  await failsWith(client.createSender("missing").sendMessages(message("a")), "MessagingEntityNotFound");
  await failsWith(client.createReceiver("missing").receiveMessages(1), "MessagingEntityNotFound");
  await failsWith(client.createReceiver("missing").peekMessages(1), "MessagingEntityNotFound");
  await failsWith(client.acceptSession("missing", "A"), "MessagingEntityNotFound");
  await failsWith(client.createReceiver(topic, "missing").receiveMessages(1), "MessagingEntityNotFound");
});

test("a missing deferred message", async (t) => {
  const { receiver } = await setUp(t);
  await failsWith(receiver.receiveDeferredMessages(Long.ONE), "MessageNotFound");
});

test("an oversized message", async (t) => {
  const { sender, receiver } = await setUp(t);
  await failsWith(sender.sendMessages({ body: Buffer.alloc(257 << 10) }), "MessageSizeExceeded");
  await failsWith(sender.sendMessages({ body: "", applicationProperties: { p: "x".repeat(33 << 10) } }), "MessageSizeExceeded");
  await sender.sendMessages(message("a"));
  await peek(receiver, "a");
});

test("a full queue", async (t) => {
  const { sender, receiver } = await setUp(t, { MaxSizeInMegabytes: 1 });
  const fifth = message("fifth", { body: Buffer.alloc(200 << 10) });
  for (let i = 0; i < 5; i++) await sender.sendMessages(fifth);
  await failsWith(sender.sendMessages(fifth), "QuotaExceeded");
  await receiver.completeMessage(await next(receiver, "fifth"));
  await sender.sendMessages(fifth);
});

test("a disabled queue", async (t) => {
  const { queue, sender, receiver } = await setUp(t, { SendDisabled: true, ReceiveDisabled: true });
  await failsWith(sender.sendMessages(message("a")), "MessagingEntityDisabled");
  await failsWith(receiver.receiveMessages(1), "MessagingEntityDisabled");
  await control("/queue", { Name: queue, Config: {} });
  await sender.sendMessages(message("b"));
  await next(receiver, "b");
});

test("a session queue used without sessions", async (t) => {
  const { sender, receiver } = await setUp(t, { RequiresSession: true });
  await failsWith(sender.sendMessages(message("a")), "GeneralError", /^InvalidOperationError: .*SessionId/i);
  await failsWith(receiver.receiveMessages(1), "GeneralError", /^InvalidOperationError: .*requires sessions/);
});

test("a wrong key", async (t) => {
  const stranger = connect(t, host.connectionString.replace(/SharedAccessKey=[^;]*/, "SharedAccessKey=wrong"));
  const { sender, receiver } = await setUp(t, {}, stranger);
  await failsWith(sender.sendMessages(message("a")), "UnauthorizedAccess");
  await failsWith(receiver.receiveMessages(1), "UnauthorizedAccess");
});

/**
 * Gives a connection string with a token in place of the key. The SDK then connects without SASL.
 * @param {string} path
 * @param {number} lifetime
 */
function signedFor(path, lifetime) {
  const { endpoint, sharedAccessKeyName, sharedAccessKey } = parseServiceBusConnectionString(host.connectionString);
  assert.ok(sharedAccessKey);
  const resource = encodeURIComponent(`sb://${host.address}/${path}`);
  const expiry = Math.floor((Date.now() + lifetime) / 1000);
  const signature = createHmac("sha256", sharedAccessKey).update(`${resource}\n${expiry}`).digest("base64");
  const token = `SharedAccessSignature sr=${resource}&sig=${encodeURIComponent(signature)}&se=${expiry}&skn=${sharedAccessKeyName}`;
  return `Endpoint=${endpoint};SharedAccessSignature=${token};UseDevelopmentEmulator=true`;
}

test("a signature opens its own queue only, and only until it expires", async (t) => {
  const { queue } = await setUp(t);
  const other = await setUp(t);
  const client = connect(t, signedFor(queue, hour));
  await client.createSender(queue).sendMessages(message("a"));
  const receiver = client.createReceiver(queue);
  await receiver.completeMessage(await next(receiver, "a"));
  await failsWith(client.createSender(other.queue).sendMessages(message("b")), "UnauthorizedAccess");
  await failsWith(connect(t, signedFor(queue, -hour)).createSender(queue).sendMessages(message("c")), "UnauthorizedAccess");
  await peek(receiver);
});
