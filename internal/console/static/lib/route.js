// All that a view shows is named in the URL's fragment, so that a link or a reload finds it again.
import { encode } from "./api.js";

/** @import { Query } from "./api.js" */

export const deadSuffix = "/$DeadLetterQueue";
export const transferDeadSuffix = "/$Transfer/$DeadLetterQueue";

/** @param {string} view @param {Query} query */
export const href = (view, query = {}) => `#/${view}?${encode(query).replaceAll("%2F", "/")}`.replace(/\?$/, "");

/** @param {string} path @param {Query} query */
export const entityHref = (path, query = {}) => href("entity", { path, ...query });

/** @param {string} path @param {number} sequence */
export const messageHref = (path, sequence) => href("message", { path, sequence });

/** @param {string} taskhub @param {string} instance */
export const instanceHref = (taskhub, instance) => href("instance", { taskhub, instance });

/** @param {string} workflow @param {string} run */
export const runHref = (workflow, run) => href("run", { workflow, run });

export const viewName = (hash = location.hash) => hash.slice(2).split("?")[0];

const params = (hash = location.hash) => new URLSearchParams(hash.replace(/^[^?]*/, ""));

/** @param {string} hash */
const listOf = (hash) => [viewName(hash), ...["path", "taskhub", "workflow"].map((name) => params(hash).get(name)), params(hash).get("tab") ?? "messages"].join(" ");

/** @type {Map<string, string>} */
const left = new Map();
addEventListener("hashchange", ({ oldURL }) => {
  const { hash } = new URL(oldURL);
  if (viewName(hash) !== "message") left.set(listOf(hash), hash);
});

/** The way back to a list, with the search and the page that it had. @param {string} hash */
export const asLastSeen = (hash) => left.get(listOf(hash)) || hash;

/** @param {string} name */
export const param = (name) => params().get(name) ?? undefined;

/** A place in a list. @param {string} name */
export const offset = (name) => Math.max(0, Math.floor(Number(param(name))) || 0);

/** Changes the URL and leaves the view standing. @param {Query} changes */
export function setParams(changes) {
  history.replaceState(null, "", href(viewName(), { ...Object.fromEntries(params()), ...changes }));
}

/** Splits a subscription's path into its topic and its name. @param {string} path */
export function splitPath(path) {
  const [, topic, name] = /^(.+)\/subscriptions\/([^/]+)$/i.exec(path) ?? [];
  return { topic, name: name ?? path };
}
