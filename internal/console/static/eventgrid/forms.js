// The dialogs that change Event Grid.
import { brokerNow, change, isRefusal } from "../lib/api.js";
import { div, h, span } from "../lib/dom.js";
import { plural } from "../lib/format.js";
import { href } from "../lib/route.js";
import { isJSON } from "../ui/body.js";
import { confirmLoss, openDialog, toast, toasting } from "../ui/dialog.js";
import { field, input, select, textarea } from "../ui/fields.js";
import { facts } from "../ui/widgets.js";
import { destinationLabels, read, schemaLabels, subscriptionRoute, topicHref, topicRoute, total, undelivered } from "./parts.js";

/** @import { Place } from "./parts.js" */

/** A PUT replaces what is there, which a form that creates must not. @param {string} route @param {string} name @param {unknown} body */
async function create(route, name, body) {
  const taken = await read(route).catch((error) => (isRefusal(error, 404) ? undefined : Promise.reject(error)));
  if (taken) throw new Error(`${name} exists already: choose another name.`);
  return change("PUT", route, {}, body);
}

const nameInput = () => input("", { required: true, autofocus: true, pattern: "[A-Za-z0-9][A-Za-z0-9\\-]{2,}", title: "At least 3 letters, digits and hyphens" });

export function createTopic() {
  const name = nameInput();
  const schema = select(schemaLabels);
  const kind = select({ custom: "Custom: pushes what you publish", namespace: "Namespace: receivers pull CloudEvents", system: "System: pushes Service Bus's own events" }, "custom", {
    onchange: () => {
      schema.disabled = kind.value !== "custom";
      schema.value = kind.value === "namespace" ? "CloudEventSchemaV1_0" : "EventGridSchema";
    },
  });
  openDialog({
    title: "New Event Grid topic", action: "Create",
    async submit() {
      await create(topicRoute(name.value), name.value, { kind: kind.value, inputSchema: schema.value });
      location.hash = topicHref(name.value);
    },
  }, field("Name", name), field("Kind", kind), field("Input schema", schema, "The kind and the schema cannot change later."));
}

/** @param {Wire.GridTopic} topic */
export const deleteTopic = (topic) => confirmLoss(`Delete ${topic.name}?`,
  `Its ${plural(topic.subscriptions.length, "subscription")}, ${plural(total(topic, undelivered), "undelivered event")} and ${plural(total(topic, (each) => each.deadLetters), "dead letter")} will be deleted.`,
  "Delete", async () => {
    await change("DELETE", topicRoute(topic.name), {});
    location.hash = href("eventgrid");
  });

/** @param {Wire.GridTopic} topic */
export const showKeys = (topic) => toasting(async () => {
  /** @type {Wire.GridKeys} */
  const { endpoint, key, secondKey } = await read(`${topicRoute(topic.name)}/keys`);
  openDialog({ title: `Publishing to ${topic.name}`, wide: true }, facts([["Endpoint", span("mono", endpoint)], ["Key", span("mono", key)], ["Second key", span("mono", secondKey)]]));
})();

/** @param {string} text @param {string} what */
function checkedJSON(text, what) {
  if (!isJSON(text)) throw new Error(`${what} must be JSON, such as {"n": 1}.`);
  return text;
}

/** @param {Wire.GridTopic} topic */
export function publish(topic) {
  const cloud = topic.inputSchema !== "EventGridSchema";
  const [type, subject] = [input("Peeklock.Test", { required: true }), input("test", { required: !cloud })];
  const [id, source] = [input("", { placeholder: "A random one" }), input("/console", { required: true })];
  const data = textarea("{}", { rows: 7, autofocus: true });
  openDialog({
    title: `Publish to ${topic.name}`, action: "Publish", wide: true,
    async submit() {
      const time = new Date(brokerNow()).toISOString();
      const fields = JSON.stringify({
        id: id.value || crypto.getRandomValues(new BigUint64Array(1))[0].toString(16), subject: subject.value || undefined,
        ...(cloud ? { specversion: "1.0", type: type.value, source: source.value, time } : { eventType: type.value, eventTime: time, dataVersion: "1" }),
      });
      // The data goes as it was typed, so that a big number keeps its digits.
      const event = data.value.trim() ? `${fields.slice(0, -1)},"data":${checkedJSON(data.value, "The data")}}` : fields;
      await change("POST", `${topicRoute(topic.name)}/events`, {}, `{"events":[${event}]}`);
      toast(`Published an event to ${topic.name}`);
    },
  }, field("Data", data, "Any JSON."), div("grid", field("Type", type), field("Subject", subject), field("Id", id), cloud && field("Source", source)));
}

/** @param {boolean} pulled */
function propertiesForm(pulled) {
  const target = input("", { required: true });
  const targetPlace = div("");
  const kind = select(destinationLabels, "WebHook", { onchange: () => label() });
  const label = () => targetPlace.replaceChildren(kind.value === "WebHook" ? field("URL", target, "It must answer Azure's handshake now.") : field(`${destinationLabels[kind.value]}'s name`, target));
  label();
  const [types, prefix, suffix] = [input("", { placeholder: "All" }), input(), input()];
  const attempts = input("", { type: "number", min: 1, max: pulled ? 10 : 30, placeholder: pulled ? "10" : "30" });
  return {
    element: div("stack",
      !pulled && div("grid", field("Destination", kind), targetPlace),
      div("grid", field("Event types", types, "With commas between them."), field("Most attempts", attempts), field("Subject begins with", prefix), field("Subject ends with", suffix))),
    read() {
      const listed = types.value.split(",").map((each) => each.trim()).filter(Boolean);
      const [includedEventTypes, most] = [listed.length ? listed : undefined, Number(attempts.value) || undefined];
      if (pulled) {
        const filters = [["StringBeginsWith", prefix.value], ["StringEndsWith", suffix.value]].flatMap(([operatorType, text]) => (text ? [{ operatorType, key: "subject", values: [text] }] : []));
        return { deliveryConfiguration: { deliveryMode: "Queue", queue: { maxDeliveryCount: most } }, filtersConfiguration: { includedEventTypes, filters } };
      }
      return {
        destination: { endpointType: kind.value, properties: { [kind.value === "WebHook" ? "endpointUrl" : "resourceId"]: target.value.trim() } },
        filter: { includedEventTypes, subjectBeginsWith: prefix.value || undefined, subjectEndsWith: suffix.value || undefined },
        retryPolicy: { maxDeliveryAttempts: most },
      };
    },
  };
}

/** @param {Wire.GridTopic} topic */
export function createSubscription(topic) {
  const [name, form, text] = [nameInput(), propertiesForm(topic.kind === "namespace"), textarea("", { rows: 14, required: true })];
  const editor = div("", form.element);
  const asJSON = input("", {
    type: "checkbox",
    onchange: () => {
      text.value = JSON.stringify(form.read(), null, 2);
      editor.replaceChildren(asJSON.checked ? field("Properties", text, "As Azure takes them, with advanced filters, batches and a dead-letter destination.") : form.element);
    },
  });
  openDialog({
    title: `New subscription of ${topic.name}`, action: "Create", wide: true,
    async submit() {
      const properties = asJSON.checked ? checkedJSON(text.value, "The properties") : JSON.stringify(form.read());
      await create(subscriptionRoute({ topic: topic.name, subscription: name.value }), name.value, `{"properties":${properties}}`);
      toast(`Created ${name.value}`);
    },
  }, field("Name", name), editor, field("Write Azure's JSON", asJSON));
}

/** @param {Place} place @param {Wire.GridSubscription} s */
export const deleteSubscription = (place, s) => confirmLoss(`Delete ${s.name}?`,
  `Its ${plural(undelivered(s), "undelivered event")} and ${plural(s.deadLetters, "dead letter")} will be deleted.`, "Delete", async () => {
    await change("DELETE", subscriptionRoute(place), {});
    location.hash = topicHref(place.topic);
  });

/** @param {Place} place @param {"replay" | "discard"} verb @param {Wire.GridChoice} choice @param {() => void} [then] */
const triage = (place, verb, choice, then) => async () => {
  const { events } = await change("POST", `${subscriptionRoute(place)}/deadletters/${verb}`, {}, choice);
  toast(`${verb === "replay" ? "Replayed" : "Discarded"} ${plural(events, "dead letter")}`);
  then?.();
};

/** @param {Wire.GridChoice} choice @param {number} count */
const chosen = ({ all }, count) => plural(count, "dead letter") + (all ? ", and any that come before you confirm," : "");

/** @param {Place} place @param {Wire.GridChoice} choice @param {number} count @param {() => void} [then] */
export const replay = (place, choice, count, then) => openDialog({ title: `Replay to ${place.subscription}?`, action: "Replay", submit: triage(place, "replay", choice, then) },
  h("p", {}, `${chosen(choice, count)} will be delivered again, to this subscription alone. Each has all its attempts and its time to live again.`));

/** @param {Place} place @param {Wire.GridChoice} choice @param {number} count @param {() => void} [then] */
export const discard = (place, choice, count, then) =>
  confirmLoss(`Discard from ${place.subscription}?`, `${chosen(choice, count)} will be deleted.`, "Discard", triage(place, "discard", choice, then));
