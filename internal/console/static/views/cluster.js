// A cluster's nodes, and which of them owns each entity.
import { get } from "../lib/api.js";
import { div, h, span } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { poll } from "../lib/poll.js";
import { offset, param, setParams } from "../lib/route.js";
import { searchBox } from "../ui/fields.js";
import { live } from "../ui/live.js";
import { pageSize, skipPager, table } from "../ui/table.js";
import { badge, clipped, emptyState } from "../ui/widgets.js";

/** @import { Column } from "../ui/table.js" */

/** A lease shows only that a node reaches the database. This shows whether its entities answer here. @param {AbortSignal} signal */
async function readUnavailable(signal) {
  const [{ entities }, { hubs }] = await Promise.all([get("/entities", { limit: 10_000 }, signal), get("/eventhubs", { limit: 1000 }, signal)]); // the most that each gives
  return new Set([...entities.filter((e) => e.unavailable).map((e) => e.path), ...hubs.filter((hub) => hub.unavailable).map((hub) => hub.name)]);
}

/** @param {Wire.Cluster} cluster @param {Set<string>} unavailable @returns {Column<string>[]} */
const nodeColumns = ({ self, services, entities }, unavailable) => [
  {
    title: "Node", style: "grow",
    cell: (node) => {
      const silent = [...unavailable].filter((name) => entities[name] === node).length;
      return div("name", span("clip", node), silent > 0 && badge("bad", `${number(silent)} unavailable`),
        node === self && badge("plain", "This node"), node === services && badge("plain", "Runs Event Grid and workflows"));
    },
  },
  { title: "Entities", style: "num", cell: (node) => number(Object.values(entities).filter((owner) => owner === node).length) },
];

/** @param {Set<string>} unavailable @returns {Column<[name: string, node: string]>[]} */
const ownerColumns = (unavailable) => [
  { title: "Queue, topic or event hub", style: "grow", cell: ([name]) => div("name", clipped(name), unavailable.has(name) && badge("bad", "Unavailable")) },
  { title: "Owner", style: "num", cell: ([, node]) => node || badge("warn", "Moving") },
];

/** @param {AbortSignal} life */
export function clusterView(life) {
  document.title = "Cluster · Peeklock";
  const search = searchBox(life, "Search by entity or node", param("search"), (text) => {
    setParams({ search: text, skip: undefined });
    owners.refresh();
  });
  /** @type {Set<string>} */
  let unavailable = new Set();
  const read = (/** @type {AbortSignal} */ signal) => get("/cluster", {}, signal);
  const nodes = live(life, read, (cluster) => table("Nodes", nodeColumns(cluster, unavailable), cluster.nodes, (node) => node));
  const owners = live(life, read, ({ entities }) => {
    const found = Object.entries(entities).filter((pair) => pair.some((text) => text.toLowerCase().includes((param("search") ?? "").toLowerCase())));
    const page = found.slice(offset("skip"), offset("skip") + pageSize);
    if (found.length === 0) return emptyState("search", param("search") ? "Nothing matches" : "No entities yet", "Each queue, topic and event hub has one owner, and can be used through any node.");
    return [table("Owners", ownerColumns(unavailable), page, ([name]) => name), skipPager(page.length, found.length, offset("skip") + page.length < found.length, () => owners.refresh())];
  });
  // Read apart, since a silent node makes it slow. The lists above report a failure.
  poll(life, readUnavailable, (names) => {
    unavailable = names;
    nodes.redraw();
    owners.redraw();
  }, () => {});
  return div("page", div("heading", h("h1", {}, "Cluster")), div("card", nodes.element), div("card", div("toolbar", search.element), owners.element));
}
