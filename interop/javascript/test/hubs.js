// What the tests of Event Hubs do again and again with its SDK.
import { randomUUID } from "node:crypto";
import { earliestEventPosition, EventHubConsumerClient, EventHubProducerClient } from "@azure/event-hubs";
import { until } from "./app.js";
import { api, host } from "./host.js";

/** @import { TestContext } from "node:test" */
/** @import { LastEnqueuedEventProperties, ReceivedEventData, SubscribeOptions } from "@azure/event-hubs" */

export const partitions = ["0", "1", "2", "3"];

/** Without retries, a call's error is the server's answer. */
export const noRetries = { retryOptions: { maxRetries: 0 } };

/**
 * @template {{close(): Promise<void>}} Client
 * @param {TestContext} t
 * @param {Client} client
 */
export function closing(t, client) {
  t.after(() => client.close());
  return client;
}

/**
 * Makes clients of a hub, which need not exist.
 * @param {TestContext} t
 * @param {string} name
 */
export function clientsOf(t, name, connectionString = host.connectionString, options = {}) {
  const consumer = (group = "$Default") =>
    closing(t, new EventHubConsumerClient(group, connectionString, name, { ...noRetries, ...options }));
  return {
    name,
    consumer,
    producer: closing(t, new EventHubProducerClient(connectionString, name, { ...noRetries, ...options })),
    /**
     * Reads partition 0 from its start, unless told otherwise.
     * @param {SubscribeOptions & {partition?: string, group?: string}} how
     */
    read: ({ partition = "0", group, ...how } = {}) => subscribe(consumer(group), partition, how),
  };
}

/** Creates a hub of four partitions, with the group "billing". */
export async function createHub() {
  const name = randomUUID();
  await api("POST", "/eventhubs", { name, partitionCount: partitions.length, consumerGroups: ["billing"] });
  return name;
}

/** @param {TestContext} t */
export const setUp = async (t) => clientsOf(t, await createHub());

/** @param {unknown[]} bodies */
export const events = (...bodies) => bodies.map((body) => ({ body }));

/** @param {{body: unknown}[]} received */
export const bodiesOf = (received) => received.map((event) => event.body);

/**
 * Subscribes to one partition, and lets the test wait for events or an error.
 * @param {EventHubConsumerClient} client
 * @param {string} partition
 * @param {SubscribeOptions} options
 */
function subscribe(client, partition, options) {
  /** @type {[ReceivedEventData[], Error[]]} */
  const [received, errors] = [[], []];
  const reader = {
    close: () => client.close(),
    /** @type {LastEnqueuedEventProperties | undefined} what the SDK last knew of the partition's end */
    lastEnqueued: undefined,
    async take(count = 1) {
      await until(() => received.length >= count || errors.length > 0);
      if (received.length < count) throw errors[0];
      return received.splice(0, count);
    },
    bodies: async (count = 1) => bodiesOf(await reader.take(count)),
  };
  client.subscribe(
    partition,
    {
      async processEvents(batch, context) {
        received.push(...batch);
        reader.lastEnqueued = context.lastEnqueuedEventProperties;
      },
      processError: async (error) => void errors.push(error),
    },
    { startPosition: earliestEventPosition, maxBatchSize: 100, ...options },
  );
  return reader;
}

/**
 * Says how many events each partition has been given.
 * @param {EventHubProducerClient} producer
 */
export const counts = (producer) =>
  Promise.all(partitions.map(async (id) => (await producer.getPartitionProperties(id)).lastEnqueuedSequenceNumber + 1));

/**
 * Returns the events of each partition.
 * @param {ReturnType<typeof clientsOf>} hub
 */
export async function readAll(hub) {
  const held = await counts(hub.producer);
  return Promise.all(partitions.map((partition, i) => (held[i] ? hub.read({ partition }).take(held[i]) : [])));
}

/**
 * Waits until the server has that many readers of the hub, since the SDK does not announce an attach.
 * @param {string} name
 */
export const untilReaders = (name, count = 1) =>
  until(async () => (await api("GET", `/eventhub?hub=${name}`)).readers === count);
