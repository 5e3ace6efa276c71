import { get } from "../lib/api.js";
import { div, h } from "../lib/dom.js";
import { bytes, number } from "../lib/format.js";
import { entityHref, offset } from "../lib/route.js";
import { live } from "../ui/live.js";
import { pageSize, skipPager, table } from "../ui/table.js";
import { badge, clipped, emptyState, none, when } from "../ui/widgets.js";

/** @import { Column } from "../ui/table.js" */

/** @param {string} path @returns {Column<Wire.Session>[]} */
const columns = (path) => [
  {
    title: "Session", style: "steady",
    cell: ({ id }) => h("a", { class: "row-link clip", title: id, href: entityHref(path, { where: `sys.SessionId = '${id.replaceAll("'", "''")}'` }) }, id),
  },
  { title: "State", cell: (s) => (s.lockedUntil ? badge("locked", "Held") : badge("plain", "Free")) },
  { title: "Holder", style: "grow", cell: (s) => clipped(s.lockedBy) },
  { title: "Lock expires", style: "num steady", cell: (s) => when(s.lockedUntil) },
  { title: "Messages", style: "num", cell: (s) => number(s.messages) },
  { title: "Stored state", style: "num wide", cell: (s) => (s.stateSize ? bytes(s.stateSize) : none()) },
];

/** @param {AbortSignal} life @param {() => Wire.Entity} entity */
export function sessionsTab(life, entity) {
  const { path } = entity();
  const list = live(life, (signal) => get("/sessions", { path, skip: offset("skip"), limit: pageSize }, signal), ({ sessions, total }) => (total === 0
    ? emptyState("inbox", "No sessions", "A session appears while it has messages, a state or a holder.")
    : [table("Sessions", columns(path), sessions, (s) => s.id), skipPager(sessions.length, total, offset("skip") + sessions.length < total, () => list.refresh())]));
  return div("card", list.element);
}
