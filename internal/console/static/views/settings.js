import { change, get } from "../lib/api.js";
import { div, h } from "../lib/dom.js";
import { plural } from "../lib/format.js";
import { deadSuffix, entityHref, href, splitPath } from "../lib/route.js";
import { editEntity, settingFacts } from "../forms/entity.js";
import { confirmLoss, openDialog, toast, toasting } from "../ui/dialog.js";
import { live } from "../ui/live.js";
import { button, card, facts, when } from "../ui/widgets.js";

/** @param {Wire.Counts} c */
const held = (c) => c.active + c.locked + c.delayed + c.deferred + c.scheduled + c.transferring;

/** @param {string} path @param {string} status */
async function setStatus(path, status) {
  await change("PATCH", "/entity", { path }, { status });
  toast(`${status === "Active" ? "Enabled" : "Disabled"} ${path}`);
}

/** @param {Wire.Entity} entity */
const disable = ({ path, kind }) => openDialog({ title: `Disable this ${kind}?`, action: "Disable", danger: true, submit: () => setStatus(path, "Disabled") },
  h("p", {}, "Clients of ", h("strong", {}, path), " will be refused until you enable it again. It keeps the messages that it has, and takes no new ones."));

/** @param {string} path @param {string} suffix @param {string} loss */
const purge = (path, suffix, loss) => confirmLoss(suffix ? "Purge the dead letters?" : "Purge the messages?", [h("strong", {}, path), loss], "Purge", async () => {
  /** @type {Wire.Deleted} */
  const { messages } = await change("POST", "/purge", { path: path + suffix });
  toast(`Purged ${plural(messages, "message")}`);
});

/** @param {Wire.Entity} entity */
async function remove({ path, kind, counts }) {
  const below = kind === "topic" ? await get("/entities", { topic: path, limit: 1 }) : undefined;
  const inside = below?.sum.counts ?? counts;
  const loss = `${below ? `${plural(below.total, "subscription")}, ` : ""}${plural(held(inside) + (below ? held(counts) : 0), "message")} and ${plural(inside.dead + inside.transferDead, "dead letter")}`;
  confirmLoss(`Delete this ${kind}?`, [h("strong", {}, path), ` will be deleted, with ${loss}. Its clients will be detached.`], `Delete ${kind}`, async () => {
    await change("DELETE", "/entity", { path });
    toast(`Deleted ${path}`);
    location.replace(kind === "subscription" ? entityHref(splitPath(path).topic) : href(""));
  });
}

/** @param {string} title @param {string} text @param {Node} action */
const operation = (title, text, action) => div("operation", div("", h("strong", {}, title), div("muted", text)), action);

/** @param {Wire.Entity} entity */
function operations(entity) {
  const { path, kind, status, counts } = entity;
  const danger = { class: "danger" };
  return [
    status === "Active"
      ? operation("Disable", "Refuse clients, and keep the messages.", button("Disable", () => disable(entity)))
      : operation("Enable", "Serve senders and receivers again.", button("Enable", toasting(() => setStatus(path, "Active")))),
    kind !== "topic" && operation("Purge messages", "Delete them, and keep the dead letters.",
      button("Purge messages", () => purge(path, "", ` has ${plural(held(counts), "message")} now. They will be deleted, with any that arrive before you confirm. Its dead letters stay.`), danger)),
    kind !== "topic" && operation("Purge dead letters", "Delete them, whatever their reason.",
      button("Purge dead letters", () => purge(path, deadSuffix, ` has ${plural(counts.dead, "dead letter")} now. They will be deleted, with any that arrive before you confirm.`), danger)),
    operation("Delete", `Delete the ${kind} and everything in it.`, button(`Delete ${kind}`, toasting(() => remove(entity)), danger)),
  ];
}

/** @param {AbortSignal} life @param {() => Wire.Entity} first */
export const settingsTab = (life, first) => live(life, (signal) => get("/entity", { path: first().path }, signal), (entity) => div("split even",
  card("Settings", button("Edit", () => editEntity(entity), { icon: "edit", class: "small" }),
    facts([...settingFacts(entity), ["Created", entity.created && when(entity.created)], ["Changed", entity.updated && when(entity.updated)]])),
  card("Operations", null, operations(entity)))).element;
