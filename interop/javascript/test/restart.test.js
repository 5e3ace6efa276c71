import assert from "node:assert/strict";
import { test } from "node:test";
import { connect, failsWith, inSession, message, next, peek, setUp, subscribe, untilEmpty } from "./app.js";
import { control, host } from "./host.js";

/** @param {import("node:test").TestContext} t */
const retrying = (t) => connect(t, host.connectionString, { maxRetries: 1000, retryDelayInMs: 50 });

test("a sender and a receiver go on after a restart, which forgets locks", async (t) => {
  const { sender, receiver } = await setUp(t, {}, retrying(t));
  await sender.sendMessages(message("before"));
  const locked = await next(receiver, "before");
  await control("/stop");
  // The SDK does not retry a refused connection.
  const during = await sender.sendMessages(message("during")).catch(String);
  await control("/start");
  assert.match(String(during), /ECONNREFUSED/);
  await sender.sendMessages(message("after"));
  await failsWith(receiver.completeMessage(locked), "MessageLockLost");
  await receiver.completeMessage(await next(receiver, "before"));
  await peek(receiver, "after");
});

test("subscribe goes on after a restart", async (t) => {
  const { queue, sender, receiver } = await setUp(t, {}, retrying(t));
  const handlers = subscribe(retrying(t).createReceiver(queue));
  await sender.sendMessages(message("before"));
  (await handlers.next("before")).finish();
  await untilEmpty(receiver);
  await control("/stop");
  await control("/start");
  await sender.sendMessages(message("after"));
  (await handlers.next("after")).finish();
  await untilEmpty(receiver);
});

test("a session is accepted again after a restart, with its state", async (t) => {
  const { client, queue, sender } = await setUp(t, { RequiresSession: true }, retrying(t));
  await sender.sendMessages(inSession("A", "a1"));
  const before = await client.acceptSession(queue, "A");
  await before.setSessionState("step 1");
  await next(before, "a1");
  await control("/stop");
  await control("/start");
  await sender.sendMessages(inSession("A", "a2"));
  const after = await client.acceptSession(queue, "A");
  assert.equal(await after.getSessionState(), "step 1");
  await next(after, "a1");
  await next(after, "a2");
});
