// All task hubs and Logic Apps, in one list.
import { get } from "../lib/api.js";
import { div, h, patch, span } from "../lib/dom.js";
import { capital, plural } from "../lib/format.js";
import { href, offset, param, setParams } from "../lib/route.js";
import { searchBox } from "../ui/fields.js";
import { icon } from "../ui/icons.js";
import { live } from "../ui/live.js";
import { pageSize, skipPager, table } from "../ui/table.js";
import { badge, button, emptyState, segments } from "../ui/widgets.js";
import { countColumns } from "./status.js";

/** @import { Child } from "../lib/dom.js" */
/** @import { Column } from "../ui/table.js" */
/** @import { Counted } from "./status.js" */
/** @typedef {Counted & {kind: "taskhub" | "workflow", name: string, about: string, badges: Child}} Row */

/** @param {Wire.TaskHub} hub */
export const lacksWorkers = ({ workers, turns, activities }) => workers === 0 && turns.queued + activities.queued > 0;

/** @param {Wire.Workflow} workflow */
export const workflowBadges = ({ state, stateless }) => [state !== "enabled" && badge("warn", capital(state)), stateless && badge("plain", "Stateless")];

/** @param {Wire.TaskHub} hub @returns {Row} */
const hubRow = (hub) => ({
  kind: "taskhub", name: hub.name, runs: hub.instances, link: (status) => href("taskhub", { taskhub: hub.name, status }),
  about: `Task hub · ${plural(hub.workers, "worker")}`, badges: lacksWorkers(hub) && badge("warn", "No workers"),
});

/** @param {Wire.Workflow} workflow @returns {Row} */
const workflowRow = (workflow) => ({
  kind: "workflow", name: workflow.name, runs: workflow.runs, link: (status) => href("workflow", { workflow: workflow.name, status }),
  about: workflow.trigger ? `Logic App · ${workflow.trigger.type}` : "Logic App",
  badges: [...workflowBadges(workflow), !!workflow.trigger?.problem && badge("bad", "Cannot start")],
});

/** @type {Column<Row>[]} */
const columns = [
  {
    title: "Name", style: "grow",
    cell: ({ kind, name, link, badges }) => div("name",
      span("kind", icon(kind === "taskhub" ? "code" : "flow")), h("a", { class: "row-link clip", href: link(), title: name }, name), span("wide actions", badges)),
  },
  { title: "Kind", style: "wide", cell: ({ about }) => span("muted", about) },
  ...countColumns,
];

/** @param {AbortSignal} life */
export function overview(life) {
  document.title = "Workflows · Peeklock";
  const search = searchBox(life, "Search by name", param("search"), (text) => ask({ search: text }));
  const kinds = div("");
  const drawKinds = () => patch(kinds,
    segments("Kind", [["", "All"], ["taskhub", "Durable Task"], ["workflow", "Logic Apps"]], param("kind") ?? "", (kind) => ask({ kind: kind || undefined })));

  /** @param {Record<string, string | undefined>} changes */
  function ask(changes) {
    setParams({ ...changes, skip: undefined });
    drawKinds();
    list.redraw();
  }
  function clear() {
    search.clear();
    ask({ search: undefined, kind: undefined });
  }

  const list = live(life, async (signal) => {
    const [{ hubs }, { workflows }] = await Promise.all([get("/taskhubs", {}, signal), get("/workflows", {}, signal)]);
    return { hubs, workflows };
  }, ({ hubs, workflows }) => {
    const all = [...hubs.map(hubRow), ...workflows.map(workflowRow)];
    if (all.length === 0) return emptyState("flow", "No workflows yet", "Connect a Durable Task worker, or start the server with --workflows and a folder of Logic Apps.");
    const text = param("search")?.toLowerCase() ?? "";
    const matches = all.filter(({ kind, name }) => kind === (param("kind") ?? kind) && name.toLowerCase().includes(text));
    const shown = matches.slice(offset("skip"), offset("skip") + pageSize);
    return shown.length === 0 ? emptyState("search", "Nothing matches", "Search looks for any part of a name.", button("Show all", clear)) : [
      table("Workflows", columns, shown, (row) => `${row.kind} ${row.name}`),
      skipPager(shown.length, matches.length, offset("skip") + shown.length < matches.length, () => list.redraw()),
    ];
  });

  drawKinds();
  return div("page", div("heading", h("h1", {}, "Workflows")), div("card", div("toolbar", search.element, kinds), list.element));
}
