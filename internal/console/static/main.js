// The frame of the page: the bar, sign-in, and which view the URL names.
import { announceChange, get, isRefusal, server } from "./lib/api.js";
import { isSignedIn, use } from "./lib/auth.js";
import { div, h, patch, span } from "./lib/dom.js";
import { describe } from "./lib/format.js";
import { listenToKeys, shortcuts } from "./lib/keys.js";
import { poll } from "./lib/poll.js";
import { href, viewName } from "./lib/route.js";
import { preferences } from "./lib/storage.js";
import { sections } from "./sections.js";
import { openDialog } from "./ui/dialog.js";
import { loading, missing } from "./ui/live.js";
import { badge, button, callout, iconButton } from "./ui/widgets.js";
import { clockButton } from "./views/clock.js";
import { signInView } from "./views/signin.js";

const [bar, outage, main] = ["bar", "outage", "main"].map((id) => /** @type {HTMLElement} */ (document.getElementById(id)));

const views = new Map(sections.flatMap(([, pages]) => Object.entries(pages)));

let session = new AbortController();
let view = new AbortController();
let ready = false;
/** What the bar last showed. @type {[Wire.Info?, Wire.Clock?]} */
let shown = [];

function switchTheme() {
  const root = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const next = (root.dataset.theme || system) === "dark" ? "light" : "dark";
  // Switching back to the system's theme follows the system again.
  root.dataset.theme = next === system ? "" : next;
  preferences.set("theme", root.dataset.theme);
}

function showShortcuts() {
  openDialog({ title: "Keyboard" }, h("dl", { class: "facts" }, shortcuts.map(([keys, does]) =>
    div("", h("dt", {}, keys.split("  ").map((key) => h("kbd", {}, key))), h("dd", {}, does)))));
}

/** @param {Wire.Info} info */
const navigation = (info) => h("nav", { class: "services", "aria-label": "Services" }, sections.map(([label, pages]) =>
  (!!info.node || !pages.cluster) && h("a", { href: href(Object.keys(pages)[0]), "aria-current": Object.hasOwn(pages, viewName()) && "true" }, label)));

/** @param {Wire.Info} [info] @param {Wire.Clock} [clock] */
function drawBar(info, clock) {
  shown = [info, clock];
  patch(bar, div("inner",
    h("a", { class: "brand", href: href("") }, h("img", { src: "/-/console/icon.svg", alt: "", width: 26, height: 26 }), "Peeklock"),
    info && navigation(info),
    div("about", info && [
      h("span", { class: "clip", title: `Version ${info.version}` }, info.namespace),
      info.dev && badge("warn", "Development mode"),
      !info.durable && badge("plain", "In memory"),
    ]),
    div("actions",
      clock && clockButton(clock),
      span("wide", iconButton("keys", "Keyboard shortcuts", showShortcuts)),
      iconButton("theme", "Switch between light and dark", switchTheme),
      info && !info.dev && button("Sign out", () => signOut(""), { class: "quiet", id: "sign-out" }))));
}

/** @param {(life: AbortSignal) => Node} make */
function show(make) {
  view.abort();
  view = new AbortController();
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  const focused = document.activeElement?.id ?? "";
  main.replaceChildren(make(view.signal));
  // A tab keeps the focus. Any other link starts the new page at its top.
  const tab = focused.startsWith("tab-") && document.getElementById(focused);
  (tab || main).focus({ preventScroll: true });
  if (!tab) scrollTo(0, 0);
}

function route() {
  if (!ready) return;
  drawBar(...shown);
  show(views.get(viewName()) ?? (() => missing("page", "The console has no page at this address.", h("a", { href: href("") }, "All entities"))));
}

/** @param {string} why */
function signOut(why) {
  ready = false;
  session.abort();
  use(undefined);
  drawBar();
  patch(outage);
  show((life) => signInView(life, why, connect));
}

function connect() {
  session = new AbortController();
  show(loading);
  poll(session.signal, async (signal) => {
    const info = await get("/info", {}, signal);
    return { info, clock: info.dev && !info.node ? await get("/clock", {}, signal).catch(() => undefined) : undefined };
  }, ({ info, clock }) => {
    drawBar(info, clock);
    patch(outage);
    if (ready) return;
    ready = true;
    route();
  }, (error) => patch(outage, callout("bad",
    h("strong", {}, isRefusal(error, 0) ? "The server does not answer. " : `${describe(error)} `),
    ready && "What you see may be out of date. ", "The console keeps trying. ",
    button("Try now", announceChange, { class: "small" }))));
}

server.addEventListener("refused", (event) => {
  if (!session.signal.aborted) signOut(isSignedIn() ? /** @type {CustomEvent<string>} */ (event).detail : "");
});
addEventListener("hashchange", route);
listenToKeys(showShortcuts);
drawBar();
connect();
