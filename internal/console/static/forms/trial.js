// Trying rules on a sample message.
import { call } from "../lib/api.js";
import { div, h, patch, span } from "../lib/dom.js";
import { propertyList } from "../ui/body.js";
import { badge } from "../ui/widgets.js";
import { headerEditor } from "./message.js";

/** @type {Record<string, string>} */
const tones = { true: "good", false: "plain", unknown: "warn", error: "bad" };

/** @param {Wire.Verdict} verdict */
const explain = ({ rule, matches, error, steps, result }) => div("verdict",
  div("event", h("strong", {}, rule), error ? badge("bad", "Error") : matches ? badge("good", "Matches") : badge("plain", "No match")),
  error && h("p", { class: "bad" }, error),
  (steps ?? []).map(({ depth, condition, outcome, because }) => div("step",
    badge(tones[outcome] ?? "plain", outcome),
    Array.from({ length: Math.min(depth, 12) }, () => span("indent")),
    div("", h("code", {}, condition), because && div("muted", because)))),
  result && [h("small", {}, "Properties after its action"), propertyList(result)]);

export function trial() {
  const sample = headerEditor();
  const verdicts = h("div", { class: "stack", "aria-live": "polite" });
  return {
    fields: sample.element,
    verdicts,
    /** @param {{path: string} | {rule: Wire.Rule}} rules */
    async run(rules) {
      patch(verdicts);
      /** @type {Wire.TrialResult} */
      const result = await call("POST", "/rules/try", {}, { body: { ...rules, message: sample.read() } });
      patch(verdicts, result.verdicts.length ? result.verdicts.map(explain) : h("p", { class: "muted" }, "There is no rule, so nothing matches."));
      verdicts.scrollIntoView({ block: "nearest" });
    },
  };
}
