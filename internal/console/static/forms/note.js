import { change } from "../lib/api.js";
import { div, h } from "../lib/dom.js";
import { confirmLoss, openDialog, toast } from "../ui/dialog.js";
import { field, input, operatorField, select, textarea } from "../ui/fields.js";
import { button } from "../ui/widgets.js";

/** @param {string} path @param {string} reason @param {Wire.Note} [note] */
export function editNote(path, reason, note) {
  const owner = input(note?.owner, { placeholder: "A team or a person" });
  const replay = select({ "": "Not known", safe: "Safe to replay", unsafe: "Do not replay" }, note?.replay);
  const text = textarea(note?.text, { class: "", rows: 4 });
  const by = operatorField();
  const remove = () => confirmLoss("Remove this note?", "Its owner, advice and text will be deleted. The dead letters stay.", "Remove note", async () => {
    await change("DELETE", "/dead-letters/note", { path, reason });
    dialog.close();
  });
  const dialog = openDialog({
    title: "Note", action: "Save",
    extra: note && button("Remove", remove, { class: "danger apart" }),
    async submit() {
      await change("PUT", "/dead-letters/note", { path }, { reason, owner: owner.value.trim(), replay: replay.value, text: text.value, by: by.read() });
      toast("Saved the note");
    },
  }, h("p", { class: "muted" }, "For every dead letter here, now and later, with ", reason ? ["the reason ", h("strong", {}, reason)] : "no reason", "."),
  div("grid", field("Owner", owner), field("Replay", replay)), field("What to know", text), by.element);
}
