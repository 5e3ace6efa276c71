// The steps of a Durable Task instance, as bars on one scale of time.
import { brokerNow } from "../lib/api.js";
import { div, h, span, svg } from "../lib/dom.js";
import { elapsed, number, plural } from "../lib/format.js";
import { table } from "../ui/table.js";
import { badge } from "../ui/widgets.js";
import { lookOf, statusBadge, took } from "./status.js";

/** @type {Record<string, string>} */
const kinds = {
  activity: "Activity", orchestration: "Sub-orchestration", timer: "Timer", event: "Event", approval: "Decision", sent: "Event sent",
  suspended: "Suspended", resumed: "Resumed", rewound: "Rewound", terminated: "Terminated",
};

/** @param {Wire.TaskStep} step */
export const kindOf = ({ kind }) => kinds[kind] ?? kind;

/** @param {Wire.TaskStep} step */
export const nameOf = (step) => step.name || kindOf(step);

/** @param {Wire.TaskStep} step */
export const startOf = (step) => (step.retries?.[0] ?? step).started;

/** Whether it takes time, unlike an event. @param {Wire.TaskStep} step */
export const lasts = ({ kind }) => ["activity", "orchestration", "timer"].includes(kind);

/** @param {Wire.TaskStep} step */
const attemptsOf = (step) => [...(step.retries ?? []), step];

/** @param {Wire.TaskAttempt} attempt */
const spanOf = ({ started, ended }) => [Date.parse(started), ended ? Date.parse(ended) : Math.max(brokerNow(), Date.parse(started))];

/**
 * Places times from 0 to 100. A day's wait would leave a second's work no room, so
 * a stretch of 30 s or more that dwarfs all the shorter ones together is shortened.
 * @param {number[]} times
 */
function scaleOf(times) {
  const points = [...new Set(times)].sort((a, b) => a - b);
  const gaps = points.slice(1).map((time, i) => time - points[i]);
  let [shorter, long] = [0, Infinity];
  for (const gap of gaps.toSorted((a, b) => a - b)) {
    if (shorter > 0 && gap >= 30_000 && gap > 4 * shorter) {
      long = gap;
      break;
    }
    shorter += gap;
  }
  const widths = gaps.map((gap) => (gap < long ? gap : shorter / 5));
  const whole = widths.reduce((a, b) => a + b, 0);
  const places = [0];
  for (const [i, width] of widths.entries()) places.push(places[i] + (100 * width) / whole);
  return {
    at: (/** @type {number} */ time) => places[points.indexOf(time)],
    breaks: gaps.flatMap((gap, i) => (gap < long ? [] : [[places[i], places[i + 1]]])),
    length: points[points.length - 1] - points[0],
  };
}

/** @param {number} n */
const percent = (n) => `${n.toFixed(2)}%`;

/** @param {Wire.TaskStep} step @param {ReturnType<typeof scaleOf>} scale */
function bars(step, { at, breaks }) {
  const line = (/** @type {string} */ style, /** @type {number[]} */ [from, to]) => svg("line", { class: style, x1: percent(from), x2: percent(to), y1: "50%", y2: "50%" });
  return svg("svg", { class: "bars", "aria-hidden": "true" },
    breaks.map(([from, to]) => svg("rect", { x: percent(from), width: percent(to - from), height: "100%" })),
    line("thread", [at(Date.parse(startOf(step))), at(Date.parse(step.started))]),
    attemptsOf(step).map((attempt) => line(`bar ${lookOf(attempt.status).tone}`, spanOf(attempt).map(at))));
}

/** @param {Wire.TaskStep[]} steps @param {number | undefined} chosen @param {(index: number) => void} choose */
export function timeline(steps, chosen, choose) {
  const scale = scaleOf(steps.flatMap(attemptsOf).flatMap(spanOf));
  return div("gantt", table("Timeline", [
    { title: "Status", style: "terse", cell: (step) => statusBadge(step.status) },
    {
      title: "Step", style: "named",
      cell: (step) => div("name",
        h("button", { type: "button", class: "row-link", title: nameOf(step), "aria-pressed": String(step.index === chosen), onclick: () => choose(step.index) },
          span("faint", number(step.index + 1)), span("clip", nameOf(step))),
        step.retries && badge("warn", plural(step.retries.length, "retry", "retries"))),
    },
    { title: `Over ${elapsed(scale.length)}${scale.breaks.length ? ", shortened where shaded" : ""}`, style: "track wide", cell: (step) => bars(step, scale) },
    { title: "Duration", style: "num", cell: (step) => lasts(step) && took(startOf(step), step.ended) },
  ], steps, (step) => step.index));
}
