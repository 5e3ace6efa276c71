// Labelled form controls.
import { div, h } from "../lib/dom.js";
import { preferences } from "../lib/storage.js";
import { icon } from "./icons.js";

/** @import { Attributes } from "../lib/dom.js" */

let ids = 0;

/** @param {string} label @param {HTMLElement} control @param {string} [hint] */
export function field(label, control, hint) {
  control.id = `field-${++ids}`;
  if (hint) control.setAttribute("aria-describedby", `hint-${ids}`);
  const parts = [h("label", { for: control.id }, label), control];
  const ticked = control.matches("[type=checkbox]");
  return h("div", { class: ticked ? "field tick" : "field" }, ticked ? parts.reverse() : parts, hint && h("small", { id: `hint-${ids}` }, hint));
}

/** @param {string} value @param {Attributes} attributes */
export const input = (value = "", attributes = {}) => h("input", { value, autocomplete: "off", autocapitalize: "off", spellcheck: "false", ...attributes });

/** @param {string} value @param {Attributes} attributes */
export const textarea = (value = "", attributes = {}) => h("textarea", { class: "mono", rows: 3, spellcheck: "false", ...attributes }, value);

/** @param {Record<string, string>} labels by value @param {string} [chosen] @param {Attributes} attributes */
export const select = (labels, chosen, attributes = {}) =>
  h("select", attributes, Object.entries(labels).map(([value, label]) => h("option", { value, selected: value === chosen }, label)));

/** Searches after a pause in the typing. @param {AbortSignal} life @param {string} label @param {string | undefined} value @param {(text: string | undefined) => void} find */
export function searchBox(life, label, value, find) {
  let typing = 0;
  const box = input(value, {
    type: "search", placeholder: label, "aria-label": label,
    oninput: () => {
      clearTimeout(typing);
      typing = setTimeout(() => life.aborted || find(box.value.trim() || undefined), 120);
    },
  });
  return { element: div("search", icon("search"), box, h("kbd", { class: "wide" }, "/")), clear: () => (box.value = "") };
}

/** Asks who is acting, and remembers it. */
export function operatorField() {
  const name = input(preferences.get("operator"), { maxlength: 60, oninput: () => preferences.set("operator", name.value.trim()) });
  return { element: field("Your name", name, "Recorded with the time and the name of your key."), read: () => name.value.trim() };
}
