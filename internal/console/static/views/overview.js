import { div, h, patch } from "../lib/dom.js";
import { createEntity } from "../forms/entity.js";
import { tiles } from "../ui/charts.js";
import { button } from "../ui/widgets.js";
import { entityTable } from "./entities.js";

/** @param {AbortSignal} life */
export function overview(life) {
  document.title = "Peeklock";
  const sums = div("sums");
  return div("page",
    div("heading", h("h1", {}, "Entities"), button("New entity", () => createEntity(), { icon: "plus", class: "primary" })),
    sums,
    entityTable(life, undefined, (key, sum) => patch(sums, tiles(key, sum))));
}
