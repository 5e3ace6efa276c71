// The table of entities: all of them, or one topic's subscriptions.
import { get } from "../lib/api.js";
import { div, h, patch, span } from "../lib/dom.js";
import { capital, number, rate } from "../lib/format.js";
import { levels, rates, record } from "../lib/history.js";
import { entityHref, offset, param, setParams, splitPath } from "../lib/route.js";
import { createEntity } from "../forms/entity.js";
import { backlog, deadCount, sparkline } from "../ui/charts.js";
import { searchBox } from "../ui/fields.js";
import { icon } from "../ui/icons.js";
import { live } from "../ui/live.js";
import { pageSize, skipPager, table } from "../ui/table.js";
import { age, button, emptyState, entityBadges, none, segments } from "../ui/widgets.js";

/** @import { Column } from "../ui/table.js" */

/** @param {Wire.Summary} entity @param {Wire.Summary[]} page */
function nameCell(entity, page) {
  const { path, kind } = entity;
  const { topic, name } = kind === "subscription" ? splitPath(path) : { topic: undefined, name: path };
  const nested = !param("sort") && page.some((other) => other.path === topic);
  return div(nested ? "name nested" : "name",
    h("span", { class: "kind", role: "img", title: capital(kind), "aria-label": kind }, icon(kind)),
    h("a", { class: "row-link clip", href: entityHref(path), title: path }, topic && span(nested || param("path") ? "unseen" : "muted", `${topic} / `), name),
    entityBadges(entity));
}

/** @param {Wire.Summary} entity @param {number} count @param {Record<string, string>} query */
function countCell({ path, kind }, count, query) {
  if (count === 0) return kind === "topic" ? null : span("faint", "0");
  return h("a", { class: query.tab ? "badge bad" : "plain", href: entityHref(path, kind === "topic" ? { tab: "messages" } : query), tabindex: -1 }, number(count));
}

/** @param {Wire.Summary} entity @param {keyof Wire.Totals} total */
function rateCell({ path, kind }, total) {
  const now = rates(path, total).at(-1);
  return (kind !== "topic" || !!now) && span(now ? "" : "faint", rate(now));
}

/** @param {Wire.Summary[]} page @param {(changes: Record<string, string | undefined>) => void} ask @returns {Column<Wire.Summary>[]} */
function columns(page, ask) {
  /** @param {string} label @param {string} [sort] */
  const sortable = (label, sort) => ({
    title: button(label, () => ask({ sort }), { class: "sort" }),
    sorted: param("sort") !== sort ? undefined : sort ? "descending" : "ascending",
  });
  return [
    { ...sortable("Name"), style: "grow", cell: (e) => nameCell(e, page) },
    { title: "Trend", style: "wider", cell: (e) => e.kind !== "topic" && sparkline(levels(e.path, backlog), "active") },
    { ...sortable("Active", "active"), style: "num", cell: (e) => countCell(e, e.counts.active, { state: "active" }) },
    { title: "Locked", style: "num wide", cell: (e) => countCell(e, e.counts.locked, { state: "locked" }) },
    { title: "Scheduled", style: "num wider", cell: (e) => countCell(e, e.counts.scheduled, { state: "scheduled" }) },
    { title: "Deferred", style: "num wider", cell: (e) => countCell(e, e.counts.deferred, { state: "deferred" }) },
    { ...sortable("Dead", "dead"), style: "num", cell: (e) => countCell(e, deadCount(e.counts), { tab: "dead" }) },
    { ...sortable("Oldest", "oldest"), style: "num steady wide", cell: (e) => e.kind !== "topic" && age(e.oldest) },
    { title: "In/s", style: "num wide", cell: (e) => rateCell(e, "arrived") },
    { title: "Out/s", style: "num wide", cell: (e) => rateCell(e, "completed") },
    { title: "Receivers", style: "num wider", cell: (e) => e.kind !== "topic" && (e.receivers ? number(e.receivers) : none()) },
  ];
}

/** @param {string | undefined} topic @param {() => void} clear */
function nothing(topic, clear) {
  if (param("search") || param("kind") || offset("skip")) return emptyState("search", "Nothing matches", "Search looks for any part of a path.", button("Show all", clear));
  return topic
    ? emptyState("subscription", "No subscriptions", "A message sent to this topic now goes nowhere.", button("Create a subscription", () => createEntity(topic)))
    : emptyState("inbox", "No entities yet", "Create a queue or a topic here, with an admin client, or in a config file.", button("Create a queue", () => createEntity()));
}

/** @param {AbortSignal} life @param {string | undefined} topic @param {(key: string, sum: Wire.Figures) => void} showSum */
export function entityTable(life, topic, showSum) {
  const search = searchBox(life, "Search by name", param("search"), (text) => ask({ search: text }));
  const kinds = div("");
  const drawKinds = () => patch(kinds, topic
    ? button("New subscription", () => createEntity(topic), { icon: "plus" })
    : segments("Kind", [["", "All"], ["queue", "Queues"], ["topic", "Topics"], ["subscription", "Subscriptions"]], param("kind") ?? "", (kind) => ask({ kind: kind || undefined })));

  /** @param {Record<string, string | undefined>} changes */
  function ask(changes) {
    setParams({ ...changes, skip: undefined });
    drawKinds();
    list.refresh();
  }
  function clear() {
    search.clear();
    ask({ search: undefined, kind: undefined });
  }

  const list = live(life, async (signal) => {
    const filter = { topic, search: param("search"), kind: param("kind") };
    const page = await get("/entities", { ...filter, sort: param("sort"), skip: offset("skip"), limit: pageSize }, signal);
    const key = JSON.stringify(filter);
    record(key, page.sum);
    for (const entity of page.entities) record(entity.path, entity);
    showSum(key, page.sum);
    return page;
  }, ({ entities, total }) => (entities.length === 0 ? nothing(topic, clear) : [
    table("Entities", columns(entities, ask), entities, (e) => e.path),
    skipPager(entities.length, total, offset("skip") + entities.length < total, () => list.refresh()),
  ]));

  drawKinds();
  return div("card", div("toolbar", search.element, kinds), list.element);
}
