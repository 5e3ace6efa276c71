// Creating an entity and editing its settings. The server has the defaults and the limits.
import { change } from "../lib/api.js";
import { div, h } from "../lib/dom.js";
import { capital, number, tidyDuration } from "../lib/format.js";
import { entityHref } from "../lib/route.js";
import { openDialog, toast } from "../ui/dialog.js";
import { field, input, select } from "../ui/fields.js";
import { statusLabels } from "../ui/widgets.js";

/** @typedef {{name: string, label: string, type: "status" | "duration" | "number" | "flag" | "text", not?: Wire.Kind[], fixed?: boolean, common?: boolean}} Setting */

/** "not" has the kinds that lack it. A fixed one is chosen once, at creation. @type {Setting[]} */
const settings = [
  { name: "status", label: "Status", type: "status" },
  { name: "lockDuration", label: "Lock duration", type: "duration", not: ["topic"], common: true },
  { name: "maxDeliveryCount", label: "Maximum deliveries", type: "number", not: ["topic"], common: true },
  { name: "defaultTimeToLive", label: "Time to live", type: "duration" },
  { name: "autoDeleteOnIdle", label: "Delete when idle for", type: "duration" },
  { name: "duplicateDetectionWindow", label: "Duplicate window", type: "duration", not: ["subscription"] },
  { name: "maxSizeInMegabytes", label: "Maximum size (MB)", type: "number", not: ["subscription"] },
  { name: "maxMessageSizeInKilobytes", label: "Maximum message (KB)", type: "number", not: ["subscription"] },
  { name: "forwardTo", label: "Forward to", type: "text", not: ["topic"] },
  { name: "forwardDeadLetteredMessagesTo", label: "Forward dead letters to", type: "text", not: ["topic"] },
  { name: "userMetadata", label: "Metadata", type: "text" },
  { name: "requiresSession", label: "Sessions", type: "flag", not: ["topic"], fixed: true, common: true },
  { name: "requiresDuplicateDetection", label: "Duplicate detection", type: "flag", not: ["subscription"], fixed: true, common: true },
  { name: "enablePartitioning", label: "Partitioning", type: "flag", not: ["subscription"], fixed: true },
  { name: "deadLetterOnExpiration", label: "Dead-letter on expiry", type: "flag", not: ["topic"] },
  { name: "deadLetterOnFilterError", label: "Dead-letter on a filter error", type: "flag", not: ["queue", "topic"] },
];

const durationHint = "Write a duration as 90s, 1h30m or 3d. 0s means no limit.";

/** @param {Setting} setting @param {Wire.Settings[string]} value */
function display({ type }, value) {
  if (type === "status") return statusLabels[String(value)];
  if (type === "flag") return value ? "On" : "Off";
  if (type === "duration") return value === "0s" ? "No limit" : tidyDuration(String(value));
  return typeof value === "number" ? (value ? number(value) : "No limit") : String(value);
}

/** @param {Wire.Settings} values */
const applying = (values) => settings.filter(({ name }) => name in values && (name !== "duplicateDetectionWindow" || values.requiresDuplicateDetection));

/** @param {Wire.Entity} entity @returns {[string, string][]} */
export const settingFacts = ({ settings: values }) => applying(values).map((setting) => [setting.label, display(setting, values[setting.name])]);

/** @param {Setting} setting @param {Wire.Settings[string] | undefined} value */
function controlFor({ type }, value) {
  if (type === "status") return select(statusLabels, String(value));
  if (type === "flag") return h("input", { type: "checkbox", checked: value === true });
  const text = type === "duration" ? tidyDuration(String(value ?? "")) : String(value ?? "");
  return input(text, { placeholder: type !== "text" && "Default", required: type !== "text" && value !== undefined, ...(type === "number" && { type: "number", min: 0 }) });
}

/** Reads back only what was changed, so that someone else's edit of another setting stays. @param {Setting[]} list @param {Wire.Settings} values */
function settingsForm(list, values) {
  const rows = list.map((setting) => {
    const control = controlFor(setting, values[setting.name]);
    const read = () => (setting.type === "flag" ? control.matches(":checked") : setting.type === "number" && control.value ? Number(control.value) : control.value.trim());
    return { setting, element: field(setting.label, control), read, before: read() };
  });
  return {
    /** @param {(setting: Setting) => unknown} wanted */
    grid: (wanted) => div("grid", rows.filter(({ setting }) => wanted(setting)).map(({ element }) => element)),
    read: () => Object.fromEntries(rows.filter(({ read, before }) => read() !== before).map(({ setting, read }) => [setting.name, read()])),
  };
}

/** @param {string} [topic] to make a subscription of */
export function createEntity(topic) {
  const name = input("", { required: true, autofocus: true });
  const kind = select(topic ? { subscription: "Subscription" } : { queue: "Queue", topic: "Topic" }, undefined, { onchange: drawSettings });
  const hint = h("small", {}, `${durationHint} Sessions and duplicate detection cannot be changed later.`);
  const area = div("stack");
  let form = settingsForm([], {});
  function drawSettings() {
    form = settingsForm(settings.filter(({ type, not }) => type !== "status" && !not?.some((each) => each === kind.value)), {});
    area.replaceChildren(form.grid((s) => s.common), hint, h("details", {}, h("summary", {}, "More settings"), form.grid((s) => !s.common)));
  }
  drawSettings();

  openDialog({
    title: topic ? `New subscription of ${topic}` : "New entity", action: "Create", wide: true,
    async submit() {
      const path = (topic ? `${topic}/Subscriptions/` : "") + name.value.trim();
      /** @type {Wire.Entity} */
      const entity = await change("POST", "/entities", {}, { kind: kind.value, path, settings: form.read() });
      toast(`Created ${entity.path}`);
      location.assign(entityHref(entity.path));
    },
  }, div("grid", field("Name", name), field("Kind", kind)), area);
}

/** @param {Wire.Entity} entity */
export function editEntity({ path, kind, settings: values }) {
  const form = settingsForm(applying(values).filter(({ fixed }) => !fixed), values);
  openDialog({
    title: `${capital(kind)} ${path}`, action: "Save", wide: true,
    async submit() {
      await change("PATCH", "/entity", { path }, form.read());
      toast("Saved the settings");
    },
  }, form.grid(() => true), h("small", {}, durationHint));
}
