// Numbers, sizes and times as people read them.

const whole = new Intl.NumberFormat("en");
const short = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1, maximumSignificantDigits: 3, roundingPriority: "lessPrecision" });
const moment = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "long" });

/** @param {number} n */
export const number = (n) => whole.format(n);

/** @param {number} n @param {string} noun @param {string} nouns */
export const plural = (n, noun, nouns = `${noun}s`) => `${number(n)} ${n === 1 ? noun : nouns}`;

/** @param {number | undefined} perSecond */
export const rate = (perSecond) => (perSecond === undefined ? "–" : short.format(perSecond));

/** @param {number} n */
export function bytes(n) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(n, 1)) / 10));
  return `${Number((n / 1024 ** power).toFixed(1))} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** Writes a length of time in its two largest units. @param {number} milliseconds */
export function duration(milliseconds) {
  const s = Math.max(0, Math.floor(milliseconds / 1000));
  const parts = [`${number(Math.floor(s / 86400))}d`, `${Math.floor(s / 3600) % 24}h`, `${Math.floor(s / 60) % 60}m`, `${s % 60}s`];
  const first = parts.findIndex((part) => !part.startsWith("0"));
  return first < 0 ? "0s" : parts.slice(first, first + 2).filter((part) => !part.startsWith("0")).join(" ");
}

/** Like duration, but finer below ten seconds. @param {number} milliseconds */
export const elapsed = (milliseconds) =>
  (milliseconds < 999.5 ? `${Math.max(0, Math.round(milliseconds))}ms` : milliseconds < 10_000 ? `${Number((milliseconds / 1000).toFixed(1))}s` : duration(milliseconds));

/** Drops the empty units of a duration from the API: "1h0m0s" is "1h". @param {string} text */
export const tidyDuration = (text) => text.replace(/(?<=[hm])0s$/, "").replace(/(?<=h)0m$/, "");

/** @param {string} time */
export const exact = (time) => (Number.isNaN(Date.parse(time)) ? time : moment.format(new Date(time)));

/** @param {string} text */
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** @param {unknown} error */
export const describe = (error) => (error instanceof Error ? error.message : String(error));
