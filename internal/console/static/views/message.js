// One message: why it is where it is, what it holds, and what has happened to it.
import { get, isRefusal, Refusal } from "../lib/api.js";
import { div, h, patch, span } from "../lib/dom.js";
import { bytes, capital, number, tidyDuration } from "../lib/format.js";
import { poll } from "../lib/poll.js";
import { asLastSeen, deadSuffix, entityHref, href, messageHref, offset, param, transferDeadSuffix } from "../lib/route.js";
import { addressing } from "../forms/message.js";
import { discard, replay } from "../forms/triage.js";
import { bodyCard, propertyList } from "../ui/body.js";
import { failure, loading, missing } from "../ui/live.js";
import { badge, button, callout, card, crumbs, emptyState, facts, when } from "../ui/widgets.js";

/** @typedef {{owner: string, dead: boolean, replayable: boolean, list: string}} Place */

/** @type {Record<string, [label: string, tone: string]>} */
const events = {
  enqueued: ["Sent", "active"],
  locked: ["Locked", "plain"],
  renewed: ["Lock renewed", "plain"],
  "lock-expired": ["Lock expired", "warn"],
  "holder-vanished": ["Holder disconnected", "warn"],
  abandoned: ["Abandoned", "warn"],
  deferred: ["Deferred", "deferred"],
  "dead-lettered": ["Dead-lettered", "bad"],
  replayed: ["Replayed", "good"],
};

/** @param {string} path @returns {Place} */
function placeOf(path) {
  const suffix = [transferDeadSuffix, deadSuffix].find((each) => path.toLowerCase().endsWith(each.toLowerCase())) ?? "";
  const owner = path.slice(0, path.length - suffix.length);
  const replayable = suffix === deadSuffix;
  return { owner, dead: suffix !== "", replayable, list: asLastSeen(entityHref(owner, replayable ? { tab: "dead" } : { state: suffix ? "transferDead" : undefined })) };
}

/** @param {Wire.Event[]} timeline */
const timelineCard = (timeline) => card("Timeline", null, timeline.length === 0 ? h("p", { class: "pad muted" }, "Nothing is recorded.") :
  h("ol", { class: "timeline" }, timeline.map(({ at, kind, who, detail }) => {
    const [label, tone] = Object.hasOwn(events, kind) ? events[kind] : [capital(kind), "plain"];
    return h("li", { class: tone }, div("event", h("strong", {}, label), when(at)), who && div("muted", `by ${who}`), detail && div("muted", detail));
  })));

/** @param {Wire.Stored} m */
const deliveryCard = (m) => card("Delivery", null, facts([
  ["Locked by", m.lockedBy],
  ["Lock expires", m.lockedUntil && when(m.lockedUntil)],
  ["Cannot be decoded", m.undecodable],
  ["Reason", m.deadLetterReason],
  ["Description", m.deadLetterDescription],
  ["Source", m.deadLetterSource],
  ["Deliveries", number(m.deliveryCount)],
  ["Enqueued", when(m.enqueuedAt)],
  ["Scheduled for", m.scheduledAt && when(m.scheduledAt)],
  ["Delay ends", m.delayedUntil && when(m.delayedUntil)],
  ["Expires", m.expiresAt && when(m.expiresAt)],
  ["Size", bytes(m.size)],
]));

/** @param {Wire.Stored} m */
const propertyCards = (m) => [
  card("Fields", null, facts([
    ...addressing.map(([name, label]) => /** @type {[string, Node | undefined]} */ ([label, m[name] ? span("mono", m[name]) : undefined])),
    ["Partition key", m.partitionKey],
    ["Time to live", m.timeToLive && tidyDuration(m.timeToLive)],
    ["Contract version", m.contractVersion],
  ])),
  m.properties && card("Properties", null, propertyList(m.properties)),
];

/** @param {Wire.Stored} message @param {Place} place @param {boolean} gone */
function heading(message, { owner, dead, replayable, list }, gone) {
  const target = { path: replayable ? owner : owner + transferDeadSuffix, sequenceNumbers: [message.sequenceNumber] };
  return [
    div("heading",
      div("title", h("h1", {}, `Message #${message.sequenceNumber}`), gone ? badge("plain", "Gone") : dead ? badge("dead", "Dead letter") : badge(message.state)),
      dead && !gone && div("actions",
        button("Discard", () => discard(target, () => location.assign(list)), { icon: "trash", class: "danger" }),
        replayable && button("Replay", () => replay(target, () => location.assign(list)), { icon: "replay", class: "primary" }))),
    gone
      ? callout("", h("strong", {}, "This message has left. "), "Below is how it last looked. ",
        !dead && h("a", { href: messageHref(owner + deadSuffix, message.sequenceNumber) }, "Look for it among the dead letters"))
      : message.diagnosis && callout(`diagnosis ${dead ? "bad" : message.state}`, h("h2", {}, "Why it is here"), h("p", {}, message.diagnosis)),
  ];
}

/**
 * A run's link names the message's id too, because a queue that is made anew counts from 1 again.
 * @param {string} path @param {number} sequence @param {AbortSignal} signal
 */
async function read(path, sequence, signal) {
  const message = await get("/message", { path, sequence }, signal);
  if (param("id") && param("id") !== message.messageId) throw new Refusal(404, "Another message has this number now.");
  return message;
}

/**
 * The message that started a run has usually been settled since.
 * @param {AbortSignal} life @param {HTMLElement} head @param {string} path @param {number} sequence
 */
function followFromRun(life, head, path, sequence) {
  read(path + deadSuffix, sequence, life).then(() => location.replace(messageHref(path + deadSuffix, sequence)), (error) =>
    patch(head, !isRefusal(error, 404) ? failure(error) : div("card", emptyState("check", `Message #${sequence} has left`,
      "It is neither waiting nor among the dead letters. The run keeps what it was given, as its input or its trigger's outputs.",
      button("Back to the run", () => history.back())))));
}

/** @param {AbortSignal} life */
export function messageView(life) {
  const [path, sequence] = [param("path") ?? "", offset("sequence")];
  const place = placeOf(path);
  document.title = `#${sequence} in ${path} · Peeklock`;
  const [head, delivery, body, fields, story] = [div("stack", loading()), div(""), div(""), div("stack"), div("story")];
  /** @type {Wire.Stored | undefined} */
  let last;

  poll(life, (signal) => read(path, sequence, signal), (message) => {
    if (!last) body.append(bodyCard(message)); // it never changes, and may be large
    last = message;
    patch(head, heading(message, place, false));
    patch(fields, propertyCards(message));
    patch(delivery, deliveryCard(message));
    patch(story, timelineCard(message.timeline ?? []));
  }, (error) => {
    const gone = isRefusal(error, 404);
    if (!last && gone && param("id") !== undefined) followFromRun(life, head, path, sequence);
    else if (!last) patch(head, gone ? missing("message", error, h("a", { href: place.list }, "Back to the list")) : failure(error));
    else if (gone) patch(head, heading(last, place, true));
    else if (!isRefusal(error, 0)) patch(head, failure(error));
  });

  /** @type {[string, string][]} */
  const above = [["Entities", asLastSeen(href(""))], [place.owner, place.dead ? entityHref(place.owner) : place.list]];
  return div("page",
    div("head", crumbs(place.dead ? [...above, ["Dead letters", place.list]] : above), head),
    div("split", div("stack", delivery, body, fields), story));
}
