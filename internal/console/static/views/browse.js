// Finding and paging messages, for a queue and for its dead letters.
import { get } from "../lib/api.js";
import { div, h } from "../lib/dom.js";
import { number, plural } from "../lib/format.js";
import { messageHref, offset, param, setParams } from "../lib/route.js";
import { input, select } from "../ui/fields.js";
import { icon } from "../ui/icons.js";
import { pager, pageSize } from "../ui/table.js";
import { emptyState } from "../ui/widgets.js";

/** @import { Query } from "../lib/api.js" */

const searchFields = { messageId: "Message id", correlationId: "Correlation id", contractVersion: "Contract version", where: "SQL filter" };
const searchMilliseconds = 500;

/** What the URL searches for. @returns {Wire.Filter} */
export const searchFilter = () => Object.fromEntries(Object.keys(searchFields).flatMap((name) => (param(name) ? [[name, param(name)]] : [])));

export const isSearching = () => Object.keys(searchFilter()).length > 0;

/** @param {() => void} refresh */
export function searchForm(refresh) {
  const [name, value] = Object.entries(searchFilter())[0] ?? [];
  const hint = () => (by.value === "where" ? "region = 'eu' AND total > 100" : "Exact value ↵");
  function apply() {
    text.placeholder = hint();
    setParams({ ...Object.fromEntries(Object.keys(searchFields).map((each) => [each, undefined])), [by.value]: text.value.trim() || undefined, from: undefined });
    refresh();
  }
  const by = select(searchFields, name, { "aria-label": "Search by", onchange: apply });
  const text = input(value, { type: "search", "aria-label": "Search for", placeholder: hint(), oninput: () => text.value || apply() });
  return h("form", { class: "finder", role: "search", onsubmit: (event) => (event.preventDefault(), apply()) }, by, div("search", icon("search"), text));
}

/** The server looks through a bounded stretch at a time, so a rare match takes several calls. @param {Query} query @param {AbortSignal} signal */
export async function readPage(query, signal) {
  const deadline = performance.now() + searchMilliseconds;
  /** @type {Wire.Page} */
  const page = { messages: [], next: offset("from") || undefined };
  do {
    const part = await get("/messages", { ...query, ...searchFilter(), from: page.next, limit: pageSize - page.messages.length, bodyLimit: 160 }, signal);
    page.messages.push(...part.messages);
    page.next = part.next;
  } while (page.next && page.messages.length < pageSize && performance.now() < deadline);
  return page;
}

/** Pages by the URL's "from". A page only knows the next, so the way back is remembered. @param {() => void} refresh */
export function cursorPager(refresh) {
  /** @type {number[]} */
  let trail = [];
  /** @param {number | undefined} from */
  function go(from) {
    setParams({ from: from || undefined });
    refresh();
  }
  return (/** @type {Wire.Page} */ { messages, next }) => {
    const from = offset("from");
    if (!from) trail = [];
    // A search goes on by itself until it finds something, and the URL keeps its place.
    if (next && !messages.length) go(next);
    if (!messages.length && (next || !from)) return null;
    const text = plural(messages.length, "message") + (from ? ` from #${number(from)}` : "");
    return pager(`${text}. Looking locks nothing.`, from > 0 && (() => go(trail.pop())), !!next && (() => (trail.push(from), go(next))), from && !trail.length ? "First" : "Previous");
  };
}

/** @param {Wire.Page} page @param {string} title @param {string} text for a list that is simply empty */
export function noMessages({ next }, title, text) {
  if (next) return emptyState("search", "Searching…", `Nothing matches before #${number(next)}.`);
  if (offset("from") && !isSearching()) return emptyState("inbox", "No more messages", "This is the end of the list.");
  return isSearching() ? emptyState("search", "Nothing matches", "Ids must match in full. For a part of one, use a SQL filter with LIKE.") : emptyState("inbox", title, text);
}

/** @param {Wire.Stored} message */
export const caption = ({ subject, messageId }) => [subject, messageId].filter(Boolean).join(" · ");

/** @param {string} path @param {Wire.Stored} message */
export const sequenceLink = (path, { sequenceNumber }) => h("a", { class: "row-link", href: messageHref(path, sequenceNumber) }, `#${sequenceNumber}`);
