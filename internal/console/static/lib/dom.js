// Builds and updates the page. A string only ever becomes a text node or an attribute's value.

/** @typedef {Node | string | false | null | undefined} Leaf */
/** @typedef {Leaf | Leaf[] | (Leaf | Leaf[])[]} Child */
/** @typedef {Record<string, string | number | boolean | undefined | ((event: any) => unknown)>} Attributes */

const handlers = /** @type {const} */ (["onclick", "onchange", "oninput", "onsubmit"]);

/** @param {Child[]} children @returns {Node[]} */
const nodes = (children) => children.flat(2).flatMap((child) => (child ? (typeof child === "string" ? new Text(child) : child) : []));

/** @template {Element} E @param {E} element @param {Attributes} attributes @param {Child[]} children */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") Reflect.set(element, name, value);
    else if (value !== false && value !== undefined) element.setAttribute(name, value === true ? "" : String(value));
  }
  for (const node of nodes(children)) element.append(node);
  return element;
}

/** @template {keyof HTMLElementTagNameMap} K @param {K} tag @param {Attributes} attributes @param {Child[]} children */
export const h = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

/** @param {string} tag @param {Attributes} attributes @param {Child[]} children */
export const svg = (tag, attributes, ...children) => fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** @param {string} name its class @param {Child[]} children */
export const div = (name, ...children) => h("div", { class: name }, ...children);

/** @param {string} name its class @param {Child[]} children */
export const span = (name, ...children) => h("span", { class: name }, ...children);

/** @param {Node} node */
const identity = (node) => `${node.nodeName} ${node instanceof Element ? (node.getAttribute("data-key") ?? node.id) : ""}`;

/**
 * Makes parent's children look like the given ones, and touches only what differs,
 * so that focus, selection and scroll outlive a refresh. An old element stands in
 * for a new one with its tag and data-key, so a handler must not hold on to an element.
 * @param {Element} parent @param {Child[]} children
 */
export function patch(parent, ...children) {
  /** @type {Map<string, ChildNode[]>} */
  const old = new Map();
  for (const node of parent.childNodes) {
    const alike = old.get(identity(node));
    if (alike) alike.push(node);
    else old.set(identity(node), [node]);
  }
  const wanted = nodes(children).map((fresh) => {
    const kept = old.get(identity(fresh))?.shift();
    if (kept) update(kept, fresh);
    return kept ?? fresh;
  });
  for (const node of [...old.values()].flat()) node.remove();

  let place = parent.firstChild;
  for (const node of wanted) {
    // Moving an element takes its focus, so the others move around that one.
    if (node === place || node.contains(document.activeElement)) place = node.nextSibling;
    else parent.insertBefore(node, place);
  }
}

/** @param {Node} kept @param {Node} fresh */
function update(kept, fresh) {
  if (!(kept instanceof Element && fresh instanceof Element)) {
    if (kept.nodeValue !== fresh.nodeValue) kept.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of kept.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) kept.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (kept.getAttribute(name) !== value) kept.setAttribute(name, value);
  }
  for (const name of handlers) Reflect.set(kept, name, Reflect.get(fresh, name));
  if (kept instanceof HTMLInputElement) kept.checked = fresh.hasAttribute("checked");
  patch(kept, [...fresh.childNodes]);
}
