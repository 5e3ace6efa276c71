import { div, patch, span } from "../lib/dom.js";
import { bytes, capital, number } from "../lib/format.js";
import { param, setParams, transferDeadSuffix } from "../lib/route.js";
import { bodyText } from "../ui/body.js";
import { live } from "../ui/live.js";
import { table } from "../ui/table.js";
import { badge, clipped, segments, when } from "../ui/widgets.js";
import { caption, cursorPager, noMessages, readPage, searchForm, sequenceLink } from "./browse.js";

/** @import { Column } from "../ui/table.js" */

/** What holds a message back, and until when. @param {Wire.Stored} m */
function hold(m) {
  if (m.state === "locked") return div("lines", clipped(m.lockedBy), span("muted", "expires ", when(m.lockedUntil)));
  if (m.state === "scheduled" || m.state === "delayed") return span("muted", "due ", when(m.delayedUntil ?? m.scheduledAt));
  return m.deadLetterReason && clipped(m.deadLetterReason);
}

/** @param {string} path @param {Wire.Entity} entity @returns {Column<Wire.Stored>[]} */
const columns = (path, { requiresSession }) => [
  { title: "Sequence", cell: (m) => sequenceLink(path, m) },
  { title: "State", cell: (m) => badge(path.endsWith(transferDeadSuffix) ? "dead" : m.state) },
  {
    title: "Message", style: "grow",
    cell: (m) => div("lines", clipped(caption(m)), clipped(bodyText(m) || (m.bodyBase64 ? "(binary)" : "(empty)"), "mono muted")),
  },
  ...(requiresSession ? [{ title: "Session", style: "wide", cell: (/** @type {Wire.Stored} */ m) => clipped(m.sessionId) }] : []),
  { title: "Held", style: "wide", cell: hold },
  { title: "Deliveries", style: "num wide", cell: (m) => number(m.deliveryCount) },
  { title: "Size", style: "num wider", cell: (m) => bytes(m.size) },
  { title: "Enqueued", style: "num steady wide", cell: (m) => when(m.enqueuedAt) },
];

/** @param {Wire.Counts} counts @returns {[string, string, number?][]} */
function stateChoices(counts) {
  const states = /** @type {const} */ (["active", "locked", "scheduled", "deferred", "delayed", "transferDead"]);
  const shown = states.filter((state, i) => i < 4 || counts[state] > 0 || state === param("state"));
  return [["", "All"], ...shown.map((state) => /** @type {[string, string, number]} */ ([state, state === "transferDead" ? "Failed transfers" : capital(state), counts[state]]))];
}

/** @param {AbortSignal} life @param {() => Wire.Entity} entity */
export function messagesTab(life, entity) {
  const states = div("");
  const drawStates = () => patch(states, entity().kind !== "topic" && segments("State", stateChoices(entity().counts), param("state") ?? "", (state) => {
    setParams({ state: state || undefined, from: undefined });
    drawStates();
    list.refresh();
  }));
  const paging = cursorPager(() => list.refresh());

  const list = live(life, async (signal) => {
    const query = param("state") === "transferDead" ? { path: entity().path + transferDeadSuffix } : { path: entity().path, state: param("state") };
    return { path: query.path, page: await readPage(query, signal) };
  }, ({ path, page }) => {
    drawStates();
    return [
      page.messages.length
        ? table("Messages", columns(path, entity()), page.messages, (m) => m.sequenceNumber)
        : noMessages(page, "No messages", param("state") ? "None is in this state now." : "New ones appear here as they arrive."),
      paging(page),
    ];
  });
  drawStates();
  return div("card", div("toolbar", states, searchForm(list.refresh)), list.element);
}
