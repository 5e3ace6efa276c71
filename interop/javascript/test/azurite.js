// Azurite's blob service, in memory and on a free port of loopback.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { mkdtemp, rm } from "node:fs/promises";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { BlobServiceClient } from "@azure/storage-blob";

/** @import { TestContext } from "node:test" */

const account = "devstoreaccount1";
const program = createRequire(import.meta.url).resolve("azurite/dist/src/blob/main.js");

/**
 * Starts an empty storage account, which ends with the test.
 * @param {TestContext} t
 * @returns {Promise<{ connectionString: string, blobs: BlobServiceClient }>}
 */
export async function startAzurite(t) {
  const key = randomBytes(32).toString("base64");
  const cwd = await mkdtemp(join(tmpdir(), "peeklock-azurite-"));
  const flags = ["--inMemoryPersistence", "--disableTelemetry", "--skipApiVersionCheck", "--silent"];
  const child = spawn(process.execPath, [program, "--blobHost", "127.0.0.1", "--blobPort", "0", ...flags], {
    cwd,
    env: { AZURITE_ACCOUNTS: `${account}:${key}` },
    stdio: ["ignore", "pipe", "inherit"],
  });
  const exit = once(child, "exit");
  t.after(async () => {
    child.kill("SIGKILL"); // a gentler end waits for clients' idle connections
    await exit;
    await rm(cwd, { recursive: true });
  });
  for await (const line of createInterface(child.stdout)) {
    const url = /listens on (http:\S+)/.exec(line)?.[1];
    if (url) {
      const connectionString = `DefaultEndpointsProtocol=http;AccountName=${account};AccountKey=${key};BlobEndpoint=${url}/${account};`;
      return { connectionString, blobs: BlobServiceClient.fromConnectionString(connectionString) };
    }
  }
  assert.fail("Azurite ended before it was ready");
}
