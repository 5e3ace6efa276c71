// One event that a subscription holds, with every attempt to deliver it.
import { call, isRefusal } from "../lib/api.js";
import { div, h, patch, span } from "../lib/dom.js";
import { exact, number } from "../lib/format.js";
import { poll } from "../lib/poll.js";
import { href, offset } from "../lib/route.js";
import { bodyCard } from "../ui/body.js";
import { loading, missing, orMissing } from "../ui/live.js";
import { badge, button, card, facts, when } from "../ui/widgets.js";
import { discard, replay } from "./forms.js";
import { gridCrumbs, placeInURL, subscriptionHref, subscriptionRoute } from "./parts.js";

/** @import { Child } from "../lib/dom.js" */
/** @typedef {Wire.GridEvent & {text: string, dead: boolean}} Found */

/**
 * Takes the event's own text out of a page of one, where it is the last field. Parsing it would round big numbers.
 * @param {string} page
 */
function eventText(page) {
  const name = ',"event":';
  return page.slice(page.indexOf(name) + name.length, page.lastIndexOf("}]"))
    .replace(/\\(?:u00(26|3c|3e)|.)/g, (escape, markup) => (markup ? String.fromCharCode(parseInt(markup, 16)) : escape));
}

/** An event keeps its number when it dies, so the dead letters are asked last. @param {string} route @param {number} sequence @param {AbortSignal} signal @returns {Promise<Found | undefined>} */
async function find(route, sequence, signal) {
  for (const part of ["events", "deadletters"]) {
    /** @type {string} */
    const page = await call("GET", `${route}/${part}`, { from: sequence, limit: 1 }, { signal, raw: true });
    const [event] = /** @type {Wire.GridEvents} */ (JSON.parse(page)).events;
    if (event?.sequenceNumber === sequence) return { ...event, text: eventText(page), dead: part === "deadletters" };
  }
  return undefined;
}

/** @param {Found} event */
function attemptsCard({ attempts, deliveryAttempts }) {
  const earlier = attempts.length - deliveryAttempts;
  return card("Attempts", null, attempts.length === 0
    ? h("p", { class: "pad muted" }, deliveryAttempts ? "A receiver's deliveries are counted, and not recorded one by one." : "None so far.")
    : h("ol", { class: "timeline" }, attempts.map(({ at, outcome, status, detail }, i) => h("li", { class: i < earlier ? "plain" : "bad" },
      div("event", h("strong", {}, [status, outcome].filter(Boolean).join(" ")), when(at)),
      div("muted", `${exact(at)} · ${i < earlier ? "before a replay" : `attempt ${i - earlier + 1}`}`),
      detail && div("muted", detail)))));
}

/** @param {Found} event */
const deliveryCard = (event) => card("Delivery", null, facts([
  ["Reason", event.deadLetterReason],
  ["Written", event.written && "To its dead-letter destination"],
  ["Attempts", number(event.deliveryAttempts)],
  ["Next attempt", event.nextAttempt && when(event.nextAttempt)],
  ["Published", when(event.publishTime)],
  ["Type", event.type && span("mono", event.type)],
  ["Subject", event.subject && span("mono", event.subject)],
  ["Id", event.id && span("mono", event.id)],
]));

/** @param {AbortSignal} life */
export function eventView(life) {
  const [place, sequence] = [placeInURL(), offset("sequence")];
  document.title = `Event #${sequence} · Peeklock`;
  const [head, status, body, attempts] = [div("head"), div("stack"), div(""), div("")];
  const choice = { sequenceNumbers: [sequence] };
  let [text, dead] = ["", false];

  /** @param {Found | undefined} event @param {Child} instead */
  function draw(event, instead) {
    dead = event?.dead ?? dead;
    const list = subscriptionHref(place, { tab: dead ? "dead" : undefined });
    const leave = () => (location.hash = list);
    patch(head, gridCrumbs(place.topic, [place.subscription, list]), event && div("heading",
      div("title", h("h1", {}, `Event #${sequence}`), dead ? badge("dead", "Dead letter") : event.deliveryAttempts ? badge("warn", "Retrying") : badge("active", "Undelivered")),
      dead && div("actions",
        button("Discard", () => discard(place, choice, 1, leave), { icon: "trash", class: "danger" }),
        button("Replay", () => replay(place, choice, 1, leave), { icon: "replay", class: "primary" }))));
    patch(status, instead);
    patch(attempts, event && div("stack", deliveryCard(event), attemptsCard(event)));
    // The body keeps its chosen format until its text changes.
    if (text === event?.text) return;
    text = event?.text ?? "";
    body.replaceChildren(...(event ? [bodyCard({ body: text, sequenceNumber: sequence })] : []));
  }

  draw(undefined, loading());
  poll(life, (signal) => find(subscriptionRoute(place), sequence, signal),
    (event) => draw(event, !event && missing("event", "It has been delivered, replayed under a new number, or discarded.", h("a", { href: subscriptionHref(place) }, "Its subscription"))),
    (error) => (isRefusal(error, 0) && text) || draw(undefined, orMissing("subscription", "All topics", href("eventgrid"))(error)));
  return div("page", head, status, div("split", body, attempts));
}
