// A part of the page that follows the server, with its loading and error states.
import { announceChange, isRefusal } from "../lib/api.js";
import { div, h, patch } from "../lib/dom.js";
import { capital, describe } from "../lib/format.js";
import { poll } from "../lib/poll.js";
import { button, emptyState } from "./widgets.js";

/** @import { Child } from "../lib/dom.js" */
/** @typedef {{element: HTMLElement, refresh: () => void, redraw: () => void}} Live */

export const loading = () => h("div", { class: "loading", role: "progressbar", "aria-label": "Loading", "data-key": "loading" }, div(""), div(""), div(""));

/** @param {unknown} error */
export const failure = (error) => h("div", { role: "alert", "data-key": "failure" },
  emptyState("warning", "This could not be loaded", describe(error), button("Try again", announceChange)));

/** @param {string} noun @param {unknown} error @param {Child} way where to go instead */
export const missing = (noun, error, way) => div("card", emptyState("inbox", `${capital(noun)} not found`, describe(error), way));

/** Explains a 404 as that, and any other error as a failure. @param {string} noun @param {string} label @param {string} href of the way out */
export const orMissing = (noun, label, href) => (/** @type {unknown} */ error) => (isRefusal(error, 404) ? missing(noun, error, h("a", { href }, label)) : failure(error));

/**
 * @template T
 * @param {AbortSignal} life @param {(signal: AbortSignal) => Promise<T>} read @param {(reading: T) => Child} draw
 * @param {(error: unknown) => Child} explain
 * @returns {Live}
 */
export function live(life, read, draw, explain = failure) {
  const element = div("live", loading());
  /** @type {T | undefined} */
  let last;
  const redraw = () => last !== undefined && patch(element, draw(last));
  const readNow = poll(life, read, (reading) => {
    element.ariaBusy = null;
    last = reading;
    redraw();
  }, (error) => {
    element.ariaBusy = null;
    if (last !== undefined && isRefusal(error, 0)) return; // the page's banner says that this is old
    last = undefined;
    patch(element, explain(error));
  });
  function refresh() {
    element.ariaBusy = "true";
    readNow();
  }
  return { element, refresh, redraw };
}
