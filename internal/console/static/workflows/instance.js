// One Durable Task instance: its timeline, and the step that the URL names.
import { change, get } from "../lib/api.js";
import { div, h, span } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { asLastSeen, href, instanceHref, offset, param, setParams } from "../lib/route.js";
import { field, input } from "../ui/fields.js";
import { live, orMissing } from "../ui/live.js";
import { pageSize, skipPager } from "../ui/table.js";
import { card, crumbs, emptyState, facts, segments, when } from "../ui/widgets.js";
import { decisionButtons, resubmitButton, steerButton } from "./actions.js";
import { bodyLimit, errorNote, memo, originFacts, payload, retryList, revealPanel, stepPanel, summary } from "./parts.js";
import { lookOf, statusBadge, sum, took } from "./status.js";
import { kindOf, lasts, nameOf, startOf, timeline } from "./timeline.js";

/** @typedef {{taskhub: string, instance: string}} Target */

const largestPayload = 3 << 20;

/** @param {Target} target @param {Wire.TaskInstance} run */
function actions(target, { status, finished }) {
  /** @param {string} verb @param {unknown} [body] @param {{newId?: string}} more */
  const post = (verb, body, more = {}) => change("POST", `/taskhub/${verb}`, { ...target, ...more }, body);
  const steer = (/** @type {string} */ verb) => (/** @type {string | undefined} */ reason) => post(verb, { reason });
  function gate() {
    const event = input("peeklock.approval", { required: true, class: "mono" });
    return {
      note: "This raises an event. The server cannot see what the code waits for, so a decision that comes early counts once the code asks for one.",
      extra: field("Event", event, "Change it if the orchestration has several gates."),
      send: (/** @type {string} */ decision, /** @type {string | undefined} */ comment) => post("decide", { decision, comment, event: event.value.trim() }),
    };
  }
  return finished ? [
    status === "failed" && steerButton("Rewind", "The calls whose failure ended it run again. All other results stay.", steer("rewind")),
    resubmitButton("A new instance starts with the same input, and a random id.",
      async () => instanceHref(target.taskhub, (await post("restart", undefined, { newId: "true" })).id)),
  ] : [
    steerButton("Terminate", "It ends at once, with its sub-orchestrations. An activity under way is not stopped, but its result is dropped.", steer("terminate")),
    status === "suspended"
      ? steerButton("Resume", "It goes on, with the results and events that came meanwhile.", steer("resume"))
      : steerButton("Suspend", "It takes no more steps until it is resumed. Activities already called go on.", steer("suspend")),
    ...decisionButtons(gate, status === "waiting"),
  ];
}

/** @param {Target} target @param {Wire.TaskStep} step */
function panel(target, step) {
  const link = (/** @type {string | undefined} */ id) => id && h("a", { href: instanceHref(target.taskhub, id) }, id);
  /** @param {string} title @param {"input" | "output"} side */
  const content = (title, side) => payload(title,
    // Cut says that either was. One that was lacks at most the bytes of one character.
    { json: step[side], cut: step.cut && new TextEncoder().encode(step[side]).length > bodyLimit - 4 },
    async () => (await get("/taskhub/history", { ...target, skip: step.index, limit: 1, bodyLimit: largestPayload })).steps[0]?.[side]);
  return stepPanel(String(step.index), nameOf(step), step.status,
    facts([
      ["Step", `${number(step.index + 1)} · ${kindOf(step)}`],
      ["Instance", link(step.instance)],
      [lasts(step) ? "Started" : "At", when(startOf(step))],
      ["Duration", lasts(step) && took(startOf(step), step.ended)],
      ["Due", step.fireAt && when(step.fireAt)],
      ["Attempts", step.retries && number(step.retries.length + 1)],
    ]),
    step.failure && errorNote(step.failure.type, step.failure.message, step.failure.stackTrace),
    content(lasts(step) ? "Input" : step.name ? "Data" : "Reason", "input"),
    content("Output", "output"),
    retryList((step.retries ?? []).map(({ started, ended, failure, instance }) => ({ started, ended, why: [failure && `${failure.type}: ${failure.message} `, link(instance)] }))));
}

/** @param {Wire.RunCounts} counts @param {(status: string) => void} choose */
function stepFilter({ retried, ...counts }, choose) {
  const chosen = param("status") ?? "";
  const some = Object.entries({ ...counts, retried }).filter(([status, count]) => count > 0 || status === chosen);
  return segments("Status", [["", "All", sum(counts)], ...some.map(([status, count]) => /** @type {[string, string, number]} */ ([status, lookOf(status).label, count]))], chosen, choose);
}

/** @param {AbortSignal} life */
export function instanceView(life) {
  const target = { taskhub: param("taskhub") ?? "default", instance: param("instance") ?? "" };
  const hubPage = asLastSeen(href("taskhub", { taskhub: target.taskhub }));
  document.title = `${target.instance} · Peeklock`;
  /** @type {ReturnType<typeof memo<Wire.TaskHistory>>[]} */
  const [pageMemo, stepMemo] = [memo(), memo()];

  /** @param {AbortSignal} signal */
  async function read(signal) {
    const run = await get("/taskhub/instance", target, signal);
    /** A finished instance is not read again. @param {typeof pageMemo} keep @param {Record<string, string | number | undefined>} query */
    const history = (keep, query) => keep([query, run.finished ? [run.created, run.updated, run.finished] : performance.now()], () => get("/taskhub/history", { ...target, ...query }, signal));
    const page = await history(pageMemo, { status: param("status"), skip: offset("skip"), limit: pageSize, bodyLimit: 0 });
    // Unless the URL names a step, the first that failed is open, on whatever page it is.
    const which = param("step") ? { skip: offset("step") } : page.counts.failed && !param("status") ? { status: "failed" } : { skip: page.steps[0]?.index };
    return { run, page, step: (await history(stepMemo, { ...which, limit: 1, bodyLimit })).steps.at(0) };
  }

  /** @param {Record<string, string | number | undefined>} changes */
  function ask(changes) {
    setParams(changes);
    view.refresh();
  }

  const view = live(life, read, ({ run, page: { steps, total, counts }, step }) => {
    const own = [payload("Input", { json: run.input }), payload("Output", { json: run.output }), payload("Custom status", { json: run.customStatus })];
    return div("page",
      div("heading", div("title", h("h1", {}, run.id), statusBadge(run.status)), div("actions", actions(target, run))),
      run.failure && errorNote(run.failure.type, run.failure.message),
      summary([
        ["Orchestration", [run.name, run.version && span("muted", ` version ${run.version}`)]],
        ["Created", when(run.created)],
        ["Scheduled for", run.startAt && when(run.startAt)],
        ["Duration", took(run.created, run.finished)],
        ...originFacts(run.trigger, run.finished),
        ["Called by", run.parent && h("a", { href: instanceHref(target.taskhub, run.parent) }, run.parent)],
        ["Tags", Object.entries(run.tags ?? {}).map(([name, value]) => `${name}: ${value}`).join(", ")],
      ]),
      div("split history",
        div("stack",
          card("Timeline", stepFilter(counts, (status) => ask({ status: status || undefined, skip: undefined, step: undefined })),
            steps.length > 0
              ? timeline(steps, step?.index, (index) => (ask({ step: index }), revealPanel()))
              : emptyState("clock", "No steps", run.status === "pending" ? "No worker has taken its first turn yet." : "Calls, timers and events appear here."),
            (total > pageSize || offset("skip") > 0) && skipPager(steps.length, total, offset("skip") + steps.length < total, () => view.refresh())),
          own.some(Boolean) && card("Instance", null, div("payloads", own))),
        div("stack aside", step && panel(target, step))));
  }, orMissing("instance", "Back to the task hub", hubPage));

  return div("head", crumbs([["Workflows", asLastSeen(href("workflows"))], [target.taskhub, hubPage]]), view.element);
}
