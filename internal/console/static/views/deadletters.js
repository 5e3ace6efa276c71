import { div, h, patch } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { deadSuffix, entityHref, param, setParams } from "../lib/route.js";
import { discard, replay } from "../forms/triage.js";
import { live } from "../ui/live.js";
import { table } from "../ui/table.js";
import { badge, button, callout, clipped, when } from "../ui/widgets.js";
import { caption, cursorPager, isSearching, noMessages, readPage, searchFilter, searchForm, sequenceLink } from "./browse.js";
import { notePanel, reasonCounter, reasonLabel, reasonList } from "./reasons.js";

/** @import { Column } from "../ui/table.js" */
/** @import { Target } from "../forms/triage.js" */

/** @param {string} path @param {Wire.Stored[]} page @param {Set<number>} picked @param {() => void} redraw @returns {Column<Wire.Stored>[]} */
function columns(path, page, picked, redraw) {
  /** @param {string} label @param {Wire.Stored[]} messages */
  function box(label, messages) {
    const checked = messages.every((m) => picked.has(m.sequenceNumber));
    const onchange = () => {
      for (const m of messages) picked[checked ? "delete" : "add"](m.sequenceNumber);
      redraw();
    };
    return h("label", {}, h("input", { type: "checkbox", "aria-label": label, checked, onchange }));
  }
  const grouped = param("reason") !== undefined;
  return [
    { title: box("Select the page", page), style: "pick", cell: (m) => box(`Select #${m.sequenceNumber}`, [m]) },
    { title: "Sequence", cell: (m) => div("actions", sequenceLink(path + deadSuffix, m), m.state === "locked" && badge("locked")) },
    {
      title: grouped ? "Message" : "Reason", style: "grow",
      cell: (m) => div("lines", clipped(grouped ? caption(m) : reasonLabel(m.deadLetterReason ?? "")), m.deadLetterDescription && clipped(m.deadLetterDescription, "muted")),
    },
    { title: "Correlation id", style: "wide", cell: (m) => clipped(m.correlationId, "mono") },
    { title: "Contract", style: "wide", cell: (m) => clipped(m.contractVersion) },
    { title: "Deliveries", style: "num wide", cell: (m) => number(m.deliveryCount) },
    { title: "Enqueued", style: "num steady wider", cell: (m) => when(m.enqueuedAt) },
  ];
}

/** The buttons act on the selection, or without one on all that the list covers. @param {string} path @param {Set<number>} picked @param {() => void} done */
function triageButtons(path, picked, done) {
  /** @type {Target} */
  const target = picked.size ? { path, sequenceNumbers: [...picked].sort((a, b) => a - b) } : { path, filter: { ...searchFilter(), reason: param("reason") } };
  const which = picked.size ? `${picked.size} selected` : isSearching() ? "matches" : param("reason") === undefined ? "all" : "group";
  return [
    button(`Discard ${which}`, () => discard(target, done), { icon: "trash", class: "danger" }),
    button(`Replay ${which}`, () => replay(target, done), { icon: "replay" }),
  ];
}

/** @param {AbortSignal} life @param {() => Wire.Entity} entity */
export function deadLettersTab(life, entity) {
  const { path } = entity();
  /** @type {Set<number>} */
  const picked = new Set();
  const counter = reasonCounter(path);
  const [actions, note, transfers] = [div("actions"), div(""), div("")];
  const paging = cursorPager(() => list.refresh());

  /** @param {string} [reason] */
  function choose(reason) {
    setParams({ reason, from: undefined });
    reasons.redraw();
    narrow();
  }
  function narrow() {
    picked.clear();
    patch(actions); // they were for the list that is going
    list.refresh();
  }
  function done() {
    picked.clear();
    counter.forget();
  }

  /** @type {import("../ui/live.js").Live} */
  const reasons = live(life, counter.read, (tally) => {
    const reason = param("reason");
    const failed = entity().counts.transferDead;
    patch(note, reason !== undefined && notePanel(path, reason, tally.notes.find((each) => each.reason === reason)));
    patch(transfers, failed > 0 && callout("warn", h("a", { href: entityHref(path, { state: "transferDead" }) }, `Failed transfers (${number(failed)})`), " are kept apart."));
    return [reasonList(tally, reason, choose), !!tally.next && div("pad",
      button(counter.isCounting() ? "Counting…" : "Count the rest", () => (counter.countAll(), reasons.refresh()), { class: "small" }))];
  });

  const list = live(life, (signal) => readPage({ path: path + deadSuffix, reason: param("reason") }, signal), (page) => {
    // Nothing that has left the page stays selected unseen.
    for (const sequence of picked) {
      if (!page.messages.some((m) => m.sequenceNumber === sequence)) picked.delete(sequence);
    }
    patch(actions, page.messages.length > 0 && triageButtons(path, picked, done));
    return [
      page.messages.length
        ? table("Dead letters", columns(path, page.messages, picked, () => list.redraw()), page.messages, (m) => m.sequenceNumber)
        : noMessages(page, "No dead letters", param("reason") === undefined ? "A message that fails for good is kept here, with the reason." : "None with this reason is left."),
      paging(page),
    ];
  });

  return div("triage",
    div("stack", h("section", { class: "card reasons", "aria-label": "Reasons" }, reasons.element), transfers),
    div("card", div("toolbar", searchForm(narrow), actions), note, list.element));
}
