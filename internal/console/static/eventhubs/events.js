// A partition with its readers and events, and one of those events.
import { get } from "../lib/api.js";
import { div, h, patch, span } from "../lib/dom.js";
import { bytes, number, plural } from "../lib/format.js";
import { href, offset, param, setParams } from "../lib/route.js";
import { bodyCard, bodyText, propertyList } from "../ui/body.js";
import { input } from "../ui/fields.js";
import { live, loading, missing, orMissing } from "../ui/live.js";
import { pager, pageSize, table } from "../ui/table.js";
import { button, card, clipped, emptyState, facts, none, segments, when } from "../ui/widgets.js";
import { summary } from "../workflows/parts.js";
import { sendEvent } from "./forms.js";
import { extent, hubCrumbs } from "./hubs.js";

/** @import { Column } from "../ui/table.js" */

const placeInURL = () => ({ hub: param("hub") ?? "", partition: param("partition") ?? "" });

const missingPartition = orMissing("partition", "All event hubs", href("eventhubs"));

/** @type {Column<Wire.PartitionReader>[]} */
const readerColumns = [
  { title: "Consumer group", cell: ({ group }) => clipped(group) },
  { title: "Reader", style: "grow", cell: ({ who }) => clipped(who, "muted") },
  { title: "Owner level", style: "num wide", cell: ({ ownerLevel }) => (ownerLevel === undefined ? none() : String(ownerLevel)) },
  { title: "Attached", style: "num wide", cell: ({ since }) => when(since) },
  { title: "Behind", style: "num", cell: ({ behind }) => number(behind) },
];

/** @param {ReturnType<typeof placeInURL>} place @returns {Column<Wire.HubEvent>[]} */
const eventColumns = (place) => [
  { title: "#", cell: ({ sequenceNumber }) => h("a", { class: "row-link", href: href("hubevent", { ...place, sequence: sequenceNumber }) }, `#${sequenceNumber}`) },
  { title: "Body", style: "grow", cell: (event) => (event.bodyBase64 ? span("muted", "Binary") : clipped(bodyText(event), "mono")) },
  { title: "Partition key", style: "wide", cell: ({ partitionKey }) => clipped(partitionKey) },
  { title: "Offset", style: "num wider", cell: (event) => String(event.offset) },
  { title: "Size", style: "num wider", cell: ({ size }) => bytes(size) },
  { title: "Enqueued", style: "num", cell: ({ enqueuedAt }) => when(enqueuedAt) },
];

/** Without a "from" in the URL it follows the partition's end, newest first. @param {AbortSignal} life */
export function partitionView(life) {
  const place = placeInURL();
  document.title = `${place.hub} · Peeklock`;
  const [head, ends] = [div("stack"), div("")];
  /** @param {number | undefined} from */
  function go(from) {
    setParams({ from });
    list.refresh();
  }
  const wanted = input("", { type: "number", min: 0, required: true, placeholder: "Go to a sequence number ↵", "aria-label": "Sequence number" });
  const jump = h("form", { class: "jump", onsubmit: (event) => (event.preventDefault(), go(Number(wanted.value))) }, wanted);

  const list = live(life, async (signal) => {
    const start = param("from") === undefined ? { last: pageSize } : { from: offset("from") };
    const page = await get("/eventhub/events", { ...place, ...start, limit: pageSize, bodyLimit: 160 }, signal);
    return { ...page, about: (await get("/eventhub/partitions", { hub: place.hub }, signal)).partitions[Number(place.partition)] };
  }, ({ events, next, more, about }) => {
    patch(head,
      div("heading", h("h1", {}, `Partition ${about.id}`), button("Send an event", () => sendEvent(place.hub, about.id), { icon: "send", class: "primary" })),
      summary([["Events", number(about.events)], ["Sequence numbers", extent(about)], ["Size", bytes(about.sizeInBytes)], ["Last event", when(about.lastEnqueuedAt)], ["Readers", number(about.readers.length)]]),
      about.readers.length > 0 && div("card", table("Readers", readerColumns, about.readers, ({ group, who, since }) => `${group} ${who} ${since}`)));
    patch(ends, segments("Start", [["0", "Oldest"], ["latest", "Latest"]], param("from") ?? "latest", (end) => go(end === "latest" ? undefined : 0)));
    if (about.events === 0) return emptyState("inbox", "No events", "None has been sent, or all are older than the hub's retention.");
    const first = events[0]?.sequenceNumber ?? next;
    return [
      events.length ? table("Events", eventColumns(place), param("from") === undefined ? events.toReversed() : events, (event) => event.sequenceNumber) : emptyState("inbox", "No more events", "This is the end of the partition."),
      pager(`${plural(events.length, "event")}. Looking disturbs no reader.`, first > about.firstSequenceNumber && (() => go(Math.max(0, first - pageSize))), more && (() => go(next)), "Older"),
    ];
  }, (error) => (patch(head), missingPartition(error)));

  return div("page", div("head", hubCrumbs([place.hub, href("eventhub", { hub: place.hub })]), head), div("card", div("toolbar", jump, ends), list.element));
}

/** @param {Wire.HubEvent} event */
const eventCards = (event) => div("split", bodyCard(event), div("stack",
  card("Fields", null, facts([
    ["Cannot be decoded", event.undecodable], ["Enqueued", when(event.enqueuedAt)], ["Offset", String(event.offset)], ["Size", bytes(event.size)],
    ["Partition key", event.partitionKey], ["Message id", event.messageId], ["Correlation id", event.correlationId], ["Content type", event.contentType],
  ])),
  event.properties && card("Properties", null, propertyList(event.properties))));

/** An event never changes, so it is read once. @param {AbortSignal} life */
export function eventView(life) {
  const [place, sequence] = [placeInURL(), offset("sequence")];
  document.title = `Event #${sequence} · Peeklock`;
  const [content, list] = [div("", loading()), href("partition", { ...place, from: sequence })];
  get("/eventhub/events", { ...place, from: sequence, limit: 1 }, life)
    .then(({ events: [event] }) => (event?.sequenceNumber === sequence ? eventCards(event)
      : missing("event", "It is older than the hub's retention, or has not been sent yet.", h("a", { href: list }, "Its partition"))))
    .catch((error) => missing("event", error, h("a", { href: list }, "Its partition")))
    .then((element) => content.replaceChildren(element));
  return div("page",
    div("head", hubCrumbs([place.hub, href("eventhub", { hub: place.hub })], [`Partition ${place.partition}`, list]), h("h1", {}, `Event #${sequence}`)),
    content);
}
