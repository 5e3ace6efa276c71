import { div, h, patch } from "../lib/dom.js";
import { describe } from "../lib/format.js";
import { icon } from "./icons.js";
import { button, callout } from "./widgets.js";

/** @import { Child } from "../lib/dom.js" */

/** @param {string} text @param {"good" | "bad"} tone */
export function toast(text, tone = "good") {
  const element = div(`toast ${tone}`, icon(tone === "good" ? "check" : "warning"), text);
  document.getElementById("toasts")?.append(element);
  setTimeout(() => element.remove(), 6000);
}

/** A button's handler for work that has no form to show its failure in. @param {() => Promise<unknown>} work */
export const toasting = (work) => () => work().catch((error) => toast(describe(error), "bad"));

/**
 * A form's handler that runs once at a time, and shows why it failed beside what was typed.
 * @param {HTMLElement} problem @param {() => Promise<void>} work
 */
export function submitting(problem, work) {
  return async (/** @type {SubmitEvent} */ event) => {
    event.preventDefault();
    const form = /** @type {HTMLFormElement} */ (event.currentTarget);
    if (form.ariaBusy === "true") return;
    form.ariaBusy = "true";
    patch(problem);
    try {
      await work();
    } catch (error) {
      patch(problem, callout("bad", describe(error)));
      problem.scrollIntoView({ block: "nearest" });
    }
    form.ariaBusy = "false";
  };
}

/**
 * Opens a modal form. It closes when submit succeeds, unless it stays.
 * @param {{title: string, action?: string, danger?: boolean, wide?: boolean, stays?: boolean, submit?: () => Promise<unknown>, extra?: Child}} options
 * @param {Child[]} children
 */
export function openDialog({ title, action, danger, wide, stays, submit, extra }, ...children) {
  const problem = h("div", { role: "alert" });
  const onsubmit = submitting(problem, async () => {
    await submit?.();
    if (!stays) dialog.close();
  });
  /** @type {HTMLDialogElement} */
  const dialog = h("dialog", { class: wide ? "roomy" : "", "aria-label": title, onclose: () => dialog.remove() },
    h("form", { onsubmit },
      h("h2", {}, title),
      div("content", ...children, problem),
      h("footer", { class: "actions" }, extra,
        // Enter alone must not destroy anything.
        button(action && !stays ? "Cancel" : "Close", () => dialog.close(), { autofocus: danger }),
        action && h("button", { class: danger ? "destroy" : "primary" }, action))));
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/** Asks before destruction. @param {string} title @param {Child} loss @param {string} action @param {() => Promise<unknown>} submit */
export const confirmLoss = (title, loss, action, submit) =>
  openDialog({ title, action, danger: true, submit }, h("p", {}, loss), h("p", { class: "muted" }, "This cannot be undone."));
