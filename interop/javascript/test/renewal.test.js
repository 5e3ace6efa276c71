import assert from "node:assert/strict";
import { test } from "node:test";
import { hour, inSession, lockDuration, message, mostOfALock, next, peek, setUp, subscribe, until, untilEmpty } from "./app.js";
import { advance } from "./host.js";

const renewing = { maxAutoLockRenewalDurationInMs: hour };
const now = Date.now;

/**
 * The SDK renews when its own clock nears the end of a lock. With that clock a
 * whole lock ahead it renews all the time, so no test needs a short lock, which a
 * slow machine would lose.
 * @param {import("node:test").TestContext} t
 */
function hurry(t) {
  t.mock.method(Date, "now", () => now() + lockDuration);
}

/**
 * Lets several locks' time pass, as fast as the SDK renews.
 * @param {() => Date | undefined} lockedUntil
 */
async function outliveTheLock(lockedUntil) {
  for (let i = 0; i < 3; i++) {
    await advance(mostOfALock);
    const renewed = now() + lockDuration;
    await until(() => Number(lockedUntil()) > renewed);
  }
}

test("a received message's lock is renewed", async (t) => {
  const { client, queue, sender } = await setUp(t);
  hurry(t);
  await sender.sendMessages(message("a"));
  const receiver = client.createReceiver(queue, renewing);
  const received = await next(receiver, "a");
  await outliveTheLock(() => received.lockedUntilUtc);
  await receiver.completeMessage(received);
  await peek(receiver);
});

test("a lock is renewed while its handler runs", async (t) => {
  const { client, queue, sender, receiver } = await setUp(t);
  hurry(t);
  await sender.sendMessages(message("a"));
  const handler = await subscribe(client.createReceiver(queue, renewing)).next("a");
  await outliveTheLock(() => handler.message.lockedUntilUtc);
  handler.finish();
  await untilEmpty(receiver);
});

test("a renewal that comes too late is reported", async (t) => {
  const { client, queue, sender } = await setUp(t);
  hurry(t);
  await sender.sendMessages(message("a"));
  const handlers = subscribe(client.createReceiver(queue, renewing));
  await handlers.next("a");
  await advance(lockDuration);
  const { errorSource, error } = await handlers.failure();
  assert.deepEqual([errorSource, "code" in error && error.code], ["renewLock", "MessageLockLost"]);
});

test("a session's lock is renewed", async (t) => {
  const { client, queue, sender } = await setUp(t, { RequiresSession: true });
  hurry(t);
  await sender.sendMessages(inSession("A", "a"));
  const session = await client.acceptSession(queue, "A", renewing);
  const received = await next(session, "a");
  await outliveTheLock(() => session.sessionLockedUntilUtc);
  await session.completeMessage(received);
  await peek(session);
});
