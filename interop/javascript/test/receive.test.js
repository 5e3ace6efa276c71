import assert from "node:assert/strict";
import { test } from "node:test";
import "@azure/service-bus/experimental";
import { idsOf, message, messages, next, peek, setUp, subscribe, untilEmpty } from "./app.js";
import { control } from "./host.js";

test("peek-lock hides a message from other receivers", async (t) => {
  const { client, queue, sender, receiver } = await setUp(t);
  await sender.sendMessages(messages("a", "b"));
  await next(receiver, "a");
  await next(client.createReceiver(queue), "b");
  await peek(receiver, "a", "b");
});

test("receive-and-delete removes it", async (t) => {
  const { client, queue, sender, receiver } = await setUp(t);
  await sender.sendMessages(messages("a", "b"));
  await next(client.createReceiver(queue, { receiveMode: "receiveAndDelete" }), "a");
  await peek(receiver, "b");
});

test("a receive ends empty after its maximum wait, and the next one works", async (t) => {
  const { sender, receiver } = await setUp(t);
  assert.deepEqual(await receiver.receiveMessages(5, { maxWaitTimeInMs: 20 }), []);
  const waiting = next(receiver, "a");
  await sender.sendMessages(message("a"));
  await waiting;
});

test("a short batch gives what there is, and its drained credit takes no more", async (t) => {
  const { client, queue, sender, receiver } = await setUp(t);
  await sender.sendMessages(message("a"));
  assert.deepEqual(idsOf(await receiver.receiveMessages(10)), ["a"]);
  await sender.sendMessages(message("b"));
  await next(client.createReceiver(queue), "b");
});

test("peeking goes on where it left off, and locks nothing", async (t) => {
  const { sender, receiver } = await setUp(t);
  await sender.sendMessages(messages("a", "b", "c"));
  for (const page of [["a", "b"], ["c"], []]) {
    assert.deepEqual(idsOf(await receiver.peekMessages(2)), page);
  }
  await next(receiver, "a");
});

test("a peek can leave bodies out", async (t) => {
  const { sender, receiver } = await setUp(t);
  await sender.sendMessages(message("a", { subject: "kept" }));
  const [peeked] = await receiver.peekMessages(1, { omitMessageBody: true });
  assert.deepEqual([peeked.subject, peeked.body], ["kept", undefined]);
});

test("the iterator yields messages until it is aborted", async (t) => {
  const { sender, receiver } = await setUp(t);
  await sender.sendMessages(messages("a", "b", "c"));
  const stop = new AbortController();
  const iterator = receiver.getMessageIterator({ abortSignal: stop.signal });
  for (const id of ["a", "b", "c"]) {
    const { value } = await iterator.next();
    assert.equal(value.messageId, id);
    await receiver.completeMessage(value);
  }
  const waiting = assert.rejects(iterator.next(), { name: "AbortError" });
  await peek(receiver);
  stop.abort();
  await waiting;
});

test("subscribe completes what its handler finishes, and abandons what it fails", async (t) => {
  const { sender, receiver } = await setUp(t);
  const handlers = subscribe(receiver);
  await sender.sendMessages(messages("a", "b"));
  (await handlers.next("a")).fail(new Error("not yet"));
  assert.equal((await handlers.failure()).errorSource, "processMessageCallback");
  (await handlers.next("a", 1)).finish();
  (await handlers.next("b")).finish();
  await untilEmpty(receiver);
});

test("subscribe takes only as many messages as it has handlers", async (t) => {
  const { queue, sender, receiver } = await setUp(t);
  await sender.sendMessages(messages("a", "b", "c", "d"));
  const handlers = subscribe(receiver, { maxConcurrentCalls: 3 });
  const running = [await handlers.next("a"), await handlers.next("b"), await handlers.next("c")];
  const { Active, Locked } = await control("/stats", { Name: queue });
  assert.deepEqual({ Active, Locked }, { Active: 1, Locked: 3 });
  for (const handler of running) handler.finish();
  (await handlers.next("d")).finish();
  await untilEmpty(receiver);
});
