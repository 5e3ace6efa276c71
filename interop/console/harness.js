// A real server and a real browser, for the tests and the screenshots.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { createHmac } from "node:crypto";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { chromium } from "playwright-core";

/** A name for loopback that a browser does not count as a secure context. */
export const insecureHost = "console.test";

export const launch = () => chromium.launch({
  executablePath: process.env.CHROMIUM,
  args: ["--disable-gpu", "--disable-quic", "--no-proxy-server", `--host-resolver-rules=MAP ${insecureHost} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1`],
});

/** @param {string} key the root key's secret @param {number} seconds from now */
export function sign(key, seconds = 3600) {
  const [audience, expiry] = [encodeURIComponent("sb://localhost/"), Math.floor(Date.now() / 1000) + seconds];
  const signature = encodeURIComponent(createHmac("sha256", key).update(`${audience}\n${expiry}`).digest("base64"));
  return `SharedAccessSignature sr=${audience}&sig=${signature}&se=${expiry}&skn=RootManageSharedAccessKey`;
}

/** @typedef {Awaited<ReturnType<typeof serve>>} Server */

/** @param {string[]} flags @param {string} listen */
export async function serve(flags, listen = "127.0.0.1:0") {
  const child = spawn(process.env.INTEROP_BINARY ?? assert.fail("start this with ./run"), ["serve", "--memory", "--listen", listen, ...flags], { stdio: ["ignore", "pipe", "pipe"] });
  const exited = once(child, "exit");
  process.once("exit", () => child.kill());
  let log = "";
  child.stderr.on("data", (chunk) => (log = (log + chunk).slice(-2000)));
  let port = "";
  for await (const line of createInterface({ input: child.stdout })) {
    if ((port = /Endpoint=sb:\/\/[^:]+:(\d+)/.exec(line)?.[1] ?? "")) break;
  }
  assert.ok(port, `the server did not start: ${log}`);
  const address = `127.0.0.1:${port}`;
  child.stdout.resume();

  /** @param {string} method @param {string} route @param {Record<string, string>} query @param {unknown} [body] @returns {Promise<any>} */
  async function api(method, route, query = {}, body) {
    const response = await fetch(`http://${address}/-/api${route}?${new URLSearchParams(query)}`, { method, body: JSON.stringify(body), headers: { "Content-Type": "application/json" } });
    const text = await response.text();
    assert.ok(response.ok, `${method} ${route}: ${text}`);
    return text && JSON.parse(text);
  }
  /** @param {string} path @param {number} max @param {string} [session] @returns {Promise<string[]>} lock tokens */
  async function lock(path, max, session) {
    /** @type {{messages: {lockToken: string}[]}} */
    const { messages } = await api("POST", "/messages/receive", { path, max: String(max), ...(session && { session }) });
    return messages.map((m) => m.lockToken);
  }

  // The calls need --dev.
  return {
    address, api, lock,
    url: `http://${address}/-/`,
    /** @param {string} path @param {Wire.Settings} settings @param {Wire.Kind} kind @param {Wire.Rule[]} [rules] */
    create: (path, settings = {}, kind = "queue", rules) => api("POST", "/entities", {}, { kind, path, settings, rules }),
    /** @param {string} path @param {Wire.Message[]} messages */
    send: (path, messages) => api("POST", "/messages", { path }, { messages }),
    /** Receives up to max, and settles them. @param {string} path @param {number} max @param {string} outcome @param {string} [reason] @param {string} [description] */
    async settle(path, max, outcome, reason, description) {
      for (let left = max; left > 0;) {
        const lockTokens = await lock(path, Math.min(left, 1000));
        if (lockTokens.length === 0) return;
        await api("POST", "/messages/settle", { path }, { lockTokens, outcome, reason, description });
        left -= lockTokens.length;
      }
    },
    /** @param {string} path @returns {Promise<Wire.Entity>} */
    entity: (path) => api("GET", "/entity", { path }),
    /** @param {string} path @returns {Promise<Wire.Stored[]>} */
    peek: async (path) => (await api("GET", "/messages", { path })).messages,
    async stop() {
      child.kill();
      await exited;
    },
  };
}

/** @template T @param {number} length @param {(i: number) => T} make */
export const times = (length, make) => Array.from({ length }, (_, i) => make(i));

/** Text that would run, or show in bold, if it were taken for HTML. @param {string} place */
export const markup = (place) => `"'><img src=x onerror=alert(1)><b>${place}</b>&amp;`;
