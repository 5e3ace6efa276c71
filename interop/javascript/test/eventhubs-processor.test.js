import assert from "node:assert/strict";
import { test } from "node:test";
import { earliestEventPosition, EventHubConsumerClient } from "@azure/event-hubs";
import { BlobCheckpointStore } from "@azure/eventhubs-checkpointstore-blob";
import { minute, until } from "./app.js";
import { startAzurite } from "./azurite.js";
import { host } from "./host.js";
import { bodiesOf, closing, events, partitions, setUp } from "./hubs.js";

/** @type {import("@azure/event-hubs").LoadBalancingOptions} */
const loadBalancingOptions = { strategy: "greedy", updateIntervalInMs: 200, partitionOwnershipExpirationIntervalInMs: 5000 };

/**
 * When a link is stolen during a handler, the SDK attaches again and never clears
 * the timer that renews the first link's token. It would keep this process alive.
 * @param {import("node:test").TestContext} t
 */
function ignoreLongTimers(t) {
  const start = setTimeout;
  /** @param {Parameters<typeof start>} args */
  const startWeakly = (...args) => (Number(args[1]) > 10 * minute ? start(...args).unref() : start(...args));
  t.mock.method(globalThis, "setTimeout", startWeakly);
}

test("two processors share the partitions, and resume from checkpoints in Azurite", async (t) => {
  ignoreLongTimers(t);
  const { containerClient } = await (await startAzurite(t)).blobs.createContainer("checkpoints");
  const store = new BlobCheckpointStore(containerClient);
  const { name, producer } = await setUp(t);
  /** @type {[number[], unknown[][], (Error & {code?: string})[]]} */
  const [sent, handledByEach, errors] = [[], [], []];

  function startProcessor() {
    const client = closing(t, new EventHubConsumerClient("billing", host.connectionString, name, store, { loadBalancingOptions }));
    /** @type {unknown[]} */
    const handled = [];
    handledByEach.push(handled);
    client.subscribe(
      {
        async processEvents(batch, context) {
          handled.push(...bodiesOf(batch));
          if (batch.length > 0) await context.updateCheckpoint(batch[batch.length - 1]);
        },
        processError: async (error) => void errors.push(error),
      },
      { startPosition: earliestEventPosition, maxBatchSize: 100 },
    );
    /** @param {number[]} round */
    const share = (round) => round.filter((id) => handled.includes(id)).length;
    return { handled, share, close: () => client.close() };
  }

  /** Sends one event to each partition. */
  async function sendRound() {
    const round = partitions.map((_, i) => sent.length + i);
    sent.push(...round);
    await Promise.all(partitions.map((partitionId, i) => producer.sendBatch(events(round[i]), { partitionId })));
    return round;
  }

  /**
   * Keeps events flowing while partitions change hands, and misses none.
   * @param {(round: number[]) => boolean} condition
   */
  const sendUntil = (condition) =>
    until(async () => {
      const round = await sendRound();
      await until(() => round.every((id) => handledByEach.flat().includes(id)));
      return condition(round);
    });

  const a = startProcessor();
  await sendUntil((round) => a.share(round) === 4);
  const b = startProcessor();
  await sendUntil((round) => a.share(round) === 2 && b.share(round) === 2);
  await a.close();
  await sendUntil((round) => b.share(round) === 4);
  await until(async () => {
    const checkpoints = await store.listCheckpoints(producer.fullyQualifiedNamespace, name, "billing");
    return checkpoints.filter((c) => c.sequenceNumber === sent.length / 4 - 1).length === 4;
  });
  await b.close();

  const unread = [...(await sendRound()), ...(await sendRound())];
  const c = startProcessor();
  await until(() => c.share(unread) === unread.length);
  await c.close();
  assert.deepEqual(c.handled.map(Number).sort((x, y) => x - y), unread);
  assert.deepEqual(errors.filter((error) => error.code !== "ReceiverDisconnectedError"), []);
});
