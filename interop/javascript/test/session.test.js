import assert from "node:assert/strict";
import { test } from "node:test";
import { collect, connect, failsWith, hour, inSession, lockDuration, mostOfALock } from "./app.js";
import { next, numberOf, peek, receive, setUp, subscribe, untilEmpty } from "./app.js";
import { advance, host } from "./host.js";

const withSessions = { RequiresSession: true };

test("a named session gives its own messages in order, to one holder", async (t) => {
  const { client, queue, sender } = await setUp(t, withSessions);
  await sender.sendMessages(inSession("B", "b1"));
  await sender.sendMessages(inSession("A", "a1", "a2"));
  const session = await client.acceptSession(queue, "A");
  await peek(session, "a1", "a2");
  await receive(session, "a1", "a2");
  await failsWith(connect(t).acceptSession(queue, "A"), "SessionCannotBeLocked");
});

test("the next session is a free one, and may be waited for", async (t) => {
  const { client, queue, sender } = await setUp(t, withSessions);
  await sender.sendMessages(inSession("A", "a1"));
  assert.equal((await client.acceptNextSession(queue)).sessionId, "A");
  const waiting = client.acceptNextSession(queue, { receiveMode: "receiveAndDelete" });
  await sender.sendMessages(inSession("B", "b1"));
  const session = await waiting;
  assert.equal(session.sessionId, "B");
  await next(session, "b1");
  await peek(session);
});

test("the wait for the next session times out", async (t) => {
  const { queue } = await setUp(t, withSessions);
  const impatient = connect(t, host.connectionString, { maxRetries: 0, timeoutInMs: 200 });
  await failsWith(impatient.acceptNextSession(queue), "ServiceTimeout");
});

test("state and unsettled messages pass to the next holder", async (t) => {
  const { client, queue, sender } = await setUp(t, withSessions);
  await sender.sendMessages(inSession("A", "a1"));
  const first = await client.acceptSession(queue, "A");
  assert.equal(await first.getSessionState(), null);
  await first.setSessionState({ step: 1 });
  await next(first, "a1");
  await first.close();

  const second = await connect(t).acceptSession(queue, "A");
  assert.deepEqual(await second.getSessionState(), { step: 1 });
  await next(second, "a1");
  await second.setSessionState(null);
  assert.equal(await second.getSessionState(), null);
});

test("every settlement works in a session", async (t) => {
  const { client, queue, sender } = await setUp(t, withSessions);
  await sender.sendMessages(inSession("A", "deferred", "dead"));
  const session = await client.acceptSession(queue, "A");
  const [deferred, dead] = await receive(session, "deferred", "dead");
  await session.deferMessage(deferred);
  await session.abandonMessage(dead);
  await session.deadLetterMessage(await next(session, "dead", 1));
  const [fetched] = await session.receiveDeferredMessages(numberOf(deferred));
  await session.completeMessage(fetched);
  await peek(session);
  await receive(client.createReceiver(queue, { subQueueType: "deadLetter" }), "dead");
});

test("a session's lock lasts while it is renewed, and no longer", async (t) => {
  const { client, queue, sender } = await setUp(t, withSessions);
  await sender.sendMessages(inSession("A", "a1", "a2"));
  const session = await client.acceptSession(queue, "A");
  const [a1] = await receive(session, "a1", "a2");
  await advance(mostOfALock);
  await session.renewSessionLock();
  await advance(mostOfALock);
  await session.completeMessage(a1);
  await advance(lockDuration);
  await next(await connect(t).acceptSession(queue, "A"), "a2", 1);
});

test("subscribe handles a session in order, and hears of its lost lock", async (t) => {
  const { client, queue, sender } = await setUp(t, withSessions);
  await sender.sendMessages(inSession("A", "a1", "a2"));
  const session = await client.acceptSession(queue, "A");
  const handlers = subscribe(session);
  (await handlers.next("a1")).finish();
  (await handlers.next("a2")).finish();
  await untilEmpty(session);
  await advance(lockDuration);
  const { error } = await handlers.failure();
  assert.equal("code" in error && error.code, "SessionLockLost");
});

test("sessions are listed across pages", async (t) => {
  const { client, queue, sender } = await setUp(t, withSessions);
  assert.deepEqual(await collect(client.listMessageSessions(queue)), []);
  const ids = Array.from({ length: 120 }, (_, i) => `session-${i}`);
  await Promise.all(ids.map((id) => sender.sendMessages(inSession(id, id))));
  assert.deepEqual((await collect(client.listMessageSessions(queue))).sort(), ids.sort());
});

test("sessions are listed by when their state was set", async (t) => {
  const { client, queue } = await setUp(t, withSessions);
  await (await client.acceptSession(queue, "old")).setSessionState("state");
  await advance(2 * hour);
  await (await client.acceptSession(queue, "new")).setSessionState("state");
  const sessionStateUpdatedAfter = new Date(Date.now() - hour);
  assert.deepEqual(await collect(client.listMessageSessions(queue, { sessionStateUpdatedAfter })), ["new"]);
});
