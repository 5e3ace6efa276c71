// What the tests do again and again with the SDK.
import assert from "node:assert/strict";
import { EventEmitter, on } from "node:events";
import { setTimeout } from "node:timers/promises";
import { ServiceBusClient } from "@azure/service-bus";
import Long from "long";
import { control, host, nanoseconds } from "./host.js";

/** @import { TestContext } from "node:test" */
/** @import { ProcessErrorArgs, RetryOptions, ServiceBusErrorCode, SubscribeOptions } from "@azure/service-bus" */
/** @import { ServiceBusReceivedMessage as Received, ServiceBusReceiver as Receiver } from "@azure/service-bus" */

export const minute = 60_000;
export const hour = 60 * minute;

// The server's clock also runs by itself, so tests use the longest lock and stay
// a minute clear of each deadline.
export const lockDuration = 5 * minute;
export const mostOfALock = lockDuration - minute;

let entities = 0;

/**
 * Without retries, a call's error is the server's answer.
 * @param {TestContext} t
 * @param {RetryOptions} retryOptions
 */
export function connect(t, connectionString = host.connectionString, retryOptions = { maxRetries: 0 }) {
  const client = new ServiceBusClient(connectionString, { retryOptions });
  t.after(() => client.close());
  return client;
}

/**
 * Creates a queue, with a client of it.
 * @param {TestContext} t
 * @param {object} [config] the fields of broker.QueueConfig
 */
export async function setUp(t, config = {}, client = connect(t)) {
  const queue = `queue-${++entities}`;
  await control("/queue", { Name: queue, Config: { LockDuration: nanoseconds(lockDuration), ...config } });
  return { client, queue, sender: client.createSender(queue), receiver: client.createReceiver(queue) };
}

/**
 * Creates a topic, with a client of it.
 * @param {TestContext} t
 * @param {Record<string, object>} subscriptions the fields of broker.SubscriptionConfig, by name
 */
export async function setUpTopic(t, subscriptions) {
  const topic = `topic-${++entities}`;
  await control("/topic", { Name: topic });
  for (const [Name, config] of Object.entries(subscriptions)) {
    await control("/subscription", { Topic: topic, Name, Config: { LockDuration: nanoseconds(lockDuration), ...config } });
  }
  const client = connect(t);
  return { client, topic, sender: client.createSender(topic) };
}

/**
 * @param {string} messageId
 * @param {Partial<import("@azure/service-bus").ServiceBusMessage>} [fields]
 */
export const message = (messageId, fields) => ({ messageId, body: `body of ${messageId}`, ...fields });

/** @param {string[]} ids */
export const messages = (...ids) => ids.map((id) => message(id));

/**
 * @param {string} sessionId
 * @param {string[]} ids
 */
export const inSession = (sessionId, ...ids) => ids.map((id) => message(id, { sessionId }));

/** @param {Received[]} received */
export const idsOf = (received) => received.map((m) => m.messageId);

/**
 * Expects the next messages to have these ids. It asks for one at a time, because
 * the SDK drains after a short batch, and closes the link if that takes 200 ms.
 * @param {Receiver} receiver
 * @param {string[]} ids
 */
export async function receive(receiver, ...ids) {
  const received = [];
  for (const id of ids) {
    const batch = await receiver.receiveMessages(1);
    assert.deepEqual(idsOf(batch), [id]);
    received.push(...batch);
  }
  return received;
}

/**
 * Expects the next message to have this id. This SDK's count is of earlier deliveries.
 * @param {Receiver} receiver
 * @param {string} id
 */
export async function next(receiver, id, deliveryCount = 0) {
  const [received] = await receive(receiver, id);
  assert.equal(received.deliveryCount, deliveryCount);
  return received;
}

/**
 * Expects these ids to be all that the receiver can see.
 * @param {Receiver} receiver
 * @param {string[]} ids
 */
export async function peek(receiver, ...ids) {
  const peeked = await receiver.peekMessages(ids.length + 10, { fromSequenceNumber: Long.ZERO });
  assert.deepEqual(idsOf(peeked), ids);
  return peeked;
}

/** @param {Received} received */
export const numberOf = (received) => received.sequenceNumber ?? assert.fail("no sequence number");

/**
 * @param {Promise<unknown>} call
 * @param {ServiceBusErrorCode} code
 */
export const failsWith = (call, code, text = /./) => assert.rejects(call, { name: "ServiceBusError", code, message: text });

/**
 * Subscribes, and lets the test wait for each call of a handler. A message's
 * handler runs until the test ends it with `finish`.
 * @param {Receiver} receiver
 * @param {SubscribeOptions} [options]
 */
export function subscribe(receiver, options) {
  const calls = new EventEmitter();
  const deliveries = on(calls, "delivery");
  const failures = on(calls, "failure");
  receiver.subscribe(
    {
      processMessage: (received) =>
        new Promise((finish, fail) => calls.emit("delivery", { message: received, finish, fail })),
      processError: async (failure) => void calls.emit("failure", failure),
    },
    options,
  );
  return {
    /**
     * @param {string} id
     * @returns {Promise<{message: Received, finish: () => void, fail: (error: Error) => void}>}
     */
    async next(id, deliveryCount = 0) {
      const [delivery] = (await deliveries.next()).value;
      assert.deepEqual([delivery.message.messageId, delivery.message.deliveryCount], [id, deliveryCount]);
      return delivery;
    },
    /** @returns {Promise<ProcessErrorArgs>} */
    failure: async () => (await failures.next()).value[0],
  };
}

/**
 * Waits for what the SDK does in the background and does not announce.
 * @param {() => boolean | Promise<boolean>} condition
 */
export async function until(condition) {
  const deadline = performance.now() + minute;
  while (!(await condition())) {
    assert.ok(performance.now() < deadline, `never true: ${condition}`);
    await setTimeout(5);
  }
}

/** @param {Receiver} receiver */
export const untilEmpty = (receiver) =>
  until(async () => (await receiver.peekMessages(1, { fromSequenceNumber: Long.ZERO })).length === 0);

/**
 * @template T
 * @param {AsyncIterable<T>} iterable
 */
export async function collect(iterable) {
  const all = [];
  for await (const item of iterable) all.push(item);
  return all;
}
