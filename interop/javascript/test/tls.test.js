import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { connect, message, setUp } from "./app.js";
import { host, tlsConnectionString } from "./host.js";

test("without the CA", async (t) => {
  const { sender } = await setUp(t, {}, connect(t, tlsConnectionString));
  await assert.rejects(sender.sendMessages(message("a")), /certificate/);
});

// Node reads NODE_EXTRA_CA_CERTS only as it starts, and the CA is as new as the host.
for (const file of ["trusting.js", "eventhubs-trusting.js"]) {
  test(`with the CA: ${file}`, async (t) => {
    const child = spawn(process.execPath, ["--test-reporter=spec", fileURLToPath(new URL(file, import.meta.url))], {
      env: { NODE_EXTRA_CA_CERTS: host.caFile, PEEKLOCK_GREETING: JSON.stringify(host) },
      stdio: ["ignore", "pipe", "inherit"],
      signal: t.signal,
    });
    const [report, [status]] = await Promise.all([text(child.stdout), once(child, "exit")]);
    assert.equal(status, 0, report);
    assert.match(report, /pass [1-9]/);
  });
}
