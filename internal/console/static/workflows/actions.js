// What an operator can do to a run of either kind. Each asks first.
import { h } from "../lib/dom.js";
import { openDialog, toast } from "../ui/dialog.js";
import { field, input, textarea } from "../ui/fields.js";
import { button } from "../ui/widgets.js";

/** @import { Child } from "../lib/dom.js" */
/** @typedef {{note: Child, extra?: Child, send: (decision: string, comment: string | undefined) => Promise<{approver: string}>}} Gate */

/** @param {() => Gate} open makes the dialog's own parts @param {boolean} due whether a decision is known to be next */
export function decisionButtons(open, due) {
  /** @param {string} action @param {string} decision @param {string} done */
  function decide(action, decision, done) {
    const { note, extra, send } = open();
    const comment = textarea("", { class: undefined, rows: 2 });
    openDialog({
      title: `${action} this run?`, action, danger: decision === "rejected",
      submit: async () => toast(`${done} as ${(await send(decision, comment.value.trim() || undefined)).approver}.`),
    }, h("p", {}, note), field("Comment", comment, "Optional. The server adds the time, and who you are signed in as."), extra);
  }
  return [
    button("Reject", () => decide("Reject", "rejected", "Rejected"), { icon: "cross", "data-key": "reject" }),
    button("Approve", () => decide("Approve", "approved", "Approved"), { icon: "check", class: due ? "primary" : "", "data-key": "approve" }),
  ];
}

/** @param {string} note @param {() => Promise<string>} start gives the address of the new run */
export const resubmitButton = (note, start) => button("Resubmit", () => openDialog({
  title: "Resubmit this run?", action: "Resubmit",
  submit: async () => {
    location.assign(await start());
    toast("This is the new run.");
  },
}, h("p", {}, note), h("p", { class: "muted" }, "Every step runs again, with its side effects. This run stays as it is.")), { icon: "replay", "data-key": "resubmit" });

/**
 * @param {"Suspend" | "Resume" | "Rewind" | "Terminate"} action @param {string} note
 * @param {(reason: string | undefined) => Promise<unknown>} send @param {boolean} takesReason
 */
export function steerButton(action, note, send, takesReason = true) {
  const danger = action === "Terminate";
  return button(action, () => {
    const reason = input();
    openDialog({ title: `${action} this run?`, action, danger, submit: () => send(reason.value.trim() || undefined) },
      h("p", {}, note), takesReason && field("Reason", reason, "Optional. It is kept in the history."), danger && h("p", { class: "muted" }, "This cannot be undone."));
  }, { icon: /** @type {const} */ ({ Suspend: "pause", Resume: "play", Rewind: "left", Terminate: "stop" })[action], class: danger ? "danger" : "", "data-key": action });
}
