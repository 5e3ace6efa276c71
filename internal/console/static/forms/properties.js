// An editor of typed application properties.
import { div, h } from "../lib/dom.js";
import { typed } from "../ui/body.js";
import { input, select } from "../ui/fields.js";
import { button, iconButton } from "../ui/widgets.js";

const types = ["string", "long", "double", "boolean", "timestamp", "uuid"];

/** @param {string} name @param {string} type @param {string} text @returns {Wire.Value} */
function toValue(name, type, text) {
  if (type === "string") return text;
  if (type === "null") return null;
  if (type === "list" || type === "map") return { type, value: JSON.parse(text) };
  if (type !== "boolean") return { type, value: text.trim() }; // as text, which rounds nothing
  if (text !== "true" && text !== "false") throw new Error(`The property ${name} is a boolean: write true or false.`);
  return text === "true";
}

/** @param {Wire.Properties} initial @param {string} legend */
export function propertyEditor(initial = {}, legend = "Properties") {
  /** @type {Set<() => [string, Wire.Value]>} */
  const rows = new Set();
  const list = div("stack tight");
  const adder = button("Add a property", () => add("", "").focus(), { icon: "plus", class: "small" });

  /** @param {string} key @param {Wire.Value} value */
  function add(key, value) {
    const [kind, shown] = typed(value);
    const name = input(key, { "aria-label": "Property name", placeholder: "Name", required: true });
    const type = select(Object.fromEntries([...types, kind].map((each) => [each, each])), kind, { "aria-label": "Property type" });
    const text = input(shown, { "aria-label": "Property value", placeholder: "Value" });
    /** An untouched value goes back as it came, whatever a text field makes of it. @type {() => [string, Wire.Value]} */
    const read = () => [name.value, type.value === kind && text.value === before ? value : toValue(name.value, type.value, text.value)];
    const before = text.value;
    const row = div("property", name, type, text, iconButton("cross", "Remove the property", () => {
      rows.delete(read);
      row.remove();
      adder.focus();
    }));
    rows.add(read);
    list.append(row);
    return name;
  }
  for (const [name, value] of Object.entries(initial)) add(name, value);

  return {
    element: h("fieldset", {}, h("legend", {}, legend), list, adder),
    /** @returns {Wire.Properties} */
    read() {
      const entries = [...rows].map((read) => read());
      const twice = entries.find(([name], i) => entries.findIndex(([other]) => other === name) !== i);
      if (twice) throw new Error(`The property ${twice[0]} is there twice: remove or rename one.`);
      return Object.fromEntries(entries);
    },
  };
}
