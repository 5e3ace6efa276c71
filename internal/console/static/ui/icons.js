import { svg } from "../lib/dom.js";

const ring = "M8 1.75a6.25 6.25 0 1 0 0 12.5 6.25 6.25 0 0 0 0-12.5";

const paths = {
  queue: "M2.5 4h11M2.5 8h11M2.5 12h7",
  topic: "M2 8h12M5 8c3 0 2-4.5 5-4.5h4M5 8c3 0 2 4.5 5 4.5h4",
  subscription: "M3.5 2.5v4a3 3 0 0 0 3 3H13M10 6.5l3 3-3 3",
  search: "M7 2.5a4.5 4.5 0 1 0 0 9 4.5 4.5 0 0 0 0-9M10.5 10.5 14 14",
  plus: "M8 3v10M3 8h10",
  send: "M14 2 2 6.5l5 2.5 2.5 5zM14 2 7 9",
  replay: "M2.5 2.5V6H6M2.8 6a5.5 5.5 0 1 1-.1 3.5",
  trash: "M2.5 4.5h11M6 4.5v-2h4v2M4 4.5l.6 9h6.8l.6-9",
  edit: "m2.5 13.5.7-3.2L11 2.5 13.5 5l-7.8 7.8z",
  clock: `${ring}M8 4.5V8l2.5 1.5`,
  theme: `${ring}M8 2v12M8 5h5M8 8h6M8 11h5`,
  info: `${ring}M8 7.5V11M8 5v.1`,
  check: "m3 8.5 3.5 3.5L13 4.5",
  cross: "m4 4 8 8M12 4l-8 8",
  warning: "M8 2 1.5 13.5h13zM8 6.5v3M8 11.5v.1",
  inbox: "M2 9l2-6h8l2 6v4H2zM2 9h3.5l1 1.5h3l1-1.5H14",
  play: "M5 3v10l8-5z",
  pause: "M5.5 3.5v9M10.5 3.5v9",
  stop: "M4 4h8v8H4z",
  skip: `${ring}M3.6 12.4l8.8-8.8`,
  dots: "M3.5 8h.1M8 8h.1M12.4 8h.1",
  left: "M10 3.5 5.5 8l4.5 4.5",
  right: "M6 3.5 10.5 8 6 12.5",
  code: "M5.5 4.5 2 8l3.5 3.5M10.5 4.5 14 8l-3.5 3.5",
  flow: "M5.5 2h5v3.5h-5zM1.5 10.5h5V14h-5zM9.5 10.5h5V14h-5zM8 5.5V8M4 10.5V8h8v2.5",
  keys: "M1.5 4h13v8h-13zM4.5 6.8h.1M8 6.8h.1M11.4 6.8h.1M5 9.5h6",
};

/** @typedef {keyof typeof paths} IconName */

/** @param {IconName} name */
export const icon = (name) => svg("svg", { class: "icon", viewBox: "0 0 16 16", "aria-hidden": "true" }, svg("path", { d: paths[name] }));
