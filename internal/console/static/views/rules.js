import { change, get } from "../lib/api.js";
import { div, h } from "../lib/dom.js";
import { offset } from "../lib/route.js";
import { addressing } from "../forms/message.js";
import { editRule } from "../forms/rule.js";
import { trial } from "../forms/trial.js";
import { typed } from "../ui/body.js";
import { confirmLoss, submitting, toast } from "../ui/dialog.js";
import { live } from "../ui/live.js";
import { pageSize, skipPager } from "../ui/table.js";
import { badge, button, card, emptyState, iconButton } from "../ui/widgets.js";

/** @param {Wire.Rule} rule */
function condition({ filter, correlation = {} }) {
  if (filter) return filter.expression;
  return [
    ...addressing.flatMap(([name, label]) => (correlation[name] ? [`${label} = ${correlation[name]}`] : [])),
    ...Object.entries(correlation.properties ?? {}).map(([name, value]) => `${name} = ${typed(value)[1]}`),
  ].join("\n");
}

/** @param {string} path @param {string} name */
const remove = (path, name) => confirmLoss("Delete this rule?",
  ["Messages that only ", h("strong", {}, name), " matches will no longer reach this subscription. With no rule, it gets none."],
  "Delete rule", async () => {
    await change("DELETE", "/rules", { path, name });
    toast(`Deleted the rule ${name}`);
  });

/** @param {string} path @param {Wire.Rule} rule */
const entry = (path, rule) => h("div", { class: "rule", "data-key": rule.name },
  div("event",
    div("actions", h("strong", {}, rule.name), badge("plain", rule.filter ? "SQL" : "Correlation")),
    div("actions", iconButton("edit", `Edit ${rule.name}`, () => editRule(path, rule)), iconButton("trash", `Delete ${rule.name}`, () => remove(path, rule.name)))),
  h("pre", {}, condition(rule)),
  rule.action && h("pre", { class: "action" }, rule.action.expression));

/** @param {AbortSignal} life @param {() => Wire.Entity} entity */
export function rulesTab(life, entity) {
  const { path } = entity();
  const list = live(life, (signal) => get("/rules", { path, skip: offset("skip"), limit: pageSize }, signal), ({ rules, more }) => [
    rules.length ? rules.map((rule) => entry(path, rule)) : emptyState("warning", "No rules", "This subscription gets no messages until it has a rule."),
    (more || offset("skip") > 0) && skipPager(rules.length, undefined, more, () => list.refresh()),
  ]);

  const sample = trial();
  const problem = h("div", { role: "alert" });
  return div("split even",
    card("Rules", button("New rule", () => editRule(path), { icon: "plus", class: "small" }), list.element),
    card("Try a sample message", null, h("form", { class: "stack pad", onsubmit: submitting(problem, () => sample.run({ path })) },
      sample.fields,
      div("actions", h("button", {}, "Try the rules"), h("small", {}, "Nothing is sent.")),
      problem, sample.verdicts)));
}
