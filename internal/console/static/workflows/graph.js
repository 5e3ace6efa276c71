// Draws a Logic App's run. The page allows no inline style, so SVG's attributes place the parts.
import { div, h, span, svg } from "../lib/dom.js";
import { capital, number, plural } from "../lib/format.js";
import { openDialog } from "../ui/dialog.js";
import { field, input } from "../ui/fields.js";
import { icon } from "../ui/icons.js";
import { button } from "../ui/widgets.js";
import { isLoop, layOut, node, roundsHeight } from "./layout.js";
import { lookOf, took } from "./status.js";

/** @import { Action, Block, Box, Edge } from "./layout.js" */
/** @typedef {{chosen: Action, choose: (action: Action) => void, turn: (loop: Action, round: number) => void}} Controls */

const margin = 20;

/** The designer writes a name's spaces as underscores. @param {string} name */
export const title = (name) => name.replaceAll("_", " ");

/** @param {Action} action */
const reached = ({ step }) => !!step && step.status !== "Skipped";

/** @param {string[]} statuses */
export const either = (statuses) => statuses.map((status) => lookOf(status).label.toLowerCase()).join(" or ");

/** @param {Action} action @param {Controls} controls */
function actionButton(action, { chosen, choose }) {
  const { name, type, step } = action;
  const { label, shape } = lookOf(step?.status);
  const time = took(step?.started, step?.ended);
  return h("button", { type: "button", class: "node", title: `${name} (${type})`, "aria-pressed": String(action === chosen), onclick: () => choose(action) },
    span("mark", icon(shape)),
    span("lines", span("clip", title(name)), span("clip muted",
      [label, reached(action) && time !== "0ms" && time, step?.retries ? plural(step.retries.length, "retry", "retries") : type].filter(Boolean).join(" · "))));
}

/** @param {Action} action @param {Controls} controls */
function roundPicker(action, { turn }) {
  const { begun = 0, shown = 0, items = 0, failed = 0, failedRounds = [] } = action.step?.loop ?? {};
  if (begun === 0) return div("rounds muted", "No iterations");
  /** @param {"left" | "right"} shape @param {string} label @param {number} to */
  const arrow = (shape, label, to) =>
    button("", () => to >= 0 && to < begun && turn(action, to), { icon: shape, class: "quiet", "aria-label": label, "aria-disabled": String(to < 0 || to >= begun) });
  function jump() {
    const round = input(String(shown + 1), { type: "number", min: 1, max: begun, required: true });
    openDialog({ title: title(action.name), action: "Show", submit: async () => turn(action, round.valueAsNumber - 1) }, field("Iteration", round, `From 1 to ${number(begun)}.`));
    round.select();
  }
  const failures = failedRounds.toSorted((a, b) => a - b);
  return h("div", { class: "rounds", role: "group", "aria-label": `Iterations of ${action.name}` },
    arrow("left", "Previous iteration", shown - 1),
    button(`${number(shown + 1)} of ${number(Math.max(items, begun))}`, jump, { class: "quiet", title: "Go to an iteration" }),
    arrow("right", "Next iteration", shown + 1),
    failed > 0 && button(`${number(failed)} failed`, () => turn(action, failures.find((round) => round > shown) ?? failures[0]), { class: "quiet danger", title: "Go to the next that failed" }));
}

/** @param {Edge} edge */
const unusual = ({ statuses }) => statuses.join() !== "Succeeded";

/** Goes down, across and down again, with round corners. @param {number[]} from @param {number[]} to */
function bend([fromX, fromY], [x, y]) {
  const radius = Math.min(7, Math.abs(x - fromX) / 2);
  const [turn, level] = [Math.sign(x - fromX) * radius, fromY + 14];
  return radius ? `V${level - radius}q0,${radius} ${turn},${radius}H${x - turn}q${turn},0 ${turn},${radius}V${y}` : `V${y}`;
}

/** @param {Edge} edge */
function arrowOf(edge) {
  const { points } = edge;
  const curves = points.slice(1).map((point, i) => bend(points[i], point));
  return svg("g", { class: `edge${reached(edge.to) ? " taken" : ""}${unusual(edge) ? " unusual" : ""}` },
    svg("path", { d: `M${points[0]}${curves.join("")}` }), svg("path", { class: "tip", d: `M${points.at(-1)}l-3.5,-6h7z` }));
}

/** @param {Box} box @param {Edge[]} edges @param {Controls} controls */
function boxOf({ action, x, y, width, height, branches }, edges, controls) {
  if (!action) return null;
  const conditions = [...new Set(edges.filter((edge) => edge.to === action && unusual(edge)).flatMap(({ statuses }) => statuses))];
  return svg("g", { class: `box ${lookOf(action.step?.status).tone}${reached(action) ? "" : " idle"}`, transform: `translate(${x} ${y})`, "data-key": action.name },
    conditions.length > 0 && svg("text", { class: "condition", x: width / 2 + 9, y: -5 }, conditions.length > 2 ? `on ${conditions.length} outcomes` : `if ${either(conditions)}`),
    svg("rect", { class: branches.length ? "frame open" : "frame", width, height, rx: 9 }),
    svg("foreignObject", { width, height: node.height + (isLoop(action) ? roundsHeight : 0) }, actionButton(action, controls), isLoop(action) && roundPicker(action, controls)),
    branches.map(({ label, x: left, y: top, block }) => svg("g", { transform: `translate(${left} ${top})` },
      label !== undefined && svg("foreignObject", { y: -28, width: block.width, height: 22 },
        div(block.boxes.some((box) => box.action && reached(box.action)) ? "branch clip taken" : "branch clip", capital(title(label)))),
      blockOf(block, controls))));
}

/** @param {Block} block @param {Controls} controls @returns {SVGElement} */
const blockOf = ({ boxes, edges }, controls) => svg("g", {}, svg("g", {}, edges.toSorted((a, b) => Number(reached(a.to)) - Number(reached(b.to))).map(arrowOf)), svg("g", {}, boxes.map((box) => boxOf(box, edges, controls))));

/**
 * It shrinks to fit, down to the smallest scale, and beyond that scrolls.
 * @param {Action} trigger @param {Action[]} actions @param {number} room in pixels @param {number} smallest @param {Controls} controls
 */
export function graph(trigger, actions, room, smallest, controls) {
  const block = layOut(trigger, actions);
  const [width, height] = [block.width + 2 * margin, block.height + 2 * margin];
  const scale = Math.max(smallest, Math.min(1, room / width));
  return div("graph", svg("svg", { viewBox: `${-margin} ${-margin} ${width} ${height}`, width: Math.floor(width * scale), height: Math.floor(height * scale) }, blockOf(block, controls)));
}
