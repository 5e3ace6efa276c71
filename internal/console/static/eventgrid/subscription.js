// An event subscription: its figures, its undelivered events, its dead letters and its properties.
import { div, h, patch, span } from "../lib/dom.js";
import { capital, number, plural } from "../lib/format.js";
import { href, param } from "../lib/route.js";
import { prettyJSON } from "../ui/body.js";
import { live, orMissing } from "../ui/live.js";
import { cursorPager, pageSize, table } from "../ui/table.js";
import { age, button, callout, clipped, emptyState, when } from "../ui/widgets.js";
import { summary } from "../workflows/parts.js";
import { deleteSubscription, discard, replay } from "./forms.js";
import { destinationOf, gridCrumbs, isTrigger, outcomeBadge, placeInURL, read, stateBadge, subscriptionHref, subscriptionRoute, undelivered } from "./parts.js";

/** @import { Column } from "../ui/table.js" */
/** @import { Place } from "./parts.js" */

/** @param {Record<string, number>} counts */
const tallies = (counts) => Object.entries(counts).map(([name, n]) => `${name} ${number(n)}`).join(" · ");

/** @param {Place} place @param {Wire.GridSubscription} s @param {string} tab */
function subscriptionHead(place, s, tab) {
  /** @type {[name: string, label: string, count?: number][]} */
  const tabs = [["events", "Undelivered", undelivered(s)], ["dead", "Dead letters", s.deadLetters], ["properties", "Properties"]];
  return [
    div("head",
      div("heading",
        div("title", h("h1", {}, s.name), stateBadge(s)),
        !isTrigger(s) && button("Delete", () => deleteSubscription(place, s), { icon: "trash", class: "danger" })),
      h("p", { class: "muted" }, destinationOf(s))),
    s.problem && callout("bad", `${capital(s.problem)}.`),
    summary([
      ["Pending", number(s.pending)], ["In flight", number(s.inFlight)], ["Retrying", number(s.retrying)], ["Oldest", s.oldest && age(s.oldest)],
      ["Matched since the start", number(s.matched)], ["Attempts", tallies(s.outcomes)], ["Dead-lettered", tallies(s.deadReasons)],
    ]),
    h("nav", { class: "tabs", "aria-label": "Views" }, tabs.map(([name, label, count]) =>
      h("a", { id: `tab-${name}`, href: subscriptionHref(place, { tab: name }), "aria-current": name === tab && "page" },
        label, !!count && span(name === "dead" ? "count bad" : "count", number(count))))),
  ];
}

/** @param {Place} place @returns {Column<Wire.GridEvent>[]} */
const eventColumns = (place) => [
  { title: "#", cell: ({ sequenceNumber }) => h("a", { class: "row-link", href: href("gridevent", { ...place, sequence: sequenceNumber }) }, `#${sequenceNumber}`) },
  { title: "Event", style: "grow", cell: ({ type, subject, id }) => div("lines", clipped(type), clipped([subject, id].filter(Boolean).join(" · "), "muted")) },
  { title: "Published", style: "num wider", cell: (event) => when(event.publishTime) },
  { title: "Attempts", style: "num wide", cell: (event) => number(event.deliveryAttempts) },
  { title: "Last outcome", cell: (event) => outcomeBadge(event.attempts.at(-1)) },
];

/** @param {AbortSignal} life */
export function subscriptionView(life) {
  const place = placeInURL();
  const [route, asked] = [subscriptionRoute(place), param("tab")];
  const tab = asked === "dead" || asked === "properties" ? asked : "events";
  document.title = `${place.subscription} · Peeklock`;
  const head = div("stack");
  /** @type {Set<number>} */
  const ticked = new Set();

  /** @type {Column<Wire.GridEvent>} */
  const pick = {
    title: span("unseen", "Select"), style: "pick",
    cell: ({ sequenceNumber: n }) => h("label", {}, h("input", {
      type: "checkbox", "aria-label": `Select #${n}`, checked: ticked.has(n), onchange: () => (ticked.delete(n) || ticked.add(n), list.redraw()),
    })),
  };

  /** @param {Wire.GridSubscription} s @param {Wire.GridEvent[]} events */
  function deadLetters(s, events) {
    // Nothing that is out of sight stays ticked.
    for (const n of ticked) if (!events.some((event) => event.sequenceNumber === n)) ticked.delete(n);
    const [choice, count, which] = ticked.size ? [{ sequenceNumbers: [...ticked] }, ticked.size, `${ticked.size} selected`] : [{ all: true }, s.deadLetters, "all"];
    return [
      div("toolbar", span("muted", "A replay goes to this subscription alone."), div("actions",
        button(`Discard ${which}`, () => discard(place, choice, count), { icon: "trash", class: "danger" }),
        button(`Replay ${which}`, () => replay(place, choice, count), { icon: "replay", class: "primary" }))),
      table("Dead letters", [pick, ...eventColumns(place), { title: "Reason", style: "wide", cell: (event) => clipped(event.deadLetterReason) }], events, (event) => event.sequenceNumber),
    ];
  }

  const list = live(life, async (signal) => {
    /** @type {[Wire.GridSubscription, Wire.GridEvents]} */
    const both = await Promise.all([
      read(route, signal),
      tab === "properties" ? { events: [] } : read(`${route}/${tab === "dead" ? "deadletters" : "events"}`, signal, { from: param("cursor"), limit: pageSize }),
    ]);
    return both;
  }, ([s, { events, next }]) => {
    patch(head, ...subscriptionHead(place, s, tab));
    if (tab === "properties") {
      return [h("pre", { class: "body", tabindex: 0 }, prettyJSON(JSON.stringify(s.properties))), h("footer", { class: "pager muted" }, "Secrets are left out, and so is a webhook's query.")];
    }
    const pages = cursorPager(plural(events.length, "event"), next ? String(next) : undefined, () => list.refresh());
    if (events.length === 0 && param("cursor")) return [emptyState("inbox", "No more events", "This is the end of the list."), pages];
    if (events.length === 0) {
      return tab === "dead" ? emptyState("check", "No dead letters", "An event comes here when its attempts or its time run out, or its destination refuses it for good.")
        : emptyState("inbox", "No undelivered events", "An event stays here until it is delivered or dead-lettered.");
    }
    if (tab === "dead") return [...deadLetters(s, events), pages];
    return [table("Events", [...eventColumns(place), { title: "Next attempt", style: "num wide", cell: (event) => when(event.nextAttempt) }], events, (event) => event.sequenceNumber), pages];
  }, (error) => (patch(head), orMissing("subscription", "All topics", href("eventgrid"))(error)));

  return div("page", div("head", gridCrumbs(place.topic), head), div("card", list.element));
}
