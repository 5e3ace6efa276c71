// Importing this gives a test file a server of its own. The file's tests run one
// after another, so each may advance the clock or restart the server.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { after } from "node:test";
import { fileURLToPath } from "node:url";

/**
 * The host of the process that started this one, if it gave one.
 * @type {Record<"connectionString" | "tlsConnectionString" | "address" | "control" | "caFile" | "token" | "foreignToken", string>}
 */
export const host = JSON.parse(process.env.PEEKLOCK_GREETING || (await start()));

export const tlsConnectionString = host.tlsConnectionString;

/** @returns {Promise<string>} the host's greeting */
async function start() {
  const program = process.env.INTEROP_HOST || fileURLToPath(new URL("../../../bin/host", import.meta.url));
  const child = spawn(program, { stdio: ["pipe", "pipe", "inherit"] });
  const exit = once(child, "exit");
  const [line] = await Promise.race([
    once(createInterface(child.stdout), "line"),
    exit.then(() => assert.fail("the host ended before it was ready")),
  ]);
  after(async () => {
    child.stdin.end();
    assert.deepEqual(await exit, [0, null]);
  });
  return line;
}

/**
 * Makes one of the calls that ../../README.md lists.
 * @param {string} path
 * @param {object} [body]
 * @returns {Promise<any>}
 */
export async function control(path, body = {}) {
  const response = await fetch(host.control + path, { method: "POST", body: JSON.stringify(body) });
  const text = await response.text();
  assert.ok(response.ok, text);
  return JSON.parse(text);
}

/**
 * Calls one of the server's routes under /-/api, with every right.
 * @param {string} method
 * @param {string} path
 * @param {object} [body]
 * @returns {Promise<any>}
 */
export async function api(method, path, body) {
  const headers = { Authorization: `Bearer ${host.token}`, "Content-Type": "application/json" };
  const response = await fetch(`http://${host.address}/-/api${path}`, { method, headers, body: JSON.stringify(body) });
  const text = await response.text();
  assert.ok(response.ok, text);
  return JSON.parse(text || "null");
}

/** @param {number} ms */
export const advance = (ms) => control("/advance", { Seconds: ms / 1000 });

/** @param {number} ms */
export const nanoseconds = (ms) => ms * 1e6;
