// Writing a message.
import { change } from "../lib/api.js";
import { div, h } from "../lib/dom.js";
import { openDialog, toast } from "../ui/dialog.js";
import { field, input, textarea } from "../ui/fields.js";
import { propertyEditor } from "./properties.js";

/** The common ones come first. @type {[keyof Wire.Addressing, string][]} */
export const addressing = [
  ["messageId", "Message id"], ["subject", "Subject"], ["correlationId", "Correlation id"], ["sessionId", "Session id"],
  ["contentType", "Content type"], ["to", "To"], ["replyTo", "Reply to"], ["replyToSessionId", "Reply-to session id"],
];

/** The fields and properties of a message or a correlation filter. @param {Wire.Message} initial @param {HTMLElement[]} more fields to fold away with the rare ones */
export function headerEditor(initial = {}, ...more) {
  const inputs = addressing.map(([name]) => input(initial[name]));
  const fields = addressing.map(([, label], i) => field(label, inputs[i]));
  const properties = propertyEditor(initial.properties);
  return {
    element: div("stack",
      div("grid", fields.slice(0, 4)),
      h("details", { open: inputs.slice(5).some(({ value }) => value) }, h("summary", {}, "More fields"), div("grid", fields.slice(4), more)),
      properties.element),
    /** @returns {Wire.Message} */
    read: () => ({ ...Object.fromEntries(addressing.flatMap(([name], i) => (inputs[i].value ? [[name, inputs[i].value]] : []))), properties: properties.read() }),
  };
}

/** @param {string} path @param {boolean} needsSession */
export function sendMessage(path, needsSession) {
  const body = textarea("", { rows: 7, autofocus: true });
  const life = input("", { placeholder: "Such as 90s or 3d" });
  const at = input("", { type: "datetime-local", step: 1 });
  const header = headerEditor({}, field("Time to live", life), field("Schedule for", at, "In your time zone, by the broker's clock."));
  openDialog({
    title: `Send to ${path}`, action: "Send", wide: true,
    async submit() {
      const message = { ...header.read(), body: body.value, timeToLive: life.value.trim() || undefined, scheduledAt: at.value ? new Date(at.value).toISOString() : undefined };
      /** @type {Wire.Sent} */
      const { receipts: [receipt] } = await change("POST", "/messages", { path }, { messages: [message] });
      if (receipt.duplicate) throw new Error("Duplicate detection dropped this message: give it another message id.");
      toast(`Sent #${receipt.sequenceNumber} to ${path}`);
    },
  }, field("Body", body, needsSession ? "This entity has sessions, so the message needs a session id." : undefined), header.element);
}
