// Not a module, so that it runs before the first paint and no wrong colour flashes.
try {
  document.documentElement.dataset.theme = localStorage.getItem("peeklock.theme") ?? "";
} catch {
  // Storage is blocked, and the system's preference stands.
}
