// Event Hubs' clients as production code makes them. tls.test.js runs this in a process that trusts the host's CA.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { test } from "node:test";
import { EventHubProducerClient, parseEventHubConnectionString } from "@azure/event-hubs";
import WebSocket from "ws";
import { hour } from "./app.js";
import { host, tlsConnectionString } from "./host.js";
import { clientsOf, closing, counts, createHub, events, noRetries } from "./hubs.js";

const namespace = new URL(parseEventHubConnectionString(tlsConnectionString).endpoint).host;

/** @param {string} token */
const credential = (token) => ({ getToken: async () => ({ token, expiresOnTimestamp: Date.now() + hour }) });

for (const [transport, options] of Object.entries({ TLS: {}, WebSockets: { webSocketOptions: { webSocket: WebSocket } } })) {
  test(`${transport} with a key, a token and a foreign token`, async (t) => {
    const { name, producer, read } = clientsOf(t, await createHub(), tlsConnectionString, options);
    /** @param {string} token */
    const bearing = (token) => closing(t, new EventHubProducerClient(namespace, name, credential(token), { ...noRetries, ...options }));
    const body = randomBytes(200 << 10); // many frames and TLS records
    await producer.sendBatch(events(body), { partitionId: "0" });
    await assert.rejects(bearing(host.foreignToken).sendBatch(events("a"), { partitionId: "0" }), { code: "UnauthorizedError" });
    await bearing(host.token).sendBatch(events("b"), { partitionId: "0" });
    assert.deepEqual(await read().bodies(2), [body, "b"]);
    assert.deepEqual(await counts(bearing(host.token)), [2, 0, 0, 0]);
  });
}
