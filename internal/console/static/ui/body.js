// A message's body as JSON, text or hex, and its typed values.
import { div, h, patch, span } from "../lib/dom.js";
import { bytes } from "../lib/format.js";
import { button, card, facts, segments } from "./widgets.js";

const textLimit = 256 << 10;
const hexLimit = 32 << 10;
const deepestIndent = 32;
const jsonToken = /"[^"\\]*(?:\\.[^"\\]*)*"|[[{]\s*[\]}]|[[\]{},:]|[^\s[\]{},:"]+/g;

/** @param {string} text */
export function isJSON(text) {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

/** Indents the text's own tokens. Parsing it would round big numbers, and drop repeated names. @param {string} text */
export function prettyJSON(text) {
  const tokens = text.match(jsonToken) ?? [];
  let depth = 0;
  const line = () => `\n${"  ".repeat(Math.min(depth, deepestIndent))}`;
  return tokens.map((token, i) => {
    if (token === "{" || token === "[") return (depth++, token + line());
    if (token === "}" || token === "]") return (depth--, line() + token);
    if (token === ",") return token + line();
    if (token === ":") return ": ";
    if (/^[[{]/.test(token)) return token.replace(/\s/g, "");
    return span(tokens[i + 1] === ":" ? "json-name" : token.startsWith('"') ? "json-text" : "json-literal", token);
  });
}

/** @param {Uint8Array} data */
function hexDump(data) {
  const lines = [];
  for (let at = 0; at < data.length; at += 16) {
    const row = [...data.subarray(at, at + 16)];
    const hex = row.map((byte) => byte.toString(16).padStart(2, "0")).join(" ");
    const text = row.map((byte) => (byte >= 32 && byte < 127 ? String.fromCharCode(byte) : ".")).join("");
    lines.push(span("faint", at.toString(16).padStart(8, "0")), `  ${hex.padEnd(47)}  ${text}\n`);
  }
  return lines;
}

/** @param {Wire.Value} value @returns {[type: string, text: string]} */
export function typed(value) {
  if (value === null) return ["null", "null"];
  if (typeof value === "object") return [value.type, typeof value.value === "string" ? value.value : JSON.stringify(value.value)];
  return [typeof value === "number" ? (Number.isInteger(value) ? "long" : "double") : typeof value, String(value)];
}

/** @param {Wire.Properties} properties */
export const propertyList = (properties) =>
  facts(Object.entries(properties).map(([name, value]) => [name, [span("mono", typed(value)[1]), span("type", typed(value)[0])]]));

/** @param {Wire.Message} message */
export const bodyText = ({ body, value }) => body ?? (value === undefined ? undefined : typed(value)[1]);

/** @param {Uint8Array<ArrayBuffer>} data @param {string} name */
export function download(data, name) {
  const url = URL.createObjectURL(new Blob([data], { type: "application/octet-stream" }));
  h("a", { href: url, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(url), 60_000);
}

/** @param {Wire.Message & {sequenceNumber: number}} message */
export function bodyCard(message) {
  const known = bodyText(message);
  const data = message.bodyBase64 ? Uint8Array.from(atob(message.bodyBase64), (c) => c.charCodeAt(0)) : new TextEncoder().encode(known);
  const text = known ?? new TextDecoder().decode(data.subarray(0, textLimit));
  const formats = [...(data.length <= textLimit && isJSON(text) ? ["JSON"] : []), "Text", "Hex"];
  const element = div("");

  /** @param {string} format */
  function draw(format) {
    const limit = format === "Hex" ? hexLimit : textLimit;
    const content = format === "JSON" ? prettyJSON(text) : format === "Hex" ? hexDump(data.subarray(0, limit)) : text.slice(0, limit);
    patch(element, card(message.value === undefined ? "Body" : "Body (an AMQP value)",
      data.length > 0 && div("actions",
        segments("Format", formats.map((name) => [name, name]), format, draw),
        button("Download", () => download(data, `message-${message.sequenceNumber}.bin`), { class: "small" })),
      data.length ? h("pre", { class: `body ${format.toLowerCase()}`, tabindex: 0, "data-key": format }, content) : h("p", { class: "pad muted" }, "The body is empty."),
      data.length > limit && h("footer", { class: "pager muted" }, `This is the start of ${bytes(data.length)}. Download it to see the rest.`)));
  }
  draw(known === undefined ? "Hex" : formats[0]);
  return element;
}
