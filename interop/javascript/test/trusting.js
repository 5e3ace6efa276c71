// Clients as production code makes them. tls.test.js runs this in a process that trusts the host's CA.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { test } from "node:test";
import { parseServiceBusConnectionString, ServiceBusAdministrationClient, ServiceBusClient } from "@azure/service-bus";
import WebSocket from "ws";
import { failsWith, hour, message, next, peek, setUp } from "./app.js";
import { host, tlsConnectionString } from "./host.js";

const namespace = new URL(parseServiceBusConnectionString(tlsConnectionString).endpoint).host;
const retryOptions = { maxRetries: 0 };

/** @param {string} token */
const credential = (token) => ({ getToken: async () => ({ token, expiresOnTimestamp: Date.now() + hour }) });

for (const [transport, options] of Object.entries({
  TLS: { retryOptions },
  WebSockets: { retryOptions, webSocketOptions: { webSocket: WebSocket } },
})) {
  for (const [proof, connect] of Object.entries({
    key: () => new ServiceBusClient(tlsConnectionString, options),
    token: () => new ServiceBusClient(namespace, credential(host.token), options),
  })) {
    test(`${transport} with a ${proof}`, async (t) => {
      const client = connect();
      t.after(() => client.close());
      const { sender, receiver } = await setUp(t, {}, client);
      const body = randomBytes(200 << 10); // many frames and TLS records
      await sender.sendMessages(message("a", { body }));
      const received = await next(receiver, "a");
      assert.deepEqual(received.body, body);
      await receiver.renewMessageLock(received);
      await receiver.completeMessage(received);
      await peek(receiver);
    });
  }

  test(`${transport} with a foreign token`, async (t) => {
    const { queue, receiver } = await setUp(t);
    const stranger = new ServiceBusClient(namespace, credential(host.foreignToken), options);
    t.after(() => stranger.close());
    await failsWith(stranger.createSender(queue).sendMessages(message("a")), "UnauthorizedAccess");
    await peek(receiver);
  });
}

test("management with a key, a token and a foreign token", async () => {
  const byKey = new ServiceBusAdministrationClient(tlsConnectionString, { retryOptions });
  const byToken = new ServiceBusAdministrationClient(namespace, credential(host.token), { retryOptions });
  const stranger = new ServiceBusAdministrationClient(namespace, credential(host.foreignToken), { retryOptions });
  await byKey.createQueue("target");
  await byToken.createQueue("source", { forwardTo: "target" }); // sends a second token, for the target
  await assert.rejects(stranger.deleteQueue("source"), { code: "UnauthorizedRequestError" });
  assert.match((await byKey.getQueue("source")).forwardTo ?? "", /\/target$/);
});
