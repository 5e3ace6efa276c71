// What Event Grid's pages have in common.
import { call } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { asLastSeen, href, param } from "../lib/route.js";
import { badge, crumbs, none } from "../ui/widgets.js";

/** @import { Query } from "../lib/api.js" */
/** @typedef {{topic: string, subscription: string}} Place */

export const topicsRoute = "/eventgrid/topics";

/** @param {string} topic */
export const topicRoute = (topic) => `${topicsRoute}/${encodeURIComponent(topic)}`;

/** @param {Place} place */
export const subscriptionRoute = ({ topic, subscription }) => `${topicRoute(topic)}/subscriptions/${encodeURIComponent(subscription)}`;

/** @returns {Place} */
export const placeInURL = () => ({ topic: param("topic") ?? "", subscription: param("subscription") ?? "" });

/** @param {string} topic */
export const topicHref = (topic) => href("gridtopic", { topic });

/** @param {Place} place @param {Query} query */
export const subscriptionHref = (place, query = {}) => href("gridsubscription", { ...place, ...query });

/** @param {string} [topic] @param {[string, string][]} below */
export const gridCrumbs = (topic, ...below) =>
  crumbs([["Event Grid", asLastSeen(href("eventgrid"))], ...(topic === undefined ? [] : [/** @type {[string, string]} */ ([topic, topicHref(topic)])]), ...below]);

/** @param {string} route @param {AbortSignal} [signal] @param {Query} query */
export const read = (route, signal, query = {}) => call("GET", route, query, { signal });

/** @type {Record<string, string>} */
export const kindLabels = { custom: "Custom", namespace: "Namespace", system: "System" };

/** @type {Record<string, string>} */
export const schemaLabels = { EventGridSchema: "Event Grid schema", CloudEventSchemaV1_0: "CloudEvents 1.0" };

/** @type {Record<string, string>} */
export const destinationLabels = { WebHook: "Webhook", ServiceBusQueue: "Queue", ServiceBusTopic: "Service Bus topic", EventHub: "Event hub" };

/** @param {Wire.GridSubscription} subscription */
export const isTrigger = ({ properties }) => properties.destination?.endpointType === "LogicApp";

/** @param {Wire.GridSubscription} subscription */
export function destinationOf(subscription) {
  const { destination } = subscription.properties;
  if (!destination) return "Pulled by receivers";
  if (isTrigger(subscription)) return "A Logic App's trigger";
  return `${destinationLabels[destination.endpointType]} ${destination.properties.endpointBaseUrl ?? destination.properties.resourceId}`;
}

/** @type {Record<string, [tone: string, label: string]>} */
const states = { Creating: ["warn", "Validating"], AwaitingManualAction: ["warn", "Awaits validation"], Failed: ["bad", "Validation failed"], Expired: ["plain", "Expired"] };

/** @param {Wire.GridSubscription} subscription */
export function stateBadge({ provisioningState, problem }) {
  const [tone, label] = states[provisioningState] ?? (problem ? ["bad", "Has a problem"] : ["good", "Active"]);
  return badge(tone, label);
}

/** @param {Wire.GridSubscription} subscription */
export const undelivered = ({ pending, inFlight, retrying }) => pending + inFlight + retrying;

/** @param {Wire.GridTopic} topic @param {(subscription: Wire.GridSubscription) => number} count */
export const total = ({ subscriptions }, count) => subscriptions.reduce((sum, each) => sum + count(each), 0);

/** A count that stands out unless it is zero. @param {number} n @param {string} tone @param {string} link */
export const alarming = (n, tone, link) => (n ? h("a", { class: `badge ${tone}`, href: link }, number(n)) : h("span", { class: "faint" }, "0"));

/** @param {Wire.GridAttempt | undefined} attempt */
export const outcomeBadge = (attempt) => (attempt ? badge("warn", [attempt.status, attempt.outcome].filter(Boolean).join(" ")) : none());
