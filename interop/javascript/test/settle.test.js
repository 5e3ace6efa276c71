import assert from "node:assert/strict";
import { test } from "node:test";
import { failsWith, lockDuration, message, mostOfALock, next, numberOf, peek, receive, setUp } from "./app.js";
import { advance } from "./host.js";

const changes = { changed: "new", count: -2, done: true };
const changed = { kept: "old", ...changes };

/**
 * The SDK settles a pushed message on its link, and a deferred one through $management.
 * @param {import("node:test").TestContext} t
 * @param {string} route
 */
async function locked(t, route) {
  const app = await setUp(t);
  await app.sender.sendMessages(message("a", { applicationProperties: { kept: "old", changed: "old" } }));
  let received = await next(app.receiver, "a");
  if (route === "$management") {
    await app.receiver.deferMessage(received);
    [received] = await app.receiver.receiveDeferredMessages(numberOf(received));
  }
  return { ...app, received };
}

for (const route of ["the link", "$management"]) {
  test(`complete through ${route}`, async (t) => {
    const { receiver, received } = await locked(t, route);
    await receiver.completeMessage(received);
    await peek(receiver);
  });

  test(`abandon through ${route}`, async (t) => {
    const { receiver, received } = await locked(t, route);
    await receiver.abandonMessage(received, changes);
    const again =
      route === "the link" ? await next(receiver, "a", 1) : (await receiver.receiveDeferredMessages(numberOf(received)))[0];
    assert.deepEqual(again.applicationProperties, changed);
  });

  test(`defer through ${route}`, async (t) => {
    const { client, queue, receiver, received } = await locked(t, route);
    await receiver.deferMessage(received, changes);
    assert.equal((await peek(receiver, "a"))[0].state, "deferred");
    const deleting = client.createReceiver(queue, { receiveMode: "receiveAndDelete" });
    const [fetched] = await deleting.receiveDeferredMessages(numberOf(received));
    assert.deepEqual(fetched.applicationProperties, changed);
    await peek(receiver);
  });

  test(`dead-letter through ${route}`, async (t) => {
    const { client, queue, receiver, received } = await locked(t, route);
    await receiver.deadLetterMessage(received, { deadLetterReason: "Unpaid", deadLetterErrorDescription: "No card", ...changes });
    await peek(receiver);
    const deadLetters = client.createReceiver(queue, { subQueueType: "deadLetter" });
    const [dead] = await receive(deadLetters, "a");
    assert.deepEqual([dead.deadLetterReason, dead.deadLetterErrorDescription], ["Unpaid", "No card"]);
    assert.deepEqual(dead.applicationProperties, { ...changed, DeadLetterReason: "Unpaid", DeadLetterErrorDescription: "No card" });
    await deadLetters.completeMessage(dead);
    await peek(deadLetters);
  });

  test(`an expired lock neither renews nor settles through ${route}`, async (t) => {
    const { receiver, received } = await locked(t, route);
    await advance(lockDuration);
    await failsWith(receiver.renewMessageLock(received), "MessageLockLost");
    await failsWith(receiver.completeMessage(received), "MessageLockLost");
    await peek(receiver, "a");
  });

  test(`a renewed lock settles through ${route}`, async (t) => {
    const { receiver, received } = await locked(t, route);
    await advance(mostOfALock);
    await receiver.renewMessageLock(received);
    await advance(mostOfALock);
    await receiver.completeMessage(received);
    await peek(receiver);
  });
}

test("the last failed delivery dead-letters a message", async (t) => {
  const { client, queue, sender, receiver } = await setUp(t, { MaxDeliveryCount: 2 });
  await sender.sendMessages(message("a"));
  await receiver.abandonMessage(await next(receiver, "a", 0));
  await receiver.abandonMessage(await next(receiver, "a", 1));
  const [dead] = await receive(client.createReceiver(queue, { subQueueType: "deadLetter" }), "a");
  assert.equal(dead.deadLetterReason, "MaxDeliveryCountExceeded");
});
