// The test controls of a server in development mode.
import { change, get } from "../lib/api.js";
import { div, h, patch, span } from "../lib/dom.js";
import { describe, duration, exact, plural } from "../lib/format.js";
import { confirmLoss, openDialog, toast } from "../ui/dialog.js";
import { field, input } from "../ui/fields.js";
import { icon } from "../ui/icons.js";
import { live } from "../ui/live.js";
import { badge, button, callout } from "../ui/widgets.js";

const brief = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" });

/** @param {Wire.Clock} clock */
function shift({ offset, frozen }) {
  const [hours, minutes, seconds] = [/(\d+)h/, /(\d+)m(?!s)/, /([\d.]+)s/].map((unit) => Number(unit.exec(offset)?.[1] ?? 0));
  const by = Math.round(hours * 3600 + minutes * 60 + seconds) * 1000;
  return [by > 0 && badge("scheduled", (offset.startsWith("-") ? "−" : "+") + duration(by)), frozen && badge("active", "Frozen")];
}

/** @param {Wire.Clock} clock */
export const clockButton = (clock) => h("button", { type: "button", id: "clock", class: "quiet", "aria-label": "Clock and reset", title: "The broker's clock", onclick: openClock },
  icon("clock"), span("wide", brief.format(new Date(clock.now))), shift(clock));

const reset = () => confirmLoss("Reset the namespace?",
  "Every message, dead letter, lock, session state and duplicate record in every entity will be deleted. Entities, rules and connections stay.",
  "Delete everything", async () => {
    /** @type {Wire.Deleted} */
    const { messages } = await change("POST", "/reset", {});
    toast(`Deleted ${plural(messages, "message")}`);
  });

function openClock() {
  const life = new AbortController();
  const by = input("1h", { required: true });
  const problem = h("div", { role: "alert" });
  /** @param {string} verb @param {unknown} [body] */
  const control = (verb, body) => change("POST", `/clock/${verb}`, {}, body).then(() => patch(problem), (error) => patch(problem, callout("bad", describe(error))));

  const reading = live(life.signal, (signal) => get("/clock", {}, signal), (clock) => div("stack",
    div("actions", h("strong", { class: "reading" }, exact(clock.now)), shift(clock)),
    div("actions",
      ["1m", "1h", "1d"].map((step) => button(`+${step}`, () => control("advance", { by: step }))),
      button(clock.frozen ? "Resume" : "Freeze", () => control(clock.frozen ? "resume" : "freeze")))));

  openDialog({
    title: "The broker's clock", action: "Advance", stays: true,
    submit: () => control("advance", { by: by.value.trim() }),
    extra: button("Reset the namespace", reset, { class: "danger apart" }),
  }, reading.element, field("Advance by", by, "Such as 90s, 1h30m or 3d. Locks, schedules and expiry follow it, and it cannot go back."), problem)
    .addEventListener("close", () => life.abort());
}
