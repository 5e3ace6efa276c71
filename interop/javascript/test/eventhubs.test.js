import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { describe, test } from "node:test";
import { EventHubBufferedProducerClient, latestEventPosition } from "@azure/event-hubs";
import { hour, minute, until } from "./app.js";
import { advance, control, host } from "./host.js";
import { bodiesOf, clientsOf, closing, counts, events, noRetries, partitions, readAll, setUp, untilReaders } from "./hubs.js";

const first = { partitionId: "0" };
const keys = ["a", "device-1", "0123456789abc", "é"];

describe("sending", () => {
  test("to a partition", async (t) => {
    const { producer, read } = await setUp(t);
    await producer.sendBatch(events("a", "b"), { partitionId: "2" });
    await producer.sendBatch(events("c"), { partitionId: "2" });
    const received = await read({ partition: "2" }).take(3);
    assert.deepEqual(received.map((e) => [e.sequenceNumber, e.body]), [[0, "a"], [1, "b"], [2, "c"]]);
    assert.deepEqual(await counts(producer), [0, 0, 3, 0]);
  });

  test("whole batches go round the partitions", async (t) => {
    const { producer } = await setUp(t);
    for (let i = 0; i < 8; i++) await producer.sendBatch(events(1, 2, 3));
    assert.deepEqual(await counts(producer), [6, 6, 6, 6]);
  });

  test("a key keeps to one partition, in order", async (t) => {
    const hub = await setUp(t);
    for (const round of [1, 2]) {
      for (const partitionKey of keys) await hub.producer.sendBatch(events(round), { partitionKey });
    }
    assert.deepEqual((await readAll(hub)).map((held) => held.map((e) => `${e.partitionKey} ${e.body}`)), [
      ["device-1 1", "0123456789abc 1", "device-1 2", "0123456789abc 2"],
      ["é 1", "é 2"],
      ["a 1", "a 2"],
      [],
    ]);
  });

  // Its hash is not the service's, so these are not the partitions of the test above.
  test("a buffered producer chooses a key's partition itself", async (t) => {
    const hub = await setUp(t);
    /** @type {Error[]} */
    const failures = [];
    /** @type {import("@azure/event-hubs").EventHubBufferedProducerClientOptions} */
    const options = { ...noRetries, maxWaitTimeInMs: 20, onSendEventsErrorHandler: ({ error }) => void failures.push(error) };
    const buffered = closing(t, new EventHubBufferedProducerClient(host.connectionString, hub.name, options));
    for (const partitionKey of keys) await buffered.enqueueEvents(events(`${partitionKey} 1`, `${partitionKey} 2`), { partitionKey });
    await buffered.flush();
    assert.deepEqual(failures, []);
    assert.deepEqual((await readAll(hub)).map(bodiesOf), [
      ["a 1", "a 2", "device-1 1", "device-1 2", "é 1", "é 2"],
      [],
      [],
      ["0123456789abc 1", "0123456789abc 2"],
    ]);
  });

  test("a batch filled to the advertised limit is accepted", async (t) => {
    const { producer, read } = await setUp(t);
    const batch = await producer.createBatch(first);
    assert.equal(batch.maxSizeInBytes, 1 << 20);
    const sent = [];
    for (const size of [2000, 100, 1]) {
      for (let body; batch.tryAdd({ body: (body = randomBytes(size)) }); ) sent.push(body);
    }
    await producer.sendBatch(batch);
    assert.deepEqual(await read().bodies(sent.length), sent);
  });

  test("too much is refused whole", async (t) => {
    const { producer } = await setUp(t);
    await assert.rejects(producer.sendBatch(events("a", Buffer.alloc(1 << 20)), first), { code: "MessageTooLargeError" });
    await producer.sendBatch(events("b"), first);
    assert.deepEqual(await counts(producer), [1, 0, 0, 0]);
  });

  test("bodies, fields and properties come back as sent", async (t) => {
    const { producer, read } = await setUp(t);
    const bodies = ["héllo ✓", 7, false, null, { lines: ["é", null] }, Buffer.from([0, 1, 254, 255])];
    const properties = { text: "✓", yes: true, none: null, small: -1, large: 2 ** 50, part: 0.1 };
    const full = { body: "x", messageId: "m", correlationId: "c", contentType: "text/plain", properties };
    await producer.sendBatch([...events(...bodies), full], first);
    const received = await read().take(bodies.length + 1);
    const last = received.pop();
    assert.deepEqual(bodiesOf(received), bodies);
    assert.deepEqual({ ...last }, { ...last, ...full });
  });

  test("AMQP values, sequences, annotations and footers come back as sent", async (t) => {
    const { producer, read } = await setUp(t);
    const value = { bodyType: "value", body: { a: 1, b: "x" }, footer: { sum: "f" } };
    const sequence = { bodyType: "sequence", body: [[1, "two"], [3.5]], messageAnnotations: { mine: "m" } };
    await producer.sendBatch([value, sequence], first);
    const [a, b] = (await read().take(2)).map((event) => ({ ...event.getRawAmqpMessage(), body: event.body }));
    assert.deepEqual([a.bodyType, a.body, a.footer], ["value", value.body, value.footer]);
    assert.deepEqual([b.bodyType, b.body, b.messageAnnotations?.mine], ["sequence", sequence.body, "m"]);
  });
});

describe("receiving", () => {
  test("each group reads everything", async (t) => {
    const { producer, read } = await setUp(t);
    await producer.sendBatch(events("a", "b"), first);
    for (const group of ["$Default", "billing", "BILLING"]) assert.deepEqual(await read({ group }).bodies(2), ["a", "b"]);
  });

  test("from an offset, a sequence number or a time", async (t) => {
    const { producer, read } = await setUp(t);
    const all = read({ group: "billing" });
    const sent = [];
    for (const body of ["a", "b", "c"]) {
      await producer.sendBatch(events(body), first);
      const [event] = await all.take();
      sent.push(event);
      await until(() => Date.now() > Number(event.enqueuedTimeUtc) + 1); // so that the times differ
    }
    const { offset, sequenceNumber, enqueuedTimeUtc } = sent[1];
    /** @type {[import("@azure/event-hubs").EventPosition, string][]} */
    const cases = [
      [{ offset }, "c"],
      [{ offset, isInclusive: true }, "b"],
      [{ sequenceNumber }, "c"],
      [{ sequenceNumber, isInclusive: true }, "b"],
      [{ enqueuedOn: enqueuedTimeUtc }, "c"],
      [{ enqueuedOn: new Date(Date.now() - hour) }, "a"],
    ];
    for (const [startPosition, expected] of cases) {
      const reader = read({ startPosition });
      assert.deepEqual(await reader.bodies(), [expected], JSON.stringify(startPosition));
      await reader.close();
    }
  });

  test("from the end", async (t) => {
    const { name, producer, read } = await setUp(t);
    await producer.sendBatch(events("before"), first);
    const reader = read({ startPosition: latestEventPosition });
    await untilReaders(name);
    await producer.sendBatch(events("after"), first);
    assert.deepEqual(await reader.bodies(), ["after"]);
  });

  test("an owner level puts out readers that are not above it, in its group alone", async (t) => {
    const { producer, read } = await setUp(t);
    /** @param {ReturnType<typeof read>} reader */
    const disconnected = (reader) => assert.rejects(reader.take(), { code: "ReceiverDisconnectedError" });
    await producer.sendBatch(events("a"), first);
    const bystander = read({ group: "billing" });
    let holder = read();
    await Promise.all([bystander.take(), holder.take()]);
    for (const ownerLevel of [1, 2, 2]) {
      const newcomer = read({ ownerLevel });
      await newcomer.take();
      await disconnected(holder);
      await holder.close();
      holder = newcomer;
    }
    await disconnected(read({ ownerLevel: 1 }));
    await disconnected(read());
    await producer.sendBatch(events("b"), first);
    assert.deepEqual([await holder.bodies(), await bystander.bodies()], [["b"], ["b"]]);
  });

  test("properties of the hub and its partitions, asked for and tracked", async (t) => {
    const { name, producer, consumer, read } = await setUp(t);
    const hub = await consumer().getEventHubProperties();
    assert.deepEqual([hub.name, hub.partitionIds, hub.isGeoDrEnabled], [name, partitions, false]);
    assert.ok(Math.abs(Number(hub.createdOn) - Date.now()) < minute);
    const empty = await producer.getPartitionProperties("0");
    assert.deepEqual([empty.isEmpty, empty.lastEnqueuedSequenceNumber, empty.lastEnqueuedOffset], [true, -1, "-1"]);

    await producer.sendBatch(events("a", "b", "c"), first);
    const reader = read({ trackLastEnqueuedEventProperties: true });
    const last = (await reader.take(3))[2];
    const { retrievedOn, ...tracked } = reader.lastEnqueued ?? {};
    assert.deepEqual(tracked, { sequenceNumber: 2, offset: last.offset, enqueuedOn: last.enqueuedTimeUtc });
    assert.ok(retrievedOn && retrievedOn >= last.enqueuedTimeUtc);
    assert.deepEqual(await producer.getPartitionProperties("0"), {
      eventHubName: name,
      partitionId: "0",
      isEmpty: false,
      beginningSequenceNumber: 0,
      lastEnqueuedSequenceNumber: 2,
      lastEnqueuedOffset: last.offset,
      lastEnqueuedOnUtc: last.enqueuedTimeUtc,
    });
  });
});

describe("refusals", () => {
  test("a missing hub or group", async (t) => {
    const notFound = { code: "MessagingEntityNotFoundError" };
    const missing = clientsOf(t, "missing");
    await assert.rejects(missing.producer.sendBatch(events("a")), notFound);
    await assert.rejects(missing.producer.getEventHubProperties(), notFound);
    await assert.rejects(missing.read().take(), notFound);
    await assert.rejects((await setUp(t)).read({ group: "missing" }).take(), notFound);
  });

  test("a missing partition, or a start past the end", async (t) => {
    const { producer, read } = await setUp(t);
    const outOfRange = { code: "ArgumentOutOfRangeError" };
    await assert.rejects(producer.sendBatch(events("a"), { partitionId: "4" }), outOfRange);
    await assert.rejects(producer.getPartitionProperties("4"), outOfRange);
    await assert.rejects(read({ partition: "4" }).take(), outOfRange);
    await assert.rejects(read({ startPosition: { sequenceNumber: 7 } }).take(), { code: "ArgumentError" });
  });

  test("a wrong key", async (t) => {
    const hub = await setUp(t);
    const stranger = clientsOf(t, hub.name, host.connectionString.replace(/SharedAccessKey=[^;]+/, "SharedAccessKey=wrong"));
    const unauthorized = { code: "UnauthorizedError" };
    await assert.rejects(stranger.producer.sendBatch(events("a")), unauthorized);
    await assert.rejects(stranger.producer.getEventHubProperties(), unauthorized);
    await assert.rejects(stranger.read().take(), unauthorized);
    assert.deepEqual(await counts(hub.producer), [0, 0, 0, 0]);
  });
});

test("a reader goes on after a restart, and gets nothing twice", async (t) => {
  const retryOptions = { maxRetries: 100, retryDelayInMs: 50 };
  const { name } = await setUp(t);
  const { producer, read } = clientsOf(t, name, host.connectionString, { retryOptions });
  await producer.sendBatch(events("a"), first);
  const reader = read({ maxWaitTimeInSeconds: 0.1 }); // the SDK reconnects only when a wait ends
  await reader.take();
  await control("/stop");
  await control("/start");
  await producer.sendBatch(events("b"), first);
  assert.deepEqual(await reader.bodies(), ["b"]);
});

test("events past the retention go, and their numbers are not used again", async (t) => {
  const { producer, read } = await setUp(t);
  await producer.sendBatch(events("old"), first);
  await advance(48 * hour);
  await until(async () => (await producer.getPartitionProperties("0")).isEmpty);
  await producer.sendBatch(events("new"), first);
  const [event] = await read().take();
  assert.deepEqual([event.sequenceNumber, event.body], [1, "new"]);
});
