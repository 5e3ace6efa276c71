import { div, h, span } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { offset, param, setParams } from "../lib/route.js";
import { button } from "./widgets.js";

/** @import { Child } from "../lib/dom.js" */

/**
 * A column's style is classes: "num" aligns it right, and "wide" and "wider" drop it from a narrow window.
 * @template T @typedef {{title: Child, style?: string, sorted?: string, cell: (row: T) => Child}} Column
 */

export const pageSize = 50;

/** A click anywhere on a row follows its link, unless it ends a selection of text. @param {MouseEvent} event */
function openRow({ target }) {
  if (!(target instanceof Element) || target.closest("a, button, label") || String(getSelection())) return;
  /** @type {HTMLElement | null | undefined} */ (target.closest("tr")?.querySelector(".row-link"))?.click();
}

/** @template T @param {string} label @param {Column<T>[]} columns @param {T[]} rows @param {(row: T) => string | number} key */
export function table(label, columns, rows, key) {
  return div("scroll", h("table", { "aria-label": label },
    h("thead", {}, h("tr", {}, columns.map(({ title, style, sorted }) => h("th", { scope: "col", class: style, "aria-sort": sorted }, title)))),
    h("tbody", { onclick: openRow }, rows.map((row) =>
      h("tr", { "data-key": key(row) }, columns.map(({ style, cell }) => h("td", { class: style }, cell(row))))))));
}

/** It is never "disabled", which would drop the focus on the last page. @param {string} label @param {(() => void) | false} go */
const turn = (label, go) => button(label, () => {
  if (!go) return;
  go();
  scrollTo(0, 0);
}, { class: "small", "aria-disabled": String(!go) });

/** @param {string} text @param {(() => void) | false} previous @param {(() => void) | false} next @param {string} back */
export function pager(text, previous, next, back = "Previous") {
  return h("footer", { class: "pager" }, span("muted", text), (previous || next) && div("actions", turn(back, previous), turn("Next", next)));
}

/** Pages by the URL's "skip". @param {number} shown @param {number | undefined} total @param {boolean} more @param {() => void} refresh */
export function skipPager(shown, total, more, refresh) {
  const skip = offset("skip");
  const to = (/** @type {number} */ place) => () => {
    setParams({ skip: place > 0 ? place : undefined });
    refresh();
  };
  const range = shown ? `${number(skip + 1)}–${number(skip + shown)}` : "None";
  return pager(total === undefined ? range : `${range} of ${number(total)}`, skip > 0 && to(shown ? skip - pageSize : 0), more && to(skip + pageSize));
}

/** The cursor before each that this tab has gone on to. @type {Map<string, string | undefined>} */
const earlier = new Map();

/** Pages by the URL's "cursor". @param {string} text @param {string | undefined} next @param {() => void} refresh */
export function cursorPager(text, next, refresh) {
  const here = param("cursor");
  const to = (/** @type {string | undefined} */ cursor) => {
    setParams({ cursor });
    refresh();
  };
  return pager(text, !!here && (() => to(earlier.get(here))), !!next && (() => (earlier.set(next, here), to(next))), !here || earlier.has(here) ? "Previous" : "First");
}
