import { change } from "../lib/api.js";
import { div, h, patch } from "../lib/dom.js";
import { describe } from "../lib/format.js";
import { openDialog, toast } from "../ui/dialog.js";
import { field, input, select, textarea } from "../ui/fields.js";
import { button, callout } from "../ui/widgets.js";
import { headerEditor } from "./message.js";
import { trial } from "./trial.js";

/** @param {string} path @param {Wire.Rule} [rule] none makes a new one */
export function editRule(path, rule) {
  const name = input(rule?.name, { required: true, readonly: !!rule });
  const kind = select({ sql: "SQL", correlation: "Correlation" }, rule?.correlation ? "correlation" : "sql", { onchange: drawFilter });
  const filter = textarea(rule?.filter?.expression, { required: true, placeholder: "region = 'eu' AND total > 100" });
  const correlation = headerEditor(rule?.correlation);
  const action = textarea(rule?.action?.expression, { rows: 2, placeholder: "SET priority = 'high'" });
  const area = div("");
  function drawFilter() {
    area.replaceChildren(kind.value === "sql" ? field("Filter", filter) : correlation.element);
  }
  drawFilter();

  /** Parameters have no field here, and stay as they were. @returns {Wire.Rule} */
  const read = () => ({
    name: name.value.trim(),
    ...(kind.value === "sql" ? { filter: { ...rule?.filter, expression: filter.value } } : { correlation: correlation.read() }),
    action: action.value.trim() ? { ...rule?.action, expression: action.value } : undefined,
  });

  const sample = trial();
  async function tryIt() {
    try {
      await sample.run({ rule: { ...read(), name: name.value.trim() || "draft" } });
    } catch (error) {
      patch(sample.verdicts, callout("bad", describe(error)));
    }
  }

  openDialog({
    title: rule ? "Edit rule" : "New rule", action: "Save", wide: true,
    async submit() {
      await change(rule ? "PUT" : "POST", "/rules", { path }, read());
      toast(`Saved the rule ${name.value.trim()}`);
    },
  }, div("grid", field("Name", name), field("Kind of filter", kind)), area, field("Action", action, "Optional. It changes this subscription's copy."),
  h("details", {}, h("summary", {}, "Try it on a sample message"), div("stack", sample.fields, div("", button("Try it", tryIt)), sample.verdicts)));
}
