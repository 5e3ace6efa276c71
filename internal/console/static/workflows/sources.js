// The runs that queues and subscriptions start.
import { get } from "../lib/api.js";
import { div, h, patch, span } from "../lib/dom.js";
import { describe } from "../lib/format.js";
import { poll } from "../lib/poll.js";
import { entityHref, href } from "../lib/route.js";
import { table } from "../ui/table.js";
import { callout, none } from "../ui/widgets.js";
import { countColumns, meanTime } from "./status.js";

/** @import { Counted } from "./status.js" */
/** @typedef {Counted & {name: string, about: string, source: string, finished: number, seconds: number, problem?: string}} Source */

/** @param {Wire.TaskBinding} binding @returns {Source} */
export const ofBinding = (binding) => ({
  ...binding, name: binding.orchestration, about: `Task hub ${binding.hub}, at most ${binding.maxRunning} at once`,
  link: (status) => href("taskhub", { taskhub: binding.hub, binding: binding.name, status }),
});

/** @param {Wire.WorkflowSource} figures @returns {Source} */
export const ofWorkflow = (figures) => ({
  ...figures, name: figures.workflow, about: "Logic App", link: (status) => href("workflow", { workflow: figures.workflow, source: figures.source, status }),
});

/** @param {Source} source */
const runsCell = ({ name, about, link }) => div("lines", h("a", { class: "row-link clip", href: link(), title: name }, name), span("clip muted", about));

/** @param {Source} source */
const entityCell = ({ source, name }) => div("lines", h("a", { class: "row-link clip", href: entityHref(source), title: source }, source), span("clip muted", `starts ${name}`));

/** @param {Source[]} sources @param {"Runs" | "Started from"} title says which end the rows are named by */
export const sourceTable = (sources, title) => sources.length > 0 && h("div", { class: "stack sources", "data-key": "sources" },
  sources.map(({ name, source, problem }) => problem && callout("bad", h("strong", {}, `${name} cannot take messages from ${source}. `), problem)),
  div("card", table(title, [
    { title, style: "grow", cell: title === "Runs" ? runsCell : entityCell },
    ...countColumns,
    { title: "Enqueue to finish", style: "num", cell: (source) => (source.finished ? [span("muted", "mean "), meanTime(source)] : none()) },
  ], sources, (source) => source.link())));

/** It is empty for an entity that starts no runs. @param {AbortSignal} life @param {string} path */
export function runsOfEntity(life, path) {
  const element = div("");
  poll(life, (signal) => Promise.all([get("/taskhubs/bindings", { source: path }, signal), get("/workflows/sources", { path }, signal)]),
    ([{ bindings }, { sources }]) => patch(element, sourceTable([...bindings.map(ofBinding), ...sources.map(ofWorkflow)], "Runs")),
    (error) => element.hasChildNodes() && patch(element, callout("warn", `The runs could not be loaded. ${describe(error)}`)));
  return element;
}
