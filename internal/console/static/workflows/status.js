// The statuses of both kinds of workflow. Each has a word and a shape, so that none depends on its colour.
import { brokerNow } from "../lib/api.js";
import { div, h, span } from "../lib/dom.js";
import { capital, elapsed, number } from "../lib/format.js";
import { icon } from "../ui/icons.js";

/** @import { IconName } from "../ui/icons.js" */
/** @import { Column } from "../ui/table.js" */

/** @type {Map<string, [label: string, tone: string, shape: IconName]>} */
const looks = new Map([
  ["", ["Not started", "plain", "dots"]],
  ["pending", ["Pending", "active", "dots"]],
  ["running", ["Running", "active", "play"]],
  ["waiting", ["Waiting", "warn", "clock"]],
  ["suspended", ["Suspended", "scheduled", "pause"]],
  ["completed", ["Completed", "good", "check"]],
  ["succeeded", ["Succeeded", "good", "check"]],
  ["failed", ["Failed", "bad", "cross"]],
  ["timedout", ["Timed out", "bad", "warning"]],
  ["terminated", ["Terminated", "plain", "stop"]],
  ["cancelled", ["Cancelled", "plain", "stop"]],
  ["canceled", ["Cancelled", "plain", "stop"]],
  ["skipped", ["Skipped", "plain", "skip"]],
]);

export function lookOf(status = "") {
  const [label, tone, shape] = looks.get(status.toLowerCase()) ?? [capital(status), "plain", "info"];
  return { label, tone, shape };
}

/** @param {string | undefined} status */
export function statusBadge(status) {
  const { label, tone, shape } = lookOf(status);
  return span(`badge status ${tone}`, icon(shape), span("", label));
}

/** How long something took, or has taken so far. @param {string | undefined} from @param {string | undefined} to */
export const took = (from, to) => from && elapsed((to ? Date.parse(to) : brokerNow()) - Date.parse(from));

/** @param {{finished: number, seconds: number}} figures */
export const meanTime = ({ finished, seconds }) => (finished ? elapsed((1000 * seconds) / finished) : undefined);

/** @param {Wire.RunCounts} counts */
export const sum = (counts) => Object.values(counts).reduce((a, b) => a + b, 0);

/** @typedef {{runs: Wire.RunCounts, link: (status?: string) => string}} Counted */

/** A rarer status is named beside the one that it is most like. @param {Counted} row @param {string[]} statuses @param {string} rarer */
function countCell({ runs, link }, statuses, rarer) {
  const status = statuses.find((each) => each in runs) ?? "";
  return div("counts",
    runs[rarer] > 0 && h("a", { class: `badge ${lookOf(rarer).tone}`, href: link(rarer), tabindex: -1 }, `${number(runs[rarer])} ${lookOf(rarer).label.toLowerCase()}`),
    runs[status] ? h("a", { class: status === "failed" ? "badge bad" : "plain", href: link(status), tabindex: -1 }, number(runs[status])) : !runs[rarer] && span("faint", "0"));
}

/** @type {Column<Counted>[]} */
export const countColumns = [
  { title: "Running", style: "num", cell: (row) => countCell(row, ["running"], "pending") },
  { title: "Waiting", style: "num", cell: (row) => countCell(row, ["waiting"], "suspended") },
  { title: "Failed", style: "num", cell: (row) => countCell(row, ["failed"], "timedOut") },
  { title: "Succeeded", style: "num wide", cell: (row) => countCell(row, ["succeeded", "completed"], "") },
];
