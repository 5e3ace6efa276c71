// The server keeps totals only. Rates and charts come from this tab's successive readings.

/** @typedef {{at: number, figures: Wire.Figures}} Sample */

const samplesKept = 45;
const seriesKept = 500;
const longestGap = 30_000;

/** @type {Map<string, Sample[]>} the least recently read first */
const all = new Map();

/** @param {string} key @param {Wire.Figures} figures */
export function record(key, figures) {
  const at = performance.now();
  let samples = all.get(key) ?? [];
  const gap = at - (samples.at(-1)?.at ?? -Infinity);
  if (gap > longestGap) samples = [];
  if (gap > 1000) samples = [...samples.slice(1 - samplesKept), { at, figures }];
  all.delete(key);
  all.set(key, samples);
  if (all.size > seriesKept) all.delete(all.keys().next().value ?? "");
}

/** @param {string} key @param {(counts: Wire.Counts) => number} pick */
export const levels = (key, pick) => (all.get(key) ?? []).map(({ figures }) => pick(figures.counts));

/** By real seconds, since the broker's clock may jump or stand. A restart lowers a total, which counts as none. @param {string} key @param {keyof Wire.Totals} total */
export function rates(key, total) {
  const samples = all.get(key) ?? [];
  return samples.slice(1).map(({ at, figures }, i) => (Math.max(0, figures.totals[total] - samples[i].figures.totals[total]) * 1000) / (at - samples[i].at));
}
