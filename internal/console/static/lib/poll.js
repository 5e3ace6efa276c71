import { server } from "./api.js";

const interval = 2000;

/**
 * Reads now, then again and again until life ends, but not while the tab is hidden.
 * A slow reading is repeated less often, so an open console stays a small load.
 * @template T
 * @param {AbortSignal} life
 * @param {(signal: AbortSignal) => Promise<T>} read
 * @param {(reading: T) => void} show
 * @param {(error: unknown) => void} fail
 * @returns {() => void} reads at once, and drops a reading that is under way
 */
export function poll(life, read, show, fail) {
  let turn = new AbortController();
  let timer = 0;
  const stop = () => {
    turn.abort();
    clearTimeout(timer);
  };
  async function run() {
    stop();
    if (life.aborted) return;
    const { signal } = (turn = new AbortController());
    const start = performance.now();
    try {
      const reading = await read(signal);
      if (!signal.aborted) show(reading);
    } catch (error) {
      if (!signal.aborted) fail(error);
    }
    const pause = Math.min(Math.max(interval, 5 * (performance.now() - start)), 5 * interval);
    if (!signal.aborted) timer = setTimeout(runIfSeen, pause);
  }
  const runIfSeen = () => document.hidden || run();

  life.addEventListener("abort", stop);
  document.addEventListener("visibilitychange", runIfSeen, { signal: life });
  server.addEventListener("changed", run, { signal: life });
  run();
  return run;
}
