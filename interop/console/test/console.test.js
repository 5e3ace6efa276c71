// Runs every file of this folder in one process, so that all the tests share one browser.
import { readdirSync } from "node:fs";

// The first needs an empty namespace.
const names = new Set(["entities.js", ...readdirSync(new URL(".", import.meta.url)).filter((name) => name.endsWith(".js")).sort()]);
const others = [...names].map((name) => new URL(name, import.meta.url).href).filter((url) => url !== import.meta.url);

// One module imports them all. Between separate imports, the runner could take the tests for done.
await import(`data:text/javascript,${encodeURIComponent(others.map((url) => `import ${JSON.stringify(url)};`).join(""))}`);
