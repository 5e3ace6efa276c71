import assert from "node:assert/strict";
import { generateKeyPairSync, sign as signWith } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { insecureHost, serve, sign } from "../harness.js";
import { cleanUps, press, refresh, scenario, see } from "./fixture.js";

const key = "a+secret/of=some&length";

const pair = generateKeyPairSync("ed25519");
const oidc = createServer((_, response) => {
  // One document serves as both the discovery document and the key set.
  response.setHeader("Content-Type", "application/json");
  response.end(JSON.stringify({ issuer, jwks_uri: `${issuer}/keys`, keys: [{ ...pair.publicKey.export({ format: "jwk" }), kid: "k" }] }));
}).listen(0, "127.0.0.1").unref();
await once(oidc, "listening");
const issuer = `http://127.0.0.1:${/** @type {import("node:net").AddressInfo} */ (oidc.address()).port}`;

/** @param {string} role */
function bearer(role) {
  const claims = { iss: issuer, aud: "https://servicebus.azure.net", exp: Math.floor(Date.now() / 1000) + 600, roles: [role] };
  const text = [{ alg: "EdDSA", kid: "k" }, claims].map((part) => Buffer.from(JSON.stringify(part)).toString("base64url")).join(".");
  return `${text}.${signWith(null, Buffer.from(text), pair.privateKey).toString("base64url")}`;
}

const [local, shared] = await Promise.all([serve(["--queue=orders"]), serve(["--queue=orders", "--root-key", key, "--oidc-issuer", issuer])]);
cleanUps.push(local.stop, shared.stop);

const refusals = /status of 401/;

scenario("the well-known key takes one click, and a deep link waits for it", async (page) => {
  await page.goto(`${local.url}#/entity?path=orders&tab=settings`);
  await press(page, "Use the well-known key");
  await see(page, "Maximum deliveries");
  assert.equal(await page.locator("#clock").count(), 0);
  await press(page, "Sign out");
  await page.reload();
  await see(page, "Use the well-known key");
}, refusals);

scenario("a link from another site opens the console", async (page) => {
  await page.goto(shared.url.replace("127.0.0.1", insecureHost));
  await page.evaluate((url) => location.assign(url), new URL("/#/entity?path=orders&tab=settings", local.url).href);
  await press(page, "Use the well-known key");
  await see(page, "Maximum deliveries");
}, refusals);

scenario("a key signs tokens, and is neither sent nor stored", async (page) => {
  /** @type {string[]} */
  const told = [];
  page.on("request", (request) => told.push(request.url(), JSON.stringify(request.headers())));
  await page.goto(shared.url);
  await press(page, "Key");
  await page.getByLabel("Key", { exact: true }).fill("wrong");
  await press(page, "Sign in");
  await page.locator("[role=alert] .callout.bad").waitFor();
  assert.equal(await page.getByText("Use the well-known key").count(), 0);

  await press(page, "Connection string");
  await page.getByLabel("Connection string").fill("Endpoint=sb://localhost");
  await press(page, "Sign in");
  await see(page, "needs both SharedAccessKeyName and SharedAccessKey");
  await page.getByLabel("Connection string").fill(`Endpoint=sb://localhost;SharedAccessKeyName=RootManageSharedAccessKey;SharedAccessKey=${key};`);
  await press(page, "Sign in");
  await see(page, "orders");
  await page.reload();
  await see(page, "orders");
  page.removeAllListeners("request");
  assert.equal(await page.evaluate(() => localStorage.length), 0);
  told.push(await page.evaluate(() => JSON.stringify(sessionStorage)));
  assert.doesNotMatch(told.join(), /secret/);

  await page.evaluate((token) => sessionStorage.setItem("peeklock.token", token), sign(key, -1));
  await refresh(page);
  await see(page, /You were signed out.*expired/);
}, refusals);

scenario("a page that is no secure context says so, and takes a bearer token with the Manage right", async (page) => {
  await page.goto(shared.url.replace("127.0.0.1", insecureHost));
  await see(page, "This page is not a secure context");
  await page.getByLabel("Token").fill(bearer("Listen"));
  await press(page, "Sign in");
  await see(page.locator("[role=alert] .bad"), "Manage");
  await page.getByLabel("Token").fill(bearer("Manage"));
  await press(page, "Sign in");
  await see(page, "orders");
}, refusals);
