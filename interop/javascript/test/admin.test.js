// The admin client on the messaging port. With UseDevelopmentEmulator it speaks plain HTTP; trusting.js has HTTPS.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { test } from "node:test";
import { ServiceBusAdministrationClient } from "@azure/service-bus";
import { collect, connect, failsWith, hour, message, messages, next, peek, receive, setUp, setUpTopic, subscribe, untilEmpty } from "./app.js";
import { host } from "./host.js";

/** @import { AuthorizationRule } from "@azure/service-bus" */

const manage = (connectionString = host.connectionString) =>
  new ServiceBusAdministrationClient(connectionString, { retryOptions: { maxRetries: 0 } });
const admin = manage();

const missing = { name: "RestError", code: "MessageEntityNotFoundError" };
const conflicting = { name: "RestError", code: "MessageEntityAlreadyExistsError", statusCode: 409 };
const invalid = { name: "RestError", code: "ServiceError", statusCode: 400 };
const unauthorized = { name: "RestError", code: "UnauthorizedRequestError", statusCode: 401 };

/**
 * Expects at least these fields.
 * @param {Record<string, any>} got
 * @param {object} want
 */
const has = (got, want) => assert.deepEqual(Object.fromEntries(Object.keys(want).map((name) => [name, got[name]])), want);

/**
 * @param {string} keyName
 * @param {AuthorizationRule["accessRights"]} accessRights
 * @returns {AuthorizationRule}
 */
const key = (keyName, accessRights) =>
  ({ claimType: "SharedAccessKey", keyName, accessRights, primaryKey: "p".repeat(43) + "=", secondaryKey: "s".repeat(43) + "=" });

/** @param {AuthorizationRule} rule */
const withKey = (rule) =>
  `Endpoint=sb://${host.address};SharedAccessKeyName=${rule.keyName};SharedAccessKey=${rule.primaryKey};UseDevelopmentEmulator=true`;

const common = { defaultMessageTimeToLive: "P2DT1.5S", autoDeleteOnIdle: "P400D", enableBatchedOperations: false, userMetadata: '<é & "✓">' };
const sentTo = {
  maxSizeInMegabytes: 2048,
  maxMessageSizeInKilobytes: 1024,
  duplicateDetectionHistoryTimeWindow: "PT3M",
  authorizationRules: [key("sender", ["Send"]), key("listener", ["Listen"])],
};
const receivedFrom = { lockDuration: "PT45S", maxDeliveryCount: 3, deadLetteringOnMessageExpiration: true };
const fixedOnceMade = { requiresDuplicateDetection: true, enablePartitioning: true };

// For each kind, the settings that an update may change and those that it may not. None has its default.
const kinds = {
  Queue: [{ ...common, ...sentTo, ...receivedFrom, status: "SendDisabled" }, { ...fixedOnceMade, requiresSession: true }],
  Topic: [{ ...common, ...sentTo, status: "Disabled", supportOrdering: false }, fixedOnceMade],
  Subscription: [
    { ...common, ...receivedFrom, status: "ReceiveDisabled", deadLetteringOnFilterEvaluationExceptions: false },
    { requiresSession: true },
  ],
};

/**
 * Gives the admin client's calls for one kind of entity.
 * @param {string} kind
 */
async function callsFor(kind) {
  const parent = kind === "Subscription" ? [(await admin.createTopic(randomUUID())).name] : [];
  /** @type {(method: string, before?: string[]) => (...args: unknown[]) => any} */
  const call = (method, before = parent) => Reflect.get(admin, method).bind(admin, ...before);
  return {
    create: call(`create${kind}`),
    get: call(`get${kind}`),
    exists: call(`${kind.toLowerCase()}Exists`),
    update: call(`update${kind}`, []),
    remove: call(`delete${kind}`),
    list: call(`list${kind}s`),
    listRuntime: call(`list${kind}sRuntimeProperties`),
  };
}

/** @param {{name?: string, subscriptionName?: string}} entity */
const nameOf = (entity) => entity.name ?? entity.subscriptionName;

for (const [kind, [changeable, fixed]] of Object.entries(kinds)) {
  test(`${kind}: create keeps every setting`, async () => {
    const { create, get, update, list } = await callsFor(kind);
    const [name, settings] = [randomUUID(), { ...changeable, ...fixed }];
    // As in Azure, a partitioned entity has the given size in each of 16 partitions.
    const reported = "enablePartitioning" in fixed ? { ...settings, maxSizeInMegabytes: 16 * sentTo.maxSizeInMegabytes } : settings;
    has(await create(name, settings), reported);
    has(await update(await get(name)), reported);
    has((await collect(list())).find((entity) => nameOf(entity) === name), reported);
  });

  test(`${kind}: update changes every setting`, async () => {
    const { create, get, update } = await callsFor(kind);
    const plain = await create(randomUUID());
    has(await update({ ...plain, ...changeable }), changeable);
    has(await get(nameOf(plain)), changeable);
    await update(plain);
    assert.deepEqual(await get(nameOf(plain)), plain);
  });

  test(`${kind}: pages`, async () => {
    const { create, list, listRuntime } = await callsFor(kind);
    const mine = ["a", "b", "c", "d", "e"].map((letter) => `paged-${kind.toLowerCase()}-${letter}`);
    for (const name of mine) await create(name);
    const all = (await collect(list())).map(nameOf);
    assert.deepEqual(all.filter((name) => name?.startsWith("paged")), mine);
    for (const lister of [list, listRuntime]) {
      const pages = await collect(lister().byPage({ maxPageSize: 2 }));
      assert.deepEqual(pages[0].map(nameOf), all.slice(0, 2));
      assert.deepEqual(pages.flat().map(nameOf), all);
    }
  });

  test(`${kind}: missing, conflicting and invalid`, async () => {
    const { create, get, exists, update, remove } = await callsFor(kind);
    const name = randomUUID();
    const entity = await create(name);
    await assert.rejects(create(name), conflicting);
    await assert.rejects(update({ ...entity, userMetadata: "x".repeat(1025) }), { ...invalid, message: /UserMetadata/ });
    for (const setting of Object.keys(fixed)) {
      await assert.rejects(update({ ...entity, [setting]: true }), { ...invalid, message: /cannot be changed/ });
    }
    assert.equal(await exists(name), true);
    await remove(name);
    assert.equal(await exists(name), false);
    await assert.rejects(get(name), missing);
    await assert.rejects(update(entity), missing);
    await assert.rejects(remove(name), missing);
  });
}

test("a name with slashes", async () => {
  has(await admin.createTopic("a/b"), { name: "a/b" });
  has(await admin.createSubscription("a/b", "s"), { topicName: "a/b", subscriptionName: "s" });
  assert.deepEqual((await collect(admin.listRules("a/b", "s"))).map(nameOf), ["$Default"]);
});

const values = { string: "<é & ✓>", whole: 7, fraction: 0.5, boolean: true };
const sqlParameters = Object.fromEntries(Object.entries(values).map(([name, value]) => [`@${name}`, value]));
const equations = Object.keys(values).map((name) => `[${name}] = @${name}`);

test("every filter and type comes back", async (t) => {
  const { topic } = await setUpTopic(t, { s: {} });
  const action = { sqlExpression: equations.map((equation) => `SET ${equation}`).join("; "), sqlParameters };
  const filters = {
    correlation: {
      ...{ correlationId: "c", messageId: "m", to: "t", replyTo: "r", subject: "s", sessionId: "i", replyToSessionId: "ri" },
      ...{ contentType: "a/b", applicationProperties: { ...values, time: new Date("2024-02-29T01:02:03.004Z") } },
    },
    false: { sqlExpression: "1=0", sqlParameters: undefined },
    sql: { sqlExpression: equations.join(" AND "), sqlParameters },
    true: { sqlExpression: "1=1", sqlParameters: undefined },
  };
  const rules = Object.entries(filters).map(([name, filter]) => ({ name, filter, action }));
  for (const rule of rules) {
    has(await admin.createRule(topic, "s", rule.name, rule.filter, action), rule);
    has(await admin.getRule(topic, "s", rule.name), rule);
  }
  const pages = await collect(admin.listRules(topic, "s").byPage({ maxPageSize: 2 }));
  assert.equal(pages.length, 3);
  const first = { name: "$Default", filter: filters.true, action: { sqlExpression: undefined, sqlParameters: undefined } };
  assert.deepEqual(pages.flat(), [first, ...rules]);
});

test("rules take effect", async (t) => {
  const { client, topic, sender } = await setUpTopic(t, {});
  const filter = { sqlExpression: "n > @n", sqlParameters: { "@n": 1 } };
  await admin.createSubscription(topic, "s", { defaultRuleOptions: { name: "r", filter, action: { sqlExpression: "SET n = n * 10" } } });
  /** @param {number[]} numbers */
  const publish = (...numbers) => sender.sendMessages(numbers.map((n) => message(`${n}`, { applicationProperties: { n } })));
  const receiver = client.createReceiver(topic, "s");
  await publish(1, 2);
  assert.deepEqual((await next(receiver, "2")).applicationProperties, { n: 20, RuleName: "r" });

  // The SDK labels the filter's 3 a double, and sends the message's 3 as an integer.
  await admin.updateRule(topic, "s", { ...(await admin.getRule(topic, "s", "r")), filter: { applicationProperties: { n: 3 } }, action: {} });
  await publish(3, 4);
  await peek(receiver, "2", "3");
});

test("a missing, conflicting or invalid rule", async (t) => {
  const { topic } = await setUpTopic(t, { s: {} });
  const rule = await admin.createRule(topic, "s", "r", { subject: "a" });
  await assert.rejects(admin.createRule(topic, "s", "r", { subject: "b" }), conflicting);
  await assert.rejects(admin.createRule(topic, "s", "bad", { sqlExpression: "n >" }), invalid);
  assert.equal(await admin.ruleExists(topic, "s", "r"), true);
  await admin.deleteRule(topic, "s", "r");
  assert.equal(await admin.ruleExists(topic, "s", "r"), false);
  await assert.rejects(admin.getRule(topic, "s", "r"), missing);
  await assert.rejects(admin.updateRule(topic, "s", rule), missing);
  await assert.rejects(admin.deleteRule(topic, "s", "r"), missing);
});

// A send that crossed a detach would wait out the SDK's 60 seconds, so only the receiver is detached.
test("a sender and a subscriber outlive an update", async (t) => {
  const { queue, sender, receiver } = await setUp(t);
  const handler = subscribe(receiver);
  await sender.sendMessages(message("before"));
  (await handler.next("before")).finish();
  await untilEmpty(receiver);

  await admin.updateQueue({ ...(await admin.getQueue(queue)), userMetadata: "updated" });
  assert.match((await handler.failure()).error.message, /updated/);
  await sender.sendMessages(message("after"));
  (await handler.next("after")).finish();
  await untilEmpty(receiver);
});

test("forwarding", async (t) => {
  const [{ client, queue, receiver }, graveyard] = [await setUp(t), await setUp(t)];
  await admin.createTopic("middle");
  const subscription = await admin.createSubscription("middle", "s", { forwardTo: queue });
  const source = await admin.createQueue("source", { forwardTo: "middle" });
  const target = await admin.updateQueue({ ...(await admin.getQueue(queue)), forwardDeadLetteredMessagesTo: graveyard.queue });
  assert.deepEqual(
    [source.forwardTo, subscription.forwardTo, target.forwardDeadLetteredMessagesTo].map((url) => new URL(url ?? "").pathname),
    ["/middle", `/${queue}`, `/${graveyard.queue}`],
  );
  await client.createSender("source").sendMessages(message("a"));
  await receiver.deadLetterMessage(await next(receiver, "a"));
  await receive(graveyard.receiver, "a");
});

test("counts of a queue", async (t) => {
  const { queue, sender, receiver } = await setUp(t);
  await sender.sendMessages(messages("a", "b", "c", "d", "e"));
  await sender.scheduleMessages(message("later"), new Date(Date.now() + hour));
  for (const received of await receive(receiver, "a", "b")) await receiver.deadLetterMessage(received);
  const runtime = await admin.getQueueRuntimeProperties(queue);
  has(runtime, { activeMessageCount: 3, deadLetterMessageCount: 2, scheduledMessageCount: 1, totalMessageCount: 6 });
  has(runtime, { transferMessageCount: 0, transferDeadLetterMessageCount: 0 });
  assert.ok(runtime.sizeInBytes);
  assert.ok(runtime.createdAt.getFullYear() > 2020 && runtime.createdAt <= runtime.accessedAt);
});

test("counts of a topic", async (t) => {
  const { topic, sender } = await setUpTopic(t, { first: {}, second: {} });
  await admin.createRule(topic, "first", "r", { subject: "s" });
  await sender.sendMessages(messages("a", "b", "c"));
  await sender.scheduleMessages(message("later"), new Date(Date.now() + hour));
  const counts = { subscriptionCount: 2, scheduledMessageCount: 1, sqlFilterCount: 2, correlationFilterCount: 1 };
  has(await admin.getTopicRuntimeProperties(topic), counts);
  has(await admin.getSubscriptionRuntimeProperties(topic, "second"), { activeMessageCount: 3, totalMessageCount: 3 });
});

test("the namespace", async () => {
  const { name, messagingSku, createdAt, modifiedAt } = await admin.getNamespaceProperties();
  assert.ok(name);
  assert.match(messagingSku, /^(Standard|Premium)$/);
  assert.ok(createdAt <= modifiedAt);
});

test("a key of one queue", async (t) => {
  const [{ queue, receiver }, other] = [await setUp(t), await setUp(t)];
  const rule = key("sender", ["Send"]);
  const guarded = await admin.updateQueue({ ...(await admin.getQueue(queue)), authorizationRules: [rule] });
  const client = connect(t, withKey(rule));
  await client.createSender(queue).sendMessages(message("a"));
  await failsWith(client.createReceiver(queue).receiveMessages(1), "UnauthorizedAccess");
  await failsWith(client.createSender(other.queue).sendMessages(message("b")), "UnauthorizedAccess");
  await assert.rejects(manage(withKey(rule)).deleteQueue(queue), unauthorized);

  await admin.updateQueue({ ...guarded, authorizationRules: [] });
  await failsWith(connect(t, withKey(rule)).createSender(queue).sendMessages(message("c")), "UnauthorizedAccess");
  await peek(receiver, "a");
});

test("a wrong key", async () => {
  const stranger = manage(host.connectionString.replace("SharedAccessKey=", "SharedAccessKey=x"));
  await assert.rejects(stranger.createQueue("intruder"), unauthorized);
  await assert.rejects(collect(stranger.listQueues()), unauthorized);
  assert.equal(await admin.queueExists("intruder"), false);
});
