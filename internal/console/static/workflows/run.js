// One run of a Logic App: its graph, with the action and the iterations that the URL names.
import { change, get } from "../lib/api.js";
import { div, h } from "../lib/dom.js";
import { capital, number, plural } from "../lib/format.js";
import { asLastSeen, href, offset, param, runHref, setParams } from "../lib/route.js";
import { field, select } from "../ui/fields.js";
import { live, orMissing } from "../ui/live.js";
import { callout, card, crumbs, facts, segments, when } from "../ui/widgets.js";
import { decisionButtons, resubmitButton, steerButton } from "./actions.js";
import { either, graph, title } from "./graph.js";
import { bodyLimit, errorNote, memo, originFacts, payload, retryList, revealPanel, stepPanel, summary } from "./parts.js";
import { lookOf, statusBadge, took } from "./status.js";

/** @import { Action } from "./layout.js" */
/** @typedef {{workflow: string, run: string}} Target */

const everything = 1 << 30;

/** How far the graph may shrink. @type {Record<string, number>} */
const scales = { Fit: 0, Auto: 0.75, "100%": 1 };

/** @param {Action} loop */
const roundParam = ({ name }) => `round.${name}`;

/** @param {number[]} rounds */
const iterations = (rounds) => rounds.map((round) => number(round + 1)).join(" › ");

/** Swaps in the iterations that the URL names, from the outermost loop inwards. @param {Target} target @param {Action[]} actions @param {AbortSignal} signal */
async function turnLoops(target, actions, signal) {
  for (const [i, action] of actions.entries()) {
    const { loop, rounds = [] } = action.step ?? {};
    const round = offset(roundParam(action)) - 1;
    if (!loop || round < 0 || round >= loop.begun || round === loop.shown) continue;
    const within = (await get("/workflow/run/action", { ...target, action: action.name, rounds: [...rounds, round].join(), bodyLimit: 0 }, signal)).actions;
    actions.splice(i, within.length, ...within);
  }
}

/** The action that the URL names, or else the innermost that explains the run's status. @param {Wire.WorkflowRun} run @param {Action[]} actions */
function pick({ status }, actions) {
  if (param("action") !== undefined) return actions.find(({ name }) => name === param("action"));
  const alike = status === "Succeeded" ? [] : actions.filter(({ step }) => lookOf(step?.status).tone === lookOf(status).tone && step && step.status !== "Skipped");
  return alike.find(({ name }) => !alike.some(({ parent }) => parent === name));
}

/** @param {Action} action @param {(limit: number) => Promise<Action | undefined>} reread */
function panel({ name, type, description, runAfter, step }, reread) {
  /** @param {"inputs" | "outputs"} side */
  const content = (side) => payload(capital(side), step?.[side], async () => (await reread(everything))?.step?.[side]?.json);
  const { loop, decision, error } = step ?? {};
  return stepPanel(`${name} ${step?.rounds}`, title(name), step?.status,
    facts([
      ["Type", type],
      ["Description", description],
      ["Runs after", runAfter?.map(({ action, statuses }) => `${title(action)}: ${either(statuses)}`).join("\n")],
      ["Iteration", step?.rounds && iterations(step.rounds)],
      ["Started", step?.started && when(step.started)],
      ["Duration", step?.status !== "Skipped" && took(step?.started, step?.ended)],
      ["Due", step?.due && when(step.due)],
      ["Code", step?.code],
      ["Attempts", step?.retries && number(step.retries.length + 1)],
      ["Iterations", loop && `${number(loop.begun)} begun, ${number(loop.failed)} failed`],
      ["Decision", decision && [`${capital(decision.decision)} by ${decision.approver}, `, when(decision.timestamp)]],
      ["Comment", decision?.comment],
      ["Why", step?.status === "Skipped" && error?.message],
    ]),
    error && step?.status !== "Skipped" && errorNote(error.code, error.message),
    content("inputs"), content("outputs"), payload("Tracked properties", { json: step?.tracked }),
    retryList((step?.retries ?? []).map((retry) => ({ ...retry, why: `${retry.error.code}: ${retry.error.message}` }))));
}

/** @param {Target} target @param {Wire.WorkflowRun} run @param {Action} chosen */
function buttons(target, { ended, approvals = [] }, chosen) {
  /** @param {string} verb @param {unknown} [body] */
  const post = (verb, body) => change("POST", `/workflow/run/${verb}`, target, body);
  function gate() {
    const labels = approvals.map(({ action, rounds }, i) => [i, rounds ? `${title(action)}, iteration ${iterations(rounds)}` : title(action)]);
    const open = approvals.findIndex(({ action, rounds }) => action === chosen.name && String(rounds) === String(chosen.step?.rounds));
    const which = select(Object.fromEntries(labels), String(open));
    return {
      note: "An approval lets the waiting action succeed, and a rejection fails it.",
      extra: field("Action", which),
      send: (/** @type {string} */ decision, /** @type {string | undefined} */ comment) => post("decide", { decision, comment, ...approvals[Number(which.value)] }),
    };
  }
  return ended
    ? resubmitButton("A new run of today's definition starts with the same trigger outputs.", async () => runHref(target.workflow, (await post("resubmit")).runs[0]))
    : [
      steerButton("Terminate", "The actions under way are cancelled, the rest are skipped, and the run ends as Cancelled.", () => post("cancel"), false),
      ...(approvals.length > 0 ? decisionButtons(gate, true) : []),
    ];
}

/** @param {AbortSignal} life */
export function runView(life) {
  const target = { workflow: param("workflow") ?? "", run: param("run") ?? "" };
  const list = asLastSeen(href("workflow", { workflow: target.workflow }));
  document.title = `${target.run} · Peeklock`;
  /** @type {ReturnType<typeof memo<Action | undefined>>} */
  const stepMemo = memo();
  /** @type {ReturnType<typeof memo<Wire.WorkflowContent | undefined>>} */
  const outputsMemo = memo();
  /** @param {number} limit @param {AbortSignal} [signal] */
  const readRun = (limit, signal) => get("/workflow/run", { ...target, bodyLimit: limit }, signal);

  /** The graph comes without inputs and outputs, which are read only for what is open. @param {AbortSignal} signal */
  async function read(signal) {
    const run = await readRun(0, signal);
    const { actions = [], trigger = { name: "", type: "" } } = run;
    await turnLoops(target, actions, signal);
    const chosen = pick(run, actions) ?? trigger;
    const reread = async (/** @type {number} */ limit) => (chosen === trigger
      ? (await readRun(limit, life)).trigger
      : (await get("/workflow/run/action", { ...target, action: chosen.name, rounds: chosen.step?.rounds?.join(), bodyLimit: limit }, life)).actions[0]);
    const full = chosen.step?.inputs || chosen.step?.outputs ? await stepMemo(chosen, () => reread(bodyLimit)) : chosen;
    const outputs = run.outputs && await outputsMemo(run.outputs, async () => (await readRun(bodyLimit, signal)).outputs);
    return { run, trigger, actions, chosen, full, reread, outputs };
  }

  /** @param {Record<string, string | number | undefined>} changes */
  function ask(changes) {
    setParams(changes);
    view.refresh();
  }

  let size = "Auto";
  const zoom = () => segments("Size", Object.keys(scales).map((each) => [each, each]), size, (each) => ((size = each), fit()));

  /** @type {import("../ui/live.js").Live} */
  const view = live(life, read, ({ run, trigger, actions, chosen, full, reread, outputs }) => div("page",
    div("heading", div("title", h("h1", {}, run.id), statusBadge(run.status)), div("actions", buttons(target, run, chosen))),
    run.error && errorNote(run.error.code, run.error.message),
    !!run.pending && callout("warn", `${plural(run.pending, "action waits", "actions wait")} for a decision, or for a call to the callback URL.`),
    summary([
      ["Started", when(run.started)],
      ["Duration", took(run.started, run.ended)],
      ...originFacts(run.message, run.ended),
      ["Tracking id", run.trackingId !== run.id && run.trackingId],
      ["Resubmits", run.resubmits && h("a", { href: runHref(run.workflow, run.resubmits) }, run.resubmits)],
      ["Terminated by", run.cancelledBy],
    ]),
    div("split history",
      card("Graph", zoom(), graph(trigger, actions, room(), scales[size], {
        chosen,
        choose: (action) => (ask({ action: action === trigger ? "" : action.name }), revealPanel()),
        turn: (loop, round) => ask({ [roundParam(loop)]: round + 1, action: chosen === trigger ? "" : chosen.name }),
      })),
      div("stack aside", panel(full ?? chosen, reread),
        outputs && card("Run", null, payload("Outputs", outputs, async () => (await readRun(everything)).outputs?.json))))),
  orMissing("run", "Back to the workflow", list));

  // The graph's room is known only once it has been drawn, and changes with the window.
  const canvas = () => view.element.querySelector(".graph");
  const room = () => canvas()?.clientWidth ?? Infinity;
  let fitted = Infinity;
  function fit() {
    fitted = room();
    view.redraw();
    const [frame, open] = [canvas(), view.element.querySelector(".node[aria-pressed=true]")].map((element) => element?.getBoundingClientRect());
    if (frame && open) canvas()?.scrollBy(open.x + Math.min(open.width, frame.width) / 2 - frame.x - frame.width / 2, 0);
  }
  const watcher = new ResizeObserver(() => requestAnimationFrame(() => fitted === room() || fit()));
  watcher.observe(view.element);
  life.addEventListener("abort", () => watcher.disconnect());

  return div("head", crumbs([["Workflows", asLastSeen(href("workflows"))], [target.workflow, list]]), view.element);
}
