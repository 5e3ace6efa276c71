// Calls /-/api, and tells the rest of the page what each answer shows about the server.
import { authorization, noteServerDate } from "./auth.js";

/** @typedef {Record<string, string | number | undefined>} Query */

/** The server said no, or with status 0, did not answer. */
export class Refusal extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** @param {unknown} error @param {number} status */
export const isRefusal = (error, status) => error instanceof Refusal && error.status === status;

/** Fires "changed" after a request that may have changed something, and "refused" for a bad token. */
export const server = new EventTarget();

const readTimeout = 15_000;
let latest = Date.now();

/** The broker's clock at its last answer. It may be frozen, or days from the browser's. */
export const brokerNow = () => latest;

/** @param {Query} query */
export const encode = (query) => String(new URLSearchParams(Object.entries(query).flatMap(([name, value]) => (value === undefined ? [] : [[name, String(value)]]))));

/**
 * @param {string} method @param {string} route @param {Query} query
 * @param {{body?: unknown, signal?: AbortSignal, token?: string, raw?: boolean}} options
 *   A body that is a string is JSON already, and raw leaves the answer as text. Both keep the digits of a big number.
 * @returns {Promise<any>}
 */
export async function call(method, route, query, { body, signal, token, raw } = {}) {
  const header = token ?? (await authorization());
  const reads = method === "GET";
  let response, text;
  try {
    response = await fetch(`/-/api${route}?${encode(query)}`, {
      method,
      cache: "no-store",
      headers: { ...(header && { Authorization: header }), ...(!reads && { "Content-Type": "application/json" }) },
      body: body === undefined || typeof body === "string" ? body : JSON.stringify(body),
      signal: reads ? AbortSignal.any([AbortSignal.timeout(readTimeout), ...(signal ? [signal] : [])]) : undefined,
    });
    text = await response.text();
  } catch {
    signal?.throwIfAborted();
    throw new Refusal(0, reads ? "The server does not answer." : "The server did not answer, so this may or may not have been done. Check before you try again.");
  }
  noteServerDate(response.headers.get("Date"));
  const answer = text && response.headers.get("Content-Type")?.includes("json") ? JSON.parse(text) : undefined;
  if (!response.ok) {
    const why = answer?.error ?? `The server answered ${response.status} ${response.statusText}.`;
    if (response.status === 401 && !token) server.dispatchEvent(new CustomEvent("refused", { detail: why }));
    throw new Refusal(response.status, why);
  }
  latest = Date.parse(answer?.now) || latest;
  return raw ? text : answer;
}

/**
 * @typedef {{"/info": Wire.Info, "/clock": Wire.Clock, "/entities": Wire.EntityList, "/entity": Wire.Entity, "/messages": Wire.Page,
 *   "/message": Wire.Stored, "/sessions": Wire.SessionList, "/rules": Wire.RuleList, "/dead-letters": Wire.Reasons,
 *   "/taskhubs": {hubs: Wire.TaskHub[]}, "/taskhub": Wire.TaskHub, "/taskhubs/bindings": {bindings: Wire.TaskBinding[]},
 *   "/taskhub/instances": {instances: Wire.TaskInstance[], next?: string}, "/taskhub/instance": Wire.TaskInstance, "/taskhub/history": Wire.TaskHistory,
 *   "/workflows": {workflows: Wire.Workflow[]}, "/workflow": Wire.Workflow, "/workflows/sources": {sources: Wire.WorkflowSource[]},
 *   "/workflow/runs": {runs: Wire.WorkflowRun[], next?: string}, "/workflow/run": Wire.WorkflowRun, "/workflow/run/action": {actions: Wire.WorkflowAction[]},
 *   "/cluster": Wire.Cluster,
 *   "/eventhubs": {total: number, hubs: Wire.EventHub[]}, "/eventhub": Wire.EventHub, "/eventhub/groups": {groups: Wire.ConsumerGroup[]},
 *   "/eventhub/partitions": {partitions: Wire.Partition[]}, "/eventhub/events": {events: Wire.HubEvent[], next: number, more: boolean},
 * }} Readings
 */

/** @template {keyof Readings} R @param {R} route @param {Query} query @param {AbortSignal} [signal] @returns {Promise<Readings[R]>} */
export const get = (route, query = {}, signal) => call("GET", route, query, { signal });

/** Calls a route, and has everything on the page read again. @param {string} method @param {string} route @param {Query} query @param {unknown} [body] */
export const change = (method, route, query, body) => call(method, route, query, { body }).finally(announceChange);

export const announceChange = () => server.dispatchEvent(new Event("changed"));
