// What the pages of an instance and of a run have in common.
import { div, h, span } from "../lib/dom.js";
import { bytes } from "../lib/format.js";
import { entityHref, href } from "../lib/route.js";
import { download, isJSON, prettyJSON } from "../ui/body.js";
import { toasting } from "../ui/dialog.js";
import { button, callout, when } from "../ui/widgets.js";
import { statusBadge, took } from "./status.js";

/** @import { Child } from "../lib/dom.js" */

/** How much of an input or an output is shown, in bytes. */
export const bodyLimit = 64 << 10;

/** @param {string} title @param {Child} actions @param {Child[]} children */
const part = (title, actions, ...children) => h("section", { class: "part", "aria-label": title, "data-key": title }, h("header", {}, h("h3", {}, title), actions), ...children);

/**
 * An input or an output. It may be cut already, and then whole fetches all of it.
 * @param {string} title @param {Wire.WorkflowContent | undefined} content @param {() => Promise<string | undefined>} [whole]
 */
export function payload(title, { json = "", cut, size, secure } = {}, whole) {
  if (!json && !secure) return null;
  const partial = cut || json.length > bodyLimit;
  const save = async () => download(new TextEncoder().encode(cut ? await whole?.() : json), `${title.toLowerCase().replaceAll(" ", "-")}.json`);
  return part(title, json && button("Download", toasting(save), { class: "small quiet" }),
    json && h("pre", { class: "body", tabindex: 0 }, !partial && isJSON(json) ? prettyJSON(json) : json.slice(0, bodyLimit)),
    partial && h("small", {}, `This is the start${size ? ` of ${bytes(size)}` : ""}. Download it to see the rest.`),
    secure && h("small", {}, json ? "What is marked secure is hidden." : "It is marked secure, so the history does not show it."));
}

/** @param {string} kind @param {string} message @param {string} [trace] */
export const errorNote = (kind, message, trace) => callout("bad fault", h("strong", {}, kind), h("p", {}, message), trace && h("pre", { tabindex: 0 }, trace));

/** @param {{started: string, ended?: string, why: Child}[]} attempts those that failed before the last */
export const retryList = (attempts) => attempts.length > 0 && part("Earlier attempts", null,
  h("ol", { class: "timeline" }, attempts.map(({ started, ended, why }, i) =>
    h("li", { class: "bad" }, div("event", h("strong", {}, `Attempt ${i + 1} failed after ${took(started, ended)}`), when(started)), div("muted", why)))));

/** @param {string} key @param {string} name @param {string | undefined} status @param {Child[]} children */
export const stepPanel = (key, name, status, ...children) => h("section", { class: "card panel", "aria-label": "Step", "data-key": key },
  h("header", {}, h("h2", {}, name), statusBadge(status)), ...children);

/** In a narrow window the step is below its graph or timeline, and out of sight. */
export function revealPanel() {
  if (matchMedia("(width < 960px)").matches) document.querySelector(".panel")?.scrollIntoView({ block: "start" });
}

/** Leaves out a fact that has no value. @param {[string, Child][]} pairs */
export const summary = (pairs) => h("dl", { class: "card summary" }, pairs.map(([name, value]) => (value ? h("div", { "data-key": name }, h("dt", {}, name), h("dd", {}, value)) : null)));

/** @param {Wire.Origin | undefined} origin @param {string | undefined} ended @returns {[string, Child][]} */
export const originFacts = (origin, ended) => (!origin ? [] : [
  ["Message", [
    h("a", { href: href("message", { path: origin.entity, sequence: origin.sequenceNumber, id: origin.messageId }) }, origin.messageId || `#${origin.sequenceNumber}`),
    span("muted", " from "), h("a", { href: entityHref(origin.entity) }, origin.entity),
  ]],
  [ended ? "Enqueue to finish" : "Since enqueue", took(origin.enqueued, ended)],
]);

/** Keeps one answer, and asks again only for another key. @template T @returns {(key: unknown, read: () => Promise<T>) => Promise<T>} */
export function memo() {
  /** @type {{key: string, value: T} | undefined} */
  let kept;
  return async (parts, read) => {
    const key = JSON.stringify(parts);
    if (kept?.key !== key) kept = { key, value: await read() };
    return kept.value;
  };
}
