// The keyboard, beyond what links, buttons and dialogs do by themselves.

export const shortcuts = [
  ["/", "Search"],
  ["j  ↓", "Next row"],
  ["k  ↑", "Previous row"],
  ["Enter", "Open the row"],
  ["x", "Select the dead letter"],
  ["Esc", "Close a dialog, leave a field, or go up one level"],
  ["?", "Show these keys"],
];

/** @param {string} selector */
const all = (selector) => /** @type {HTMLElement[]} */ ([...document.querySelectorAll(selector)]);

/** @param {number} by */
function step(by) {
  const rows = all("main .row-link");
  const at = rows.findIndex((link) => link.closest("tr")?.contains(document.activeElement));
  rows[Math.max(0, Math.min(rows.length - 1, at + by))]?.focus();
}

function search() {
  if (!all("input[type=search]").length) {
    addEventListener("hashchange", () => all("input[type=search]")[0]?.focus(), { once: true });
    location.hash = "#/";
  }
  all("input[type=search]")[0]?.focus();
}

/** @param {KeyboardEvent} event @param {() => void} help @returns {(() => void) | undefined} */
function actionFor({ key, target }, help) {
  if (!(target instanceof HTMLElement)) return undefined;
  if (target.matches("input:not([type=checkbox]), textarea, select")) {
    if (key === "Escape") return () => target.blur();
    return key === "ArrowDown" && target.matches("[type=search]") ? () => step(1) : undefined;
  }
  const row = target.closest("tr");
  return {
    "/": search,
    "?": help,
    j: () => step(1),
    k: () => step(-1),
    x: () => row?.querySelector("input")?.click(),
    Escape: () => all(".crumbs a").at(-1)?.click(),
    // Outside a list, the arrows still scroll.
    ...(row && { ArrowDown: () => step(1), ArrowUp: () => step(-1) }),
  }[key];
}

/** @param {() => void} help */
export function listenToKeys(help) {
  addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing || document.querySelector("dialog[open]")) return;
    const action = actionFor(event, help);
    if (!action) return;
    event.preventDefault();
    action();
  });
}
