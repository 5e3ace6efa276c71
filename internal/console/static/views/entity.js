// One queue, topic or subscription: its figures, and the tab that the URL names.
import { get, isRefusal } from "../lib/api.js";
import { div, h, patch, span } from "../lib/dom.js";
import { capital, number } from "../lib/format.js";
import { record } from "../lib/history.js";
import { poll } from "../lib/poll.js";
import { asLastSeen, entityHref, href, param, splitPath } from "../lib/route.js";
import { sendMessage } from "../forms/message.js";
import { tiles } from "../ui/charts.js";
import { failure, loading, missing } from "../ui/live.js";
import { badge, button, callout, crumbs, entityBadges } from "../ui/widgets.js";
import { runsOfEntity } from "../workflows/sources.js";
import { deadLettersTab } from "./deadletters.js";
import { entityTable } from "./entities.js";
import { messagesTab } from "./messages.js";
import { rulesTab } from "./rules.js";
import { sessionsTab } from "./sessions.js";
import { settingsTab } from "./settings.js";

/** @typedef {{name: string, label: string, count?: number, open: (life: AbortSignal, entity: () => Wire.Entity) => Node}} Tab */

/** The last reading, so that a change of tab need not wait for another. @type {Wire.Entity | undefined} */
let recent;

/** @param {Wire.Entity} entity @param {(key: string, sum: Wire.Figures) => void} showSum @returns {Tab[]} */
function tabsOf({ kind, path, counts, requiresSession }, showSum) {
  const settings = { name: "settings", label: "Settings", open: settingsTab };
  if (kind === "topic") {
    return [
      { name: "subscriptions", label: "Subscriptions", open: (life) => entityTable(life, path, showSum) },
      { name: "messages", label: "Scheduled", count: counts.scheduled, open: messagesTab },
      settings,
    ];
  }
  return [
    { name: "messages", label: "Messages", count: counts.active + counts.locked + counts.delayed + counts.deferred + counts.scheduled, open: messagesTab },
    { name: "dead", label: "Dead letters", count: counts.dead, open: deadLettersTab },
    ...(requiresSession ? [{ name: "sessions", label: "Sessions", open: sessionsTab }] : []),
    ...(kind === "subscription" ? [{ name: "rules", label: "Rules", open: rulesTab }] : []),
    settings,
  ];
}

/** @param {Wire.Entity} entity */
function heading(entity) {
  const { topic, name } = entity.kind === "subscription" ? splitPath(entity.path) : { topic: undefined, name: entity.path };
  const home = asLastSeen(href(""));
  const target = String(entity.settings.forwardTo ?? "");
  return [
    crumbs(topic ? [["Entities", home], [topic, entityHref(topic)]] : [["Entities", home]]),
    div("heading",
      div("title", h("h1", {}, name), badge("plain", capital(entity.kind)), entityBadges(entity)),
      button(topic ? "Send to the topic" : "Send a message", () => sendMessage(topic ?? name, entity.requiresSession), { icon: "send", class: "primary" })),
    target && callout("", "Messages are forwarded to ", h("a", { href: entityHref(target) }, target), ".",
      entity.counts.transferring > 0 && ` On their way now: ${number(entity.counts.transferring)}.`),
  ];
}

/** @param {string} path @param {Tab[]} tabs @param {Tab} current */
const tabBar = (path, tabs, current) => tabs.map(({ name, label, count }) =>
  h("a", { id: `tab-${name}`, href: entityHref(path, { tab: name }), "aria-current": name === current.name && "page" },
    label, !!count && span(name === "dead" ? "count bad" : "count", number(count))));

/** @param {AbortSignal} life */
export function entityView(life) {
  const path = param("path") ?? "";
  document.title = `${path} · Peeklock`;
  const page = div("page", loading());
  const [head, sums, bar] = [div("head"), div("sums"), h("nav", { class: "tabs", "aria-label": "Sections" })];
  /** The open tab's life. @type {AbortController | undefined} */
  let opened;
  /** @type {Wire.Entity} */
  let latest;

  /** @param {Wire.Entity} entity */
  function show(entity) {
    const same = opened && latest.kind === entity.kind && latest.requiresSession === entity.requiresSession;
    recent = latest = entity;
    const tabs = tabsOf(entity, (key, sum) => patch(sums, tiles(key, sum)));
    const tab = tabs.find(({ name }) => name === param("tab")) ?? tabs[0];
    patch(head, heading(entity));
    patch(bar, tabBar(entity.path, tabs, tab));
    if (entity.kind !== "topic") patch(sums, tiles(entity.path, entity));
    if (same) return;
    opened?.abort(); // it was deleted, and another has its name
    opened = new AbortController();
    const tabLife = AbortSignal.any([life, opened.signal]);
    const figures = tab !== tabs[0] ? [] : entity.kind === "topic" ? [sums] : [sums, runsOfEntity(tabLife, entity.path)];
    page.replaceChildren(head, bar, ...figures, tab.open(tabLife, () => latest));
  }

  if (recent?.path === path) show(recent);
  poll(life, (signal) => get("/entity", { path }, signal), (entity) => {
    record(entity.path, entity);
    show(entity);
  }, (error) => {
    if (opened && isRefusal(error, 0)) return;
    if (opened) page.replaceChildren();
    opened?.abort();
    opened = recent = undefined;
    patch(page, crumbs([["Entities", href("")]]), isRefusal(error, 404) ? missing("entity", error, h("a", { href: href("") }, "All entities")) : failure(error));
  });
  return page;
}
