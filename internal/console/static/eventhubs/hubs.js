// All event hubs, and one with its partitions and consumer groups.
import { get } from "../lib/api.js";
import { div, h, patch, span } from "../lib/dom.js";
import { bytes, number, tidyDuration } from "../lib/format.js";
import { asLastSeen, href, offset, param, setParams } from "../lib/route.js";
import { searchBox } from "../ui/fields.js";
import { icon } from "../ui/icons.js";
import { live, orMissing } from "../ui/live.js";
import { pagedTable } from "../ui/named.js";
import { pageSize, skipPager, table } from "../ui/table.js";
import { badge, button, clipped, crumbs, emptyState, none, when } from "../ui/widgets.js";
import { summary } from "../workflows/parts.js";
import { addGroup, changeRetention, createHub, deleteHub, removeGroup, sendEvent } from "./forms.js";

/** @import { Column } from "../ui/table.js" */

/** @param {(hub: Wire.EventHub) => string} figure */
const ifKnown = (figure) => (/** @type {Wire.EventHub} */ hub) => (hub.unavailable ? none() : figure(hub));

/** @type {Column<Wire.EventHub>[]} */
const hubColumns = [
  {
    title: "Name", style: "grow",
    cell: ({ name, unavailable }) => div("name", span("kind", icon("queue")), h("a", { class: "row-link clip", href: href("eventhub", { hub: name }), title: name }, name),
      unavailable && badge("bad", "Unavailable")),
  },
  { title: "Partitions", style: "num wide", cell: (hub) => number(hub.partitionCount) },
  { title: "Groups", style: "num wider", cell: (hub) => number(hub.consumerGroups.length) },
  { title: "Retention", style: "num wider", cell: (hub) => retention(hub) },
  { title: "Events", style: "num", cell: ifKnown((hub) => number(hub.events)) },
  { title: "Size", style: "num wide", cell: ifKnown((hub) => bytes(hub.sizeInBytes)) },
  { title: "Readers", style: "num", cell: ifKnown((hub) => number(hub.readers)) },
  { title: "Last event", style: "num wide", cell: (hub) => when(hub.lastEnqueuedAt) },
];

/** Whole days are written as days. @param {Wire.EventHub} hub */
const retention = (hub) => tidyDuration(hub.retention).replace(/^(\d+)h$/, (text, hours) => (hours % 24 ? text : `${hours / 24}d`));

/** @param {AbortSignal} life */
export function hubsView(life) {
  document.title = "Event Hubs · Peeklock";
  const search = searchBox(life, "Search by name", param("search"), (text) => {
    setParams({ search: text, skip: undefined });
    list.refresh();
  });
  const list = live(life, (signal) => get("/eventhubs", { search: param("search"), skip: offset("skip"), limit: pageSize }, signal), ({ hubs, total }) => {
    if (total > 0) return [table("Event hubs", hubColumns, hubs, (hub) => hub.name), skipPager(hubs.length, total, offset("skip") + hubs.length < total, () => list.refresh())];
    return param("search") ? emptyState("search", "Nothing matches", "Search looks for any part of a name.")
      : emptyState("queue", "No event hubs yet", "A hub is a partitioned log, which any number of readers go through at their own pace.");
  });
  return div("page",
    div("heading", h("h1", {}, "Event Hubs"), button("New event hub", createHub, { icon: "plus", class: "primary" })),
    div("card", div("toolbar", search.element), list.element));
}

/** @param {Wire.Partition} partition */
export const extent = ({ events, firstSequenceNumber, lastSequenceNumber }) => (events ? `#${firstSequenceNumber} to #${lastSequenceNumber}` : "");

/** @param {string} hub @returns {Column<Wire.Partition>[]} */
const partitionColumns = (hub) => [
  { title: "Partition", cell: ({ id }) => h("a", { class: "row-link", href: href("partition", { hub, partition: id }) }, `Partition ${id}`) },
  { title: "Readers", style: "grow", cell: ({ readers }) => clipped(readers.map(({ group, behind }) => `${group} (${number(behind)} behind)`).join(", "), "muted") },
  { title: "Events", style: "num", cell: ({ events }) => number(events) },
  { title: "Sequence numbers", style: "num wide", cell: (partition) => extent(partition) || none() },
  { title: "Size", style: "num wider", cell: ({ sizeInBytes }) => bytes(sizeInBytes) },
  { title: "Last event", style: "num wide", cell: ({ lastEnqueuedAt }) => when(lastEnqueuedAt) },
];

/** @param {string} hub @returns {Column<Wire.ConsumerGroup>[]} */
const groupColumns = (hub) => [
  { title: "Consumer group", style: "grow", cell: ({ name }) => clipped(name) },
  { title: "Readers", style: "num", cell: ({ readers }) => number(readers) },
  { title: "Behind", style: "num", cell: ({ readers, behind }) => (readers ? number(behind) : none()) },
  {
    title: span("unseen", "Actions"), style: "num",
    cell: (group) => group.name !== "$Default" && button("Delete", () => removeGroup(hub, group), { class: "small danger", "aria-label": `Delete ${group.name}` }),
  },
];

/** @param {Wire.EventHub} hub @param {string} tab */
function hubHead(hub, tab) {
  /** @type {[name: string, label: string, count: number][]} */
  const tabs = [["partitions", "Partitions", hub.partitionCount], ["groups", "Consumer groups", hub.consumerGroups.length]];
  return [
    div("heading",
      div("title", h("h1", {}, hub.name), badge("plain", "Event hub")),
      div("actions",
        button("Delete", () => deleteHub(hub), { icon: "trash", class: "danger" }),
        button("Retention", () => changeRetention(hub.name, retention(hub)), { icon: "edit" }),
        button("Send an event", () => sendEvent(hub.name), { icon: "send", class: "primary" }))),
    summary([
      ["Events", number(hub.events)], ["Size", bytes(hub.sizeInBytes)], ["Kept for", retention(hub)], ["Ever stored", number(hub.appended)],
      ["Readers", number(hub.readers)], ["Last event", when(hub.lastEnqueuedAt)],
    ]),
    h("nav", { class: "tabs", "aria-label": "Views" }, tabs.map(([name, label, count]) =>
      h("a", { id: `tab-${name}`, href: href("eventhub", { hub: hub.name, tab: name }), "aria-current": name === tab && "page" }, label, span("count", number(count))))),
  ];
}

const missingHub = orMissing("event hub", "All event hubs", href("eventhubs"));

/** @param {[string, string][]} below */
export const hubCrumbs = (...below) => crumbs([["Event Hubs", asLastSeen(href("eventhubs"))], ...below]);

/** @param {AbortSignal} life */
export function hubView(life) {
  const [query, tab] = [{ hub: param("hub") ?? "" }, param("tab") === "groups" ? "groups" : "partitions"];
  document.title = `${query.hub} · Peeklock`;
  const head = div("stack");
  const list = live(life, (signal) => Promise.all([get("/eventhub", query, signal), get(tab === "groups" ? "/eventhub/groups" : "/eventhub/partitions", query, signal)]), ([hub, part]) => {
    patch(head, ...hubHead(hub, tab));
    if ("partitions" in part) return pagedTable("Partitions", partitionColumns(hub.name), part.partitions, ({ id }) => id, () => list.redraw());
    return [
      div("toolbar", span("muted", "Behind counts what readers have yet to be sent. Clients keep their own checkpoints."), button("Add a group", () => addGroup(hub.name), { icon: "plus" })),
      ...pagedTable("Consumer groups", groupColumns(hub.name), part.groups, ({ name }) => name, () => list.redraw()),
    ];
  }, (error) => (patch(head), missingHub(error)));
  return div("page", div("head", hubCrumbs(), head), div("card", list.element));
}
