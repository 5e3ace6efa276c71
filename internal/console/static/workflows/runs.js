// A task hub with its instances, and a Logic App with its runs.
import { get } from "../lib/api.js";
import { div, h, patch, span } from "../lib/dom.js";
import { number, plural } from "../lib/format.js";
import { asLastSeen, href, instanceHref, param, runHref, setParams } from "../lib/route.js";
import { searchBox } from "../ui/fields.js";
import { live, orMissing } from "../ui/live.js";
import { cursorPager, pageSize, table } from "../ui/table.js";
import { badge, button, callout, clipped, crumbs, emptyState, segments, when } from "../ui/widgets.js";
import { lacksWorkers, workflowBadges } from "./overview.js";
import { ofBinding, ofWorkflow, sourceTable } from "./sources.js";
import { lookOf, meanTime, statusBadge, sum, took } from "./status.js";

/** @import { Child } from "../lib/dom.js" */
/** @import { Query } from "../lib/api.js" */
/** @import { Column } from "../ui/table.js" */
/** @typedef {{id: string, link: string, about?: string, status: string, started: string, ended?: string, origin?: Wire.Origin, note?: string}} Row */
/** @typedef {{badges: Child, about: Child, notes: Child, counts?: Wire.RunCounts, rows: Row[], next?: string}} Reading */

/** @type {Column<Row>[]} */
const columns = [
  { title: "Status", style: "terse", cell: (run) => statusBadge(run.status) },
  {
    title: "Run", style: "grow",
    cell: ({ id, link, about, note }) => div("lines",
      h("a", { class: "row-link clip", href: link, title: id }, id), (about || note) && clipped([about, note].filter(Boolean).join(" · "), "muted")),
  },
  { title: "Message", style: "wider", cell: (run) => clipped(run.origin?.messageId, "mono") },
  { title: "Started", style: "num", cell: (run) => when(run.started) },
  { title: "Duration", style: "num wide", cell: (run) => took(run.started, run.ended) },
];

/**
 * @param {AbortSignal} life
 * @param {{name: string, noun: string, search: [name: string, label: string], scope: string, statuses: string[]}} kind
 *   search and scope name parameters of both the URL and the route
 * @param {(query: Query, signal: AbortSignal) => Promise<Reading>} read
 */
function runList(life, { name, noun, search: [searched, label], scope, statuses }, read) {
  document.title = `${name} · Peeklock`;
  const [head, filters] = [div("stack"), div("actions")];
  const search = searchBox(life, label, param(searched), (text) => ask({ [searched]: text }));

  /** @param {Query} changes */
  function ask(changes) {
    setParams({ ...changes, cursor: undefined });
    list.refresh();
  }
  function clear() {
    search.clear();
    ask({ [searched]: undefined, [scope]: undefined, status: undefined });
  }

  const query = () => Object.fromEntries([searched, scope, "status", "cursor"].map((each) => [each, param(each)]));
  const list = live(life, (signal) => read({ ...query(), limit: pageSize }, signal), ({ badges, about, notes, counts, rows, next }) => {
    patch(head, div("head", div("title", h("h1", {}, name), badges), h("p", { class: "muted" }, about)), notes);
    patch(filters,
      param(scope) && button(`Only ${param(scope)}`, () => ask({ [scope]: undefined }), { icon: "cross", class: "small scope", title: "Show the runs from everywhere" }),
      segments("Status", [["", "All", counts && sum(counts)], ...statuses.map((status) => /** @type {[string, string, number?]} */ ([status, lookOf(status).label, counts?.[status]]))],
        param("status") ?? "", (status) => ask({ status: status || undefined })));
    const pages = cursorPager(plural(rows.length, "run"), next, () => list.refresh());
    if (rows.length > 0) return [table("Runs", columns, rows, (run) => run.id), pages];
    if (next) return [emptyState("search", "Nothing so far", "A search reads 10,000 runs at a time. Choose Next to go on."), pages];
    return Object.values(query()).some(Boolean)
      ? emptyState("search", "Nothing matches", "No run passes these filters.", button("Show all", clear))
      : emptyState("inbox", "No runs", "A run appears here as it starts.");
  }, orMissing(noun, "All workflows", href("workflows")));

  return div("page", div("head", crumbs([["Workflows", asLastSeen(href("workflows"))]]), head), div("card", div("toolbar runs", search.element, filters), list.element));
}

/** @param {string | undefined} a @param {string | undefined} b */
const alike = (a, b) => a?.toLowerCase() === b?.toLowerCase();

/** @param {AbortSignal} life */
export function taskHubView(life) {
  const taskhub = param("taskhub") ?? "default";
  return runList(life, {
    name: taskhub, noun: "task hub", search: ["idPrefix", "Start of an id"], scope: "binding",
    statuses: ["pending", "running", "waiting", "suspended", "completed", "failed", "terminated"],
  }, async (query, signal) => {
    const hub = await get("/taskhub", { taskhub }, signal);
    const [{ bindings }, { instances, next }] = await Promise.all([get("/taskhubs/bindings", { taskhub }, signal), get("/taskhub/instances", { taskhub, ...query }, signal)]);
    const work = (/** @type {Wire.TaskWork} */ { running, queued }) => `${number(running)} running, ${number(queued)} queued`;
    return {
      badges: badge("plain", "Task hub"),
      about: `${plural(hub.workers, "worker")} · Activities: ${work(hub.activities)} · Turns: ${work(hub.turns)}`,
      notes: [
        lacksWorkers(hub) && callout("warn", h("strong", {}, "No worker is connected. "), "The queued work waits until one is."),
        sourceTable(bindings.map(ofBinding), "Started from"),
      ],
      counts: query.idPrefix ? undefined : query.binding ? bindings.find(({ name }) => alike(name, param("binding")))?.runs : hub.instances,
      rows: instances.map(({ id, name, status, created, finished, trigger, failure }) =>
        ({ id, link: instanceHref(taskhub, id), about: name, status, started: created, ended: finished, origin: trigger, note: failure?.message })),
      next,
    };
  });
}

/** @param {AbortSignal} life */
export function workflowView(life) {
  const workflow = param("workflow") ?? "";
  return runList(life, {
    name: workflow, noun: "workflow", search: ["messageId", "Whole message id"], scope: "source",
    statuses: ["running", "waiting", "succeeded", "failed", "timedOut", "cancelled"],
  }, async (query, signal) => {
    const app = await get("/workflow", { workflow }, signal);
    const [all, { runs, next }] = await Promise.all([get("/workflows/sources", {}, signal), get("/workflow/runs", { workflow, ...query }, signal)]);
    const { trigger } = app;
    const sources = all.sources.filter((each) => each.workflow === app.name);
    return {
      badges: [badge("plain", "Logic App"), ...workflowBadges(app)],
      about: [
        trigger ? `Trigger: ${trigger.name} (${trigger.type})` : "Its file has gone, and its runs remain",
        trigger?.next && span("", " · Next ", when(trigger.next)),
        !!trigger?.maxRuns && ` · At most ${number(trigger.maxRuns)} at once`,
        app.finished > 0 && ` · ${meanTime(app)} to finish on average`,
      ],
      notes: [
        trigger?.problem && callout("bad", h("strong", {}, "The trigger cannot start runs. "), trigger.problem),
        !!app.returned && callout("warn", `Messages that its actions sent, and that their entity refused: ${number(app.returned)}.`),
        sourceTable(sources.map(ofWorkflow), "Started from"),
      ],
      counts: query.messageId ? undefined : query.source ? sources.find(({ source }) => alike(source, param("source")))?.runs : app.runs,
      rows: runs.map(({ id, status, started, ended, message, error, pending }) =>
        ({ id, link: runHref(workflow, id), status, started, ended, origin: message, note: pending ? "Waits for an answer" : error?.message })),
      next,
    };
  });
}
