import { div, span, svg } from "../lib/dom.js";
import { bytes, number, plural, rate } from "../lib/format.js";
import { levels, rates } from "../lib/history.js";
import { age, none } from "./widgets.js";

/** @import { Child } from "../lib/dom.js" */

/** Draws from zero up, with the newest value on the right. @param {number[]} values @param {string} tone */
export function sparkline(values, tone) {
  const shown = values.length > 1 ? values : [];
  const top = Math.max(1, ...shown);
  const points = shown.map((value, i) => `${((100 * i) / (shown.length - 1)).toFixed(1)},${(23 - (value / top) * 20).toFixed(1)}`);
  return svg("svg", { class: `spark ${tone}`, viewBox: "0 0 100 24", preserveAspectRatio: "none", "aria-hidden": "true" },
    svg("path", { class: "base", d: "M0 23H100" }),
    shown.some(Boolean) && [
      svg("polygon", { points: `0,23 ${points.join(" ")} 100,23` }),
      svg("polyline", { points: points.join(" ") }),
    ]);
}

/** @param {Wire.Counts} counts */
export const backlog = (counts) => counts.active + counts.locked;

/** @param {Wire.Counts} counts */
export const deadCount = (counts) => counts.dead + counts.transferDead;

/** @param {string} label @param {Child} value @param {string} detail @param {Child} chart */
export const tile = (label, value, detail, chart) => div("tile", div("label", label), div("figure", div("value", value), chart), div("detail", detail));

/** The headline figures of one entity or of many. @param {string} key its history's @param {Wire.Figures} figures */
export function tiles(key, { counts, totals, oldest, receivers, sizeInBytes }) {
  /** @param {string} label @param {keyof Wire.Totals} total @param {string} detail @param {string} tone */
  function flow(label, total, detail, tone) {
    const series = rates(key, total);
    return tile(label, series.length ? [rate(series.at(-1)), span("unit", "/s")] : none(), detail, sparkline(series, tone));
  }
  const dead = deadCount(counts);
  return div("tiles",
    tile("Backlog", number(backlog(counts)), `${number(counts.locked)} locked · ${bytes(sizeInBytes)} stored`, sparkline(levels(key, backlog), "active")),
    tile("Oldest waiting", age(oldest), receivers ? plural(receivers, "receiver") : "No receivers", null),
    flow("Arriving", "arrived", `${number(totals.arrived)} since the start`, "scheduled"),
    flow("Completing", "completed", `${number(totals.retried)} retried · ${plural(totals.lockExpiries, "lock")} expired`, "good"),
    tile("Dead letters", span(dead ? "bad" : "", number(dead)), `${number(totals.deadLettered)} since the start`, sparkline(levels(key, deadCount), "bad")));
}
