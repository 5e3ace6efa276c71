import assert from "node:assert/strict";
import { after, test } from "node:test";
import { launch, serve } from "../harness.js";

/** @import { Locator, Page } from "playwright-core" */

export const [server, browser] = await Promise.all([serve(["--dev"]), launch()]);
export const cleanUps = [() => browser.close(), server.stop];
after(() => Promise.all(cleanUps.map((cleanUp) => cleanUp())));
await server.api("POST", "/clock/freeze");

const context = await browser.newContext({ viewport: { width: 1280, height: 800 }, colorScheme: "light", reducedMotion: "reduce" });
context.setDefaultTimeout(15_000);
const shared = await context.newPage();

/**
 * A test that fails on any exception, console error, breach of the security policy or alert() in the page.
 * Chromium logs each refused request too, so a test names the ones that it causes.
 * @param {string} name @param {(page: Page) => Promise<void>} body @param {RegExp} [expected]
 */
export function scenario(name, body, expected) {
  test(name, async () => {
    /** @type {string[]} */
    const problems = [];
    shared.on("pageerror", (error) => problems.push(String(error.stack)));
    shared.on("console", (line) => line.type() === "error" && !expected?.test(line.text()) && problems.push(`${line.text()} ${line.location().url}`));
    shared.on("dialog", (dialog) => (problems.push(`alert: ${dialog.message()}`), dialog.dismiss()));
    try {
      await body(shared);
    } catch (error) {
      console.error(problems, await shared.locator("body").innerText());
      throw error;
    } finally {
      // Leave, or the next test would hear of this one's polling.
      await shared.unrouteAll({ behavior: "ignoreErrors" });
      await (shared.url().startsWith(server.url) ? visit(shared, "nowhere") : shared.goto("about:blank"));
      for (const event of ["pageerror", "console", "dialog"]) shared.removeAllListeners(event);
    }
    assert.deepEqual(problems, []);
  });
}

/** @param {Page} page @param {string} hash */
export const visit = (page, hash) => page.goto(`${server.url}#/${hash}`);

/** @param {Page | Locator} scope @param {string | RegExp} text */
export const see = (scope, text) => scope.getByText(text).first().waitFor();

/** @param {Page | Locator} scope @param {string} name */
export const press = (scope, name) => scope.getByRole("button", { name, exact: true }).click();

/** @param {Page} page */
export const dialog = (page) => page.locator("dialog[open]").last();

/** Submits the open dialog, and waits until it has closed. @param {Page} page @param {string} name */
export async function confirm(page, name) {
  await press(dialog(page), name);
  await page.locator("dialog").last().waitFor({ state: "detached" });
}

/** @param {Page} page @param {number} count */
export const rows = (page, count) => page.waitForFunction((n) => document.querySelectorAll("tbody tr").length === n && !document.querySelector(".loading"), count);

/** Has the page read now, as it does when its tab is shown again. @param {Page} page */
export const refresh = (page) => page.evaluate(() => document.dispatchEvent(new Event("visibilitychange")));

/** @param {Page} page */
export const focused = (page) => page.evaluate(() => document.activeElement?.ariaLabel ?? document.activeElement?.textContent);

/** @param {Locator} scope @param {string} name @param {string} type @param {string} value */
export async function addProperty(scope, name, type, value) {
  await press(scope, "Add a property");
  await scope.getByLabel("Property name").last().fill(name);
  await scope.getByLabel("Property type").last().selectOption(type);
  await scope.getByLabel("Property value").last().fill(value);
}

/** @param {string} by */
export const advance = (by) => server.api("POST", "/clock/advance", {}, { by });
