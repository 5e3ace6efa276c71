// All Event Grid topics, and one with its subscriptions.
import { div, h, patch, span } from "../lib/dom.js";
import { capital, number } from "../lib/format.js";
import { href, param } from "../lib/route.js";
import { icon } from "../ui/icons.js";
import { live, orMissing } from "../ui/live.js";
import { namedList } from "../ui/named.js";
import { badge, button, callout, clipped, emptyState } from "../ui/widgets.js";
import { summary } from "../workflows/parts.js";
import { createSubscription, createTopic, deleteTopic, publish, showKeys } from "./forms.js";
import { alarming, destinationOf, gridCrumbs, kindLabels, read, schemaLabels, stateBadge, subscriptionHref, topicHref, topicRoute, topicsRoute, total, undelivered } from "./parts.js";

/** @import { Column } from "../ui/table.js" */

const shownProblems = 3;

/** @type {Column<Wire.GridTopic>[]} */
const topicColumns = [
  {
    title: "Name", style: "grow",
    cell: ({ name, subscriptions }) => div("name", span("kind", icon("topic")), h("a", { class: "row-link clip", href: topicHref(name), title: name }, name),
      subscriptions.some(({ problem }) => problem) && span("wide", badge("bad", "Has a problem"))),
  },
  { title: "Kind", style: "wide", cell: ({ kind, inputSchema }) => span("muted", `${kindLabels[kind]} · ${schemaLabels[inputSchema]}`) },
  { title: "Subscriptions", style: "num wider", cell: ({ subscriptions }) => number(subscriptions.length) },
  { title: "Published", style: "num wide", cell: ({ published }) => number(published) },
  { title: "Undelivered", style: "num", cell: (topic) => number(total(topic, undelivered)) },
  { title: "Dead", style: "num", cell: (topic) => alarming(total(topic, (each) => each.deadLetters), "bad", topicHref(topic.name)) },
];

/** @param {AbortSignal} life */
export function topicsView(life) {
  document.title = "Event Grid · Peeklock";
  const named = namedList(life, "Topics", () => list.redraw());
  const list = live(life, (signal) => read(topicsRoute, signal), (/** @type {{topics: Wire.GridTopic[]}} */ { topics }) =>
    (topics.length ? named.draw(topicColumns, topics) : emptyState("topic", "No Event Grid topics yet", "A topic routes each event to the webhooks, queues and hubs that want it.")));
  return div("page",
    div("heading", h("h1", {}, "Event Grid"), button("New topic", createTopic, { icon: "plus", class: "primary" })),
    div("card", div("toolbar", named.search), list.element));
}

/** @param {string} topic @returns {Column<Wire.GridSubscription>[]} */
function subscriptionColumns(topic) {
  const link = (/** @type {Wire.GridSubscription} */ { name }, /** @type {string | undefined} */ tab = undefined) => subscriptionHref({ topic, subscription: name }, { tab });
  return [
    { title: "Subscription", style: "grow", cell: (s) => div("lines", h("a", { class: "row-link clip", href: link(s), title: s.name }, s.name), clipped(destinationOf(s), "muted")) },
    { title: "State", style: "wide", cell: stateBadge },
    { title: "Matched", style: "num wider", cell: (s) => number(s.matched) },
    { title: "Pending", style: "num wide", cell: (s) => number(s.pending) },
    { title: "In flight", style: "num wider", cell: (s) => number(s.inFlight) },
    { title: "Retrying", style: "num", cell: (s) => alarming(s.retrying, "warn", link(s)) },
    { title: "Dead", style: "num", cell: (s) => alarming(s.deadLetters, "bad", link(s, "dead")) },
  ];
}

/** @param {Wire.GridTopic} topic */
const topicHead = (topic) => [
  div("heading",
    div("title", h("h1", {}, topic.name), badge("plain", `${kindLabels[topic.kind]} topic`)),
    div("actions",
      button("Delete", () => deleteTopic(topic), { icon: "trash", class: "danger" }),
      topic.kind !== "system" && [button("Keys", () => showKeys(topic)), button("Publish an event", () => publish(topic), { icon: "send" })],
      button("New subscription", () => createSubscription(topic), { icon: "plus", class: "primary" }))),
  summary([
    ["Input schema", schemaLabels[topic.inputSchema]],
    ["Published since the start", number(topic.published)],
    ["Wanted by no subscription", number(topic.unmatched)],
    ["Undelivered", number(total(topic, undelivered))],
    ["Dead letters", number(total(topic, (each) => each.deadLetters))],
  ]),
  topic.subscriptions.filter(({ problem }) => problem).slice(0, shownProblems).map(({ name, problem = "" }) => callout("bad", h("strong", {}, name), `: ${capital(problem)}.`)),
];

/** @param {AbortSignal} life */
export function topicView(life) {
  const name = param("topic") ?? "";
  document.title = `${name} · Peeklock`;
  const head = div("stack");
  const named = namedList(life, "Subscriptions", () => list.redraw());
  const list = live(life, (signal) => read(topicRoute(name), signal), (/** @type {Wire.GridTopic} */ topic) => {
    patch(head, ...topicHead(topic));
    return topic.subscriptions.length ? named.draw(subscriptionColumns(topic.name), topic.subscriptions)
      : emptyState("subscription", "No subscriptions", "Without one, a published event is not kept.");
  }, (error) => (patch(head), orMissing("topic", "All topics", href("eventgrid"))(error)));
  return div("page", div("head", gridCrumbs(), head), div("card", div("toolbar", named.search), list.element));
}
