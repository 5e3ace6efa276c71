// The small parts that views are made of.
import { brokerNow } from "../lib/api.js";
import { div, h, span } from "../lib/dom.js";
import { capital, duration, exact, number } from "../lib/format.js";
import { icon } from "./icons.js";

/** @import { Attributes, Child } from "../lib/dom.js" */
/** @import { IconName } from "./icons.js" */

/** @param {string} label @param {() => unknown} onclick @param {Attributes & {icon?: IconName}} options */
export function button(label, onclick, { icon: name, ...attributes } = {}) {
  return h("button", { type: "button", onclick: () => void onclick(), ...attributes }, name && icon(name), label);
}

/** @param {IconName} name @param {string} label @param {() => unknown} onclick */
export const iconButton = (name, label, onclick) => button("", onclick, { icon: name, class: "quiet square", "aria-label": label, title: label });

/** @param {string} tone a state, or good, warn, bad or plain @param {string} label */
export const badge = (tone, label = capital(tone)) => span(`badge ${tone}`, label);

/** @type {Record<string, string>} */
export const statusLabels = { Active: "Active", Disabled: "Disabled", SendDisabled: "Send disabled", ReceiveDisabled: "Receive disabled" };

/** @param {Wire.Summary} entity */
export const entityBadges = ({ status, requiresSession, unavailable }) => [
  unavailable && badge("bad", "Unavailable: figures unknown"),
  status !== "Active" && badge("warn", statusLabels[status] ?? status),
  requiresSession && badge("plain", "Sessions"),
];

export const none = () => span("faint", "–");

/** Shows as much as fits on one line, and all on hover. @param {string | undefined} text @param {string} style */
export const clipped = (text, style = "") => (text ? h("span", { class: `clip ${style}`, title: text }, text) : none());

/** @param {string} time @param {string} text */
const stamp = (time, text) => h("time", { datetime: time, title: `${exact(time)}\n${time}` }, text);

/** "5m ago" or "in 30s", by the broker's clock. @param {string | undefined} time */
export function when(time) {
  if (!time) return none();
  const ahead = Date.parse(time) - brokerNow();
  return stamp(time, Math.abs(ahead) < 1000 ? "now" : ahead > 0 ? `in ${duration(ahead)}` : `${duration(-ahead)} ago`);
}

/** @param {string | undefined} time */
export const age = (time) => (time ? stamp(time, duration(brokerNow() - Date.parse(time))) : none());

/** @param {IconName} name @param {string} title @param {Child} text @param {Child[]} actions */
export const emptyState = (name, title, text, ...actions) => div("empty", icon(name), h("h2", {}, title), h("p", {}, text), div("actions", ...actions));

/** @param {string} tone @param {Child[]} children */
export const callout = (tone, ...children) => div(`callout ${tone}`, icon(/^(bad|warn)/.test(tone) ? "warning" : "info"), div("", ...children));

/** @param {string} title @param {Child} actions @param {Child[]} children */
export const card = (title, actions, ...children) => h("section", { class: "card", "data-key": title }, h("header", {}, h("h2", {}, title), actions), ...children);

/** Leaves out a fact that has no value. @param {[string, Child][]} pairs */
export const facts = (pairs) => h("dl", { class: "facts" }, pairs.map(([name, value]) => (value ? h("div", { "data-key": name }, h("dt", {}, name), h("dd", {}, value)) : null)));

/** @param {[string, string][]} links the levels above this page, by label and URL */
export const crumbs = (links) => h("nav", { class: "crumbs", "aria-label": "Breadcrumbs" }, links.map(([label, href]) => h("a", { href }, label)));

/**
 * Buttons of which one is pressed.
 * @param {string} label @param {[value: string, label: string, count?: number][]} options @param {string} chosen @param {(value: string) => void} choose
 */
export function segments(label, options, chosen, choose) {
  return h("div", { class: "segments", role: "group", "aria-label": label }, options.map(([value, text, count]) =>
    h("button", { type: "button", "data-key": value, "aria-pressed": String(value === chosen), onclick: () => choose(value) },
      text, count !== undefined && span("count", number(count)))));
}
