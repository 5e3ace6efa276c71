import assert from "node:assert/strict";
import { test } from "node:test";
import { collect, failsWith, hour, inSession, message, messages, minute, next, peek, receive, setUp, setUpTopic } from "./app.js";
import { advance } from "./host.js";

test("each subscription settles a copy of its own", async (t) => {
  const { client, topic, sender } = await setUpTopic(t, { audit: {}, billing: {} });
  await sender.sendMessages(messages("a", "b"));
  const audit = client.createReceiver(topic, "audit");
  const [a, b] = await receive(audit, "a", "b");
  await audit.completeMessage(a);
  await audit.deadLetterMessage(b);
  await peek(audit);
  await receive(client.createReceiver(topic, "audit", { subQueueType: "deadLetter" }), "b");
  await receive(client.createReceiver(topic, "billing"), "a", "b");
});

test("a subscription has sessions", async (t) => {
  const { client, topic, sender } = await setUpTopic(t, { carts: { RequiresSession: true } });
  await sender.sendMessages(inSession("A", "a1"));
  await sender.sendMessages(inSession("B", "b1"));
  assert.deepEqual((await collect(client.listMessageSessions(topic, "carts"))).sort(), ["A", "B"]);
  const session = await client.acceptSession(topic, "carts", "A");
  await session.setSessionState("paid");
  assert.equal(await session.getSessionState(), "paid");
  await next(session, "a1");
  await next(await client.acceptNextSession(topic, "carts"), "b1");
});

test("a scheduled message reaches subscriptions when it is due", async (t) => {
  const { client, topic, sender } = await setUpTopic(t, { all: {} });
  const [cancelled] = await sender.scheduleMessages(messages("cancelled", "a"), new Date(Date.now() + hour));
  await sender.cancelScheduledMessages(cancelled);
  const receiver = client.createReceiver(topic, "all");
  await peek(receiver);
  await advance(hour + minute);
  await next(receiver, "a");
});

test("messages and dead letters are forwarded", async (t) => {
  const { queue, receiver } = await setUp(t);
  const { client, topic, sender } = await setUpTopic(t, { on: { ForwardTo: queue }, picky: { ForwardDeadLetteredMessagesTo: queue } });
  await sender.sendMessages(message("a"));
  assert.equal((await next(receiver, "a")).deadLetterSource, undefined);
  const picky = client.createReceiver(topic, "picky");
  await picky.deadLetterMessage(await next(picky, "a"));
  assert.equal((await receive(receiver, "a"))[0].deadLetterSource, `${topic}/Subscriptions/picky`);
  await peek(client.createReceiver(topic, "on", { subQueueType: "transferDeadLetter" }));
});

/**
 * Gives a subscription with no rules.
 * @param {import("node:test").TestContext} t
 */
async function setUpRules(t) {
  const { client, topic, sender } = await setUpTopic(t, { some: {} });
  const rules = client.createRuleManager(topic, "some");
  const [first, ...others] = await collect(rules.listRules());
  assert.deepEqual([first.name, first.filter, others], ["$Default", { sqlExpression: "1=1" }, []]);
  await rules.deleteRule("$Default");
  return { rules, sender, receiver: client.createReceiver(topic, "some") };
}

test("a SQL rule selects, and its action changes the copy", async (t) => {
  const { rules, sender, receiver } = await setUpRules(t);
  const filter = { sqlExpression: "total > 100 AND sys.Label LIKE 'order%'" };
  const action = { sqlExpression: "SET total = total * 2; SET tier = 'gold'" };
  await rules.createRule("large", filter, action);
  assert.deepEqual(await collect(rules.listRules()), [{ name: "large", filter, action }]);
  await sender.sendMessages([
    message("small", { subject: "order", applicationProperties: { total: 99.5 } }),
    message("no total", { subject: "order" }),
    message("large", { subject: "order 7", applicationProperties: { total: 101 } }),
  ]);
  const [large] = await peek(receiver, "large");
  assert.deepEqual(large.applicationProperties, { total: 202, tier: "gold", RuleName: "large" });
});

test("a correlation rule needs all its fields to match", async (t) => {
  const { rules, sender, receiver } = await setUpRules(t);
  const filter = {
    correlationId: "c",
    messageId: "a",
    to: "t",
    replyTo: "r",
    subject: "s",
    sessionId: "k",
    replyToSessionId: "rs",
    contentType: "text/plain",
    applicationProperties: { region: "eu", rank: 3 },
  };
  await rules.createRule("exact", filter);
  assert.deepEqual((await collect(rules.listRules()))[0].filter, filter);
  await sender.sendMessages(message("a", { ...filter, applicationProperties: { region: "eu", rank: 4 } }));
  await sender.sendMessages(message("a", { ...filter, subject: "other" }));
  await peek(receiver);
  await sender.sendMessages(message("a", filter));
  await peek(receiver, "a");
});

test("rules are listed across pages", async (t) => {
  const { rules } = await setUpRules(t);
  const names = Array.from({ length: 105 }, (_, i) => `rule-${100 + i}`);
  await Promise.all(names.map((name) => rules.createRule(name, { subject: name })));
  assert.deepEqual((await collect(rules.listRules())).map((rule) => rule.name), names);
});

test("a bad, repeated or missing rule is refused", async (t) => {
  const { rules } = await setUpRules(t);
  await failsWith(rules.createRule("bad", { sqlExpression: "total > > 1" }), "GeneralError", /\b9\b/);
  await rules.createRule("never", { sqlExpression: "1=0" });
  await failsWith(rules.createRule("never", { sqlExpression: "1=1" }), "MessagingEntityAlreadyExists");
  await failsWith(rules.deleteRule("missing"), "MessagingEntityNotFound");
  assert.deepEqual((await collect(rules.listRules())).map((rule) => rule.filter), [{ sqlExpression: "1=0" }]);
});
