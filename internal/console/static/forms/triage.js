// Replaying and discarding dead letters.
import { announceChange, call, get } from "../lib/api.js";
import { div, h, patch } from "../lib/dom.js";
import { capital, describe, number, plural } from "../lib/format.js";
import { deadSuffix, messageHref, transferDeadSuffix } from "../lib/route.js";
import { openDialog, toast, toasting } from "../ui/dialog.js";
import { field, operatorField, textarea } from "../ui/fields.js";
import { callout } from "../ui/widgets.js";
import { addressing, headerEditor } from "./message.js";
import { propertyEditor } from "./properties.js";

/** Those numbers, or else all that the filter picks. @typedef {{path: string, sequenceNumbers?: number[], filter?: Wire.Filter}} Target */
/** @typedef {{count: number, exact: boolean, through?: number, notes: Wire.Note[], message?: Wire.Stored}} Survey */
/** @typedef {"replay" | "discard"} Verb */

const countMilliseconds = 1000;
const skipsShown = 20;

/** @param {Verb} verb @param {string} path @param {Wire.Triage} body @returns {Promise<Wire.Triaged>} */
const post = (verb, path, body) => call("POST", `/dead-letters/${verb}`, { path }, { body });

/** Finds out what is at stake, for the confirmation. @param {Target} target @returns {Promise<Survey>} */
async function survey({ path, sequenceNumbers, filter }) {
  const { total, notes } = await get("/dead-letters", { path });
  /** @param {string | undefined} reason */
  const about = (reason) => notes.filter((note) => reason === undefined || note.reason === reason);
  if (sequenceNumbers?.length === 1) {
    const message = await get("/message", { path: path.endsWith(transferDeadSuffix) ? path : path + deadSuffix, sequence: sequenceNumbers[0] });
    return { count: 1, exact: true, notes: about(message.deadLetterReason ?? ""), message };
  }
  if (sequenceNumbers) return { count: sequenceNumbers.length, exact: true, notes: about(undefined) };

  const everything = Object.values(filter ?? {}).every((value) => value === undefined);
  const deadline = performance.now() + (everything ? 0 : countMilliseconds);
  let [count, part] = [0, /** @type {Wire.Triaged} */ ({ sequenceNumbers: [] })];
  do {
    part = await post("discard", path, { all: true, filter, dryRun: true, from: part.next, through: part.through });
    count += part.sequenceNumbers.length;
  } while (part.next && performance.now() < deadline);
  // The work must not run on into later messages, which nobody has agreed to.
  const through = part.through ?? (part.next ? undefined : part.sequenceNumbers.at(-1));
  return { count: everything && part.next ? total : count, exact: everything || !part.next, through, notes: about(filter?.reason) };
}

/** @param {Target} target @param {Survey} found */
function subject({ filter = {} }, { count, exact, message }) {
  const conditions = Object.entries(filter).filter(([, value]) => value !== undefined)
    .map(([name, value]) => (name === "where" ? value : `${name.replace(/[A-Z]/, " $&").toLowerCase()} “${value}”`));
  return [
    h("strong", {}, message ? `Dead letter #${message.sequenceNumber}` : `${exact ? "" : "At least "}${plural(count, "dead letter")}`),
    conditions.length > 0 && ` with ${conditions.join(" and ")}`,
  ];
}

/** Reads back only what differs, since the server keeps the rest byte for byte. @param {Wire.Stored} message */
function messageEditor(message) {
  const body = message.body === undefined || message.truncated ? undefined : textarea(message.body, { rows: 8 });
  const header = headerEditor(message);
  const [text, before] = [body?.value, header.read()];
  return {
    element: div("stack", body ? field("Body", body) : h("small", {}, "This body is not text, and stays as it is."), header.element),
    /** @returns {Wire.Edit} */
    read() {
      const after = header.read();
      const [had, has] = [before.properties ?? {}, after.properties ?? {}];
      const changed = addressing.filter(([name]) => after[name] !== before[name]);
      const emptied = changed.find(([name]) => !after[name]);
      if (emptied) throw new Error(`${emptied[1]} can be changed but not removed: give it a value.`);
      return {
        ...Object.fromEntries(changed.map(([name]) => [name, after[name]])),
        body: body?.value === text ? undefined : body?.value,
        properties: Object.fromEntries(Object.entries(has).filter(([name, value]) => value !== had[name])),
        removeProperties: Object.keys(had).filter((name) => !Object.hasOwn(has, name)),
      };
    },
  };
}

function bulkEditor() {
  const properties = propertyEditor({}, "Properties to set on each");
  return { element: properties.element, read: () => ({ properties: properties.read() }) };
}

/** @param {Wire.Edit} edit */
const unlessEmpty = (edit) => (Object.values(edit).some((value) => (typeof value === "object" && value ? Object.keys(value).length : value !== undefined)) ? edit : undefined);

/**
 * Works in the server's bounded parts. Closing the dialog stops it after the part
 * that is under way, so the count that it reports is true.
 * @param {Verb} verb @param {Target} target @param {Survey} found @param {Wire.Triage} request @param {HTMLDialogElement} dialog @param {Element} meter
 */
async function run(verb, { path, sequenceNumbers, filter }, found, request, dialog, meter) {
  const did = verb === "replay" ? "Replayed" : "Discarded";
  let [count, locked, part] = [0, 0, /** @type {Wire.Triaged} */ ({ sequenceNumbers: [], through: found.through })];
  /** @type {Wire.Skip[]} */
  const skipped = [];
  try {
    do {
      patch(meter, h("progress", { "aria-label": "Progress", max: found.count, value: found.exact && count }),
        h("small", {}, `${did} ${number(count)}${found.exact ? ` of ${number(found.count)}` : ""}. Cancel stops here, and keeps what is done.`));
      part = await post(verb, path, { ...request, ...(sequenceNumbers ? { sequenceNumbers } : { all: true, filter, from: part.next, through: part.through }) });
      count += part.sequenceNumbers.length;
      locked += part.locked ?? 0;
      skipped.push(...(part.skipped ?? []));
    } while (part.next && dialog.open);
  } catch (error) {
    const text = `${count ? `${did} ${number(count)}, and then: ` : ""}${describe(error)}`;
    if (!dialog.open) toast(text, "bad");
    throw new Error(text, { cause: error });
  } finally {
    patch(meter);
  }
  toast(`${part.next ? "Stopped. " : ""}${did} ${plural(count, "dead letter")}${locked ? `, and passed over ${number(locked)} that receivers have locked` : ""}`);
  return skipped;
}

/** @param {string} path @param {Wire.Skip[]} skipped */
const showSkipped = (path, skipped) => openDialog({ title: `${plural(skipped.length, "dead letter")} could not be replayed`, wide: true },
  skipped.slice(0, skipsShown).map(({ sequenceNumber, why }) => h("p", {}, h("a", { href: messageHref(path + deadSuffix, sequenceNumber) }, `#${sequenceNumber}`), ` ${why}`)),
  h("small", {}, skipped.length > skipsShown && `These are the first ${skipsShown}. `, "They stay among the dead letters, and can be replayed one by one with an edit."));

/** @param {Verb} verb @param {Target} target @param {() => void} done */
async function triage(verb, target, done) {
  const found = await survey(target);
  if (document.querySelector("dialog[open]")) return; // a second click, while the first was counting
  if (found.exact && !found.count) throw new Error(`There is nothing to ${verb}: no dead letter matches, or receivers have them locked.`);
  const by = operatorField();
  const editor = verb === "discard" ? undefined : found.message ? messageEditor(found.message) : bulkEditor();
  const unsafe = editor ? found.notes.filter((note) => note.replay === "unsafe") : [];
  const meter = div("stack tight");
  const place = h("strong", {}, target.path);
  const dialog = openDialog({
    title: `${capital(verb)} ${found.message ? "this dead letter" : "dead letters"}?`, action: capital(verb), danger: !editor || unsafe.length > 0, wide: !!editor,
    async submit() {
      try {
        const skipped = await run(verb, target, found, { by: by.read(), edit: editor && unlessEmpty(editor.read()) }, dialog, meter);
        done();
        if (skipped.length === 0) return;
        dialog.close();
        showSkipped(target.path, skipped);
      } finally {
        announceChange();
      }
    },
  },
  editor
    ? h("p", {}, subject(target, found), " will go back to ", place, " alone, with a fresh delivery count.")
    : h("p", {}, subject(target, found), " will be deleted from ", place, ". ",
      target.filter && "An earlier message that joins them meanwhile may go too. ", "This cannot be undone."),
  unsafe.map((note) => callout("warn", h("strong", {}, `A note says not to replay “${note.reason}”. `), note.owner && `Ask ${note.owner}. `, note.text)),
  by.element,
  editor && h("details", {}, h("summary", {}, "Edit before replaying"), editor.element),
  meter);
}

/** @param {Target} target @param {() => void} done */
export const replay = (target, done) => toasting(() => triage("replay", target, done))();

/** @param {Target} target @param {() => void} done */
export const discard = (target, done) => toasting(() => triage("discard", target, done))();
