import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { test } from "node:test";
import { failsWith, hour, message, messages, minute, next, numberOf, peek, receive, setUp } from "./app.js";
import { advance, control } from "./host.js";

test("single sends and arrays arrive in order", async (t) => {
  const { sender, receiver } = await setUp(t);
  await sender.sendMessages(message("a"));
  await sender.sendMessages(messages("b", "c"));
  const received = await receive(receiver, "a", "b", "c");
  assert.deepEqual(received.map((m) => numberOf(m).toNumber()), [1, 2, 3]);
  assert.deepEqual(received.map((m) => m.body), ["body of a", "body of b", "body of c"]);
});

test("a batch filled to the advertised limit is accepted", async (t) => {
  const { sender, queue } = await setUp(t);
  const batch = await sender.createMessageBatch();
  assert.equal(batch.maxSizeInBytes, 256 * 1024);
  for (const size of [10_000, 100, 1]) {
    while (batch.tryAddMessage({ body: Buffer.alloc(size) }));
  }
  await sender.sendMessages(batch);
  assert.equal((await control("/stats", { Name: queue })).Active, batch.count);
});

test("fields, properties and a JSON body come back as sent", async (t) => {
  const { client, queue, sender } = await setUp(t);
  const sent = message("a", {
    body: { order: 7, lines: ["é", null] },
    subject: "subject",
    contentType: "application/json",
    correlationId: "correlation",
    to: "to",
    replyTo: "reply",
    sessionId: "key",
    partitionKey: "key",
    replyToSessionId: "reply session",
    timeToLive: hour,
    applicationProperties: { text: "✓", yes: true, none: null, small: -1, large: 2 ** 50, part: 0.1, time: new Date(1e12) },
  });
  await sender.sendMessages(sent);
  const received = await next(client.createReceiver(queue, { skipConvertingDate: true }), "a");
  assert.deepEqual({ ...received }, { ...received, ...sent });
  assert.equal(Number(received.expiresAtUtc) - Number(received.enqueuedTimeUtc), hour);
});

test("a message without an id is given one", async (t) => {
  const { sender, receiver } = await setUp(t);
  await sender.sendMessages({ body: "anonymous" });
  const [received] = await receiver.receiveMessages(1);
  assert.match(/** @type {string} */ (received.messageId), /^[0-9a-f-]{32,}$/);
});

test("a duplicate is dropped", async (t) => {
  const { sender, receiver } = await setUp(t, { RequiresDuplicateDetection: true });
  await sender.sendMessages(message("a"));
  await sender.sendMessages(messages("a", "b"));
  await peek(receiver, "a", "b");
});

test("a large message passes where the queue allows it", async (t) => {
  const { sender, receiver } = await setUp(t, { MaxMessageSizeInKilobytes: 102_400 });
  const body = randomBytes(5 << 20);
  await sender.sendMessages(message("large", { body }));
  assert.ok(body.equals((await next(receiver, "large")).body));
});

test("scheduled messages wait, and can be cancelled", async (t) => {
  const { sender, receiver } = await setUp(t);
  const at = new Date(Date.now() + hour);
  const [, cancelled] = await sender.scheduleMessages(messages("a", "cancelled"), at);
  await sender.sendMessages(message("b", { scheduledEnqueueTimeUtc: new Date(Number(at) + minute) }));
  await sender.cancelScheduledMessages(cancelled);
  await failsWith(sender.cancelScheduledMessages(cancelled), "MessageNotFound");

  await advance(55 * minute);
  const waiting = await peek(receiver, "a", "b");
  assert.deepEqual(waiting.map((m) => m.state), ["scheduled", "scheduled"]);
  assert.deepEqual(waiting[0].scheduledEnqueueTimeUtc, at);
  await advance(10 * minute);
  await receive(receiver, "a", "b");
});

test("an expired message is dead-lettered", async (t) => {
  const { client, queue, sender } = await setUp(t, { DeadLetterOnExpiration: true });
  await sender.sendMessages(message("a", { timeToLive: hour }));
  await advance(hour + minute);
  const [dead] = await receive(client.createReceiver(queue, { subQueueType: "deadLetter" }), "a");
  assert.equal(dead.deadLetterReason, "TTLExpiredException");
});
