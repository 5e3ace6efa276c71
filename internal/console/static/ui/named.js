// A list that the server gives whole, and that is searched and paged here.
import { offset, param, setParams } from "../lib/route.js";
import { searchBox } from "./fields.js";
import { pageSize, skipPager, table } from "./table.js";
import { emptyState } from "./widgets.js";

/** @import { Column } from "./table.js" */

/** @param {AbortSignal} life @param {string} label @param {() => void} redraw */
export function namedList(life, label, redraw) {
  const search = searchBox(life, "Search by name", param("search"), (text) => {
    setParams({ search: text, skip: undefined });
    redraw();
  });
  /** @template {{name: string}} T @param {Column<T>[]} columns @param {T[]} all */
  function draw(columns, all) {
    const text = param("search")?.toLowerCase() ?? "";
    const matches = all.filter(({ name }) => name.toLowerCase().includes(text));
    return matches.length ? pagedTable(label, columns, matches, ({ name }) => name, redraw) : emptyState("search", "Nothing matches", "Search looks for any part of a name.");
  }
  return { search: search.element, draw };
}

/** Shows the rows at the URL's "skip". @template T @param {string} label @param {Column<T>[]} columns @param {T[]} rows @param {(row: T) => string} key @param {() => void} redraw */
export function pagedTable(label, columns, rows, key, redraw) {
  const shown = rows.slice(offset("skip"), offset("skip") + pageSize);
  return [table(label, columns, shown, key), skipPager(shown.length, rows.length, offset("skip") + shown.length < rows.length, redraw)];
}
