// Dead letters grouped by reason, with the operators' notes.
import { get } from "../lib/api.js";
import { div, h, span } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { editNote } from "../forms/note.js";
import { badge, button, clipped, when } from "../ui/widgets.js";

/** @typedef {{total: number, groups: Map<string, Wire.Group>, notes: Wire.Note[], next?: number}} Tally */

const groupsShown = 100;

/** @param {Tally} tally @param {Wire.Reasons} part */
function add(tally, { groups, next }) {
  for (const group of groups) {
    const known = tally.groups.get(group.reason);
    tally.groups.set(group.reason, known ? { ...known, count: known.count + group.count, newest: group.newest } : group);
  }
  tally.next = next;
}

/** Adds up the server's parts. A long queue is counted in full only when asked, and then once. @param {string} path */
export function reasonCounter(path) {
  /** @type {Tally | undefined} */
  let kept;
  let inFull = false;
  return {
    countAll: () => (inFull = true),
    isCounting: () => inFull && !!kept?.next,
    forget: () => ([kept, inFull] = [undefined, false]),
    /** @param {AbortSignal} signal */
    async read(signal) {
      const first = await get("/dead-letters", { path }, signal);
      let budget = inFull ? 1000 : 0;
      if (!kept || !first.next || (kept.total !== first.total && !inFull)) {
        budget = 300;
        kept = { total: 0, groups: new Map(), notes: [] };
        add(kept, first);
      }
      const tally = Object.assign(kept, { total: first.total, notes: first.notes });
      const deadline = performance.now() + budget;
      while (tally.next && performance.now() < deadline) {
        add(tally, await get("/dead-letters", { path, from: tally.next }, signal));
      }
      return tally;
    },
  };
}

/** @param {string} reason */
export const reasonLabel = (reason) => reason || "No reason given";

/** @param {Wire.Note | undefined} note */
export const verdict = (note) => note?.replay && (note.replay === "safe" ? badge("good", "Safe to replay") : badge("bad", "Do not replay"));

/** @param {Tally} tally @param {string | undefined} chosen @param {(reason?: string) => void} choose */
export function reasonList({ total, groups, notes, next }, chosen, choose) {
  const sorted = [...groups.values()].sort((a, b) => b.count - a.count);
  /** @param {string | undefined} reason @param {string} label @param {string} count @param {import("../lib/dom.js").Child[]} rest */
  const entry = (reason, label, count, ...rest) => h("button", { type: "button", class: "reason", "data-key": `${reason !== undefined} ${label}`, "aria-pressed": String(reason === chosen), onclick: () => choose(reason) },
    span("event", clipped(label), span("count", count)), ...rest);
  return [
    entry(undefined, "All reasons", number(total)),
    ...sorted.slice(0, groupsShown).map(({ reason, count, description, newest }) => {
      const note = notes.find((each) => each.reason === reason);
      return entry(reason, reasonLabel(reason), number(count) + (next ? "+" : ""),
        description && clipped(description, "muted"),
        span("actions muted", span("", "latest sent ", when(newest)), verdict(note)));
    }),
    sorted.length > groupsShown && h("p", { class: "pad muted" }, `And ${number(sorted.length - groupsShown)} rarer reasons.`),
  ];
}

/** @param {string} path @param {string} reason @param {Wire.Note | undefined} note */
export const notePanel = (path, reason, note) => div("note",
  note
    ? div("", div("actions", h("strong", {}, note.owner ? `Owner: ${note.owner}` : "No owner"), verdict(note)),
      note.text && h("p", {}, note.text), h("small", {}, `Noted by ${note.by || "someone"}, `, when(note.at)))
    : span("muted", "No note yet. Say who owns this failure, and whether a replay is safe."),
  button(note ? "Edit note" : "Add a note", () => editNote(path, reason, note), { icon: "edit", class: "small" }));
