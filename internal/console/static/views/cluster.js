// A cluster's nodes, and which of them owns each entity.
import { get } from "../lib/api.js";
import { div, h, span } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { offset, param, setParams } from "../lib/route.js";
import { searchBox } from "../ui/fields.js";
import { live } from "../ui/live.js";
import { pageSize, skipPager, table } from "../ui/table.js";
import { badge, clipped, emptyState } from "../ui/widgets.js";

/** @import { Column } from "../ui/table.js" */

/** @param {Wire.Cluster} cluster @returns {Column<string>[]} */
const nodeColumns = ({ self, services, entities }) => [
  {
    title: "Node", style: "grow",
    cell: (node) => div("name", span("clip", node), node === self && badge("plain", "This node"), node === services && badge("plain", "Runs Event Grid and workflows")),
  },
  { title: "Entities", style: "num", cell: (node) => number(Object.values(entities).filter((owner) => owner === node).length) },
];

/** @type {Column<[name: string, node: string]>[]} */
const ownerColumns = [
  { title: "Queue, topic or event hub", style: "grow", cell: ([name]) => clipped(name) },
  { title: "Owner", style: "num", cell: ([, node]) => node || badge("warn", "Moving") },
];

/** @param {AbortSignal} life */
export function clusterView(life) {
  document.title = "Cluster · Peeklock";
  const search = searchBox(life, "Search by entity or node", param("search"), (text) => {
    setParams({ search: text, skip: undefined });
    owners.refresh();
  });
  const read = (/** @type {AbortSignal} */ signal) => get("/cluster", {}, signal);
  const nodes = live(life, read, (cluster) => table("Nodes", nodeColumns(cluster), cluster.nodes, (node) => node));
  const owners = live(life, read, ({ entities }) => {
    const found = Object.entries(entities).filter((pair) => pair.some((text) => text.toLowerCase().includes((param("search") ?? "").toLowerCase())));
    const page = found.slice(offset("skip"), offset("skip") + pageSize);
    if (found.length === 0) return emptyState("search", param("search") ? "Nothing matches" : "No entities yet", "Each queue, topic and event hub has one owner, and can be used through any node.");
    return [table("Owners", ownerColumns, page, ([name]) => name), skipPager(page.length, found.length, offset("skip") + page.length < found.length, () => owners.refresh())];
  });
  return div("page", div("heading", h("h1", {}, "Cluster")), div("card", nodes.element), div("card", div("toolbar", search.element), owners.element));
}
