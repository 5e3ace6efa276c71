// Places a Logic App's actions from top to bottom, each below all that it runs after.

export const node = { width: 216, height: 52 };
export const roundsHeight = 38;
const [across, down, padding, lane, caption] = [20, 36, 14, 8, 24];

/** @typedef {Wire.WorkflowAction} Action */
/** @typedef {{width: number, height: number}} Size */
/** A block with its label, placed within its box. @typedef {{label?: string, x: number, y: number, block: Block}} Branch */
/** An action, or with none, room for an edge that passes this row. @typedef {Size & {x: number, y: number, action?: Action, branches: Branch[], from: Box[]}} Box */
/** @typedef {{points: [x: number, y: number][], to: Action, statuses: string[]}} Edge */
/** Actions with one parent and branch. @typedef {Size & {boxes: Box[], edges: Edge[]}} Block */

/** @param {Action} action */
export const isLoop = ({ type }) => /^(foreach|until)$/i.test(type);

/** @param {number[]} sizes @param {number} gap */
const total = (sizes, gap) => sizes.reduce((a, b) => a + b + gap, sizes.length ? -gap : 0);

/** @param {Action} action @param {Action[]} all @returns {Box} */
function boxOf(action, all) {
  const children = all.filter(({ parent }) => parent === action.name);
  const last = (/** @type {string | undefined} */ label) => Number(label === "false" || label === "default");
  const labels = [...new Set(children.map(({ branch }) => branch))].sort((a, b) => last(a) - last(b));
  const head = node.height + (isLoop(action) ? roundsHeight : 0);
  const y = head + padding + (labels[0] === undefined ? 0 : caption);
  let x = padding;
  const branches = labels.map((label) => {
    const branch = { label, x, y, block: blockOf(children.filter((child) => child.branch === label), all) };
    x += branch.block.width + 2 * padding;
    return branch;
  });
  const size = branches.length ? { width: x - padding, height: y + Math.max(...branches.map(({ block }) => block.height)) + padding } : { width: node.width, height: head };
  return { ...size, x: 0, y: 0, action, branches, from: [] };
}

/** @param {Box} box */
const middle = ({ x, width }) => x + width / 2;

/** @param {Action[]} actions each after those that it runs after @param {Action[]} all @param {Action} [trigger] what comes before the first @returns {Block} */
function blockOf(actions, all, trigger) {
  /** @type {Box[][]} */
  const rows = [];
  /** Each action's row, and its box followed by its lanes in the rows below. @type {Map<string, {row: number, trail: Box[]}>} */
  const placed = new Map();
  /** @type {{trail: Box[], to: Box, action: Action, statuses: string[]}[]} */
  const links = [];
  if (trigger) {
    rows.push([boxOf(trigger, [])]);
    placed.set("", { row: 0, trail: [...rows[0]] });
  }
  for (const action of actions) {
    const before = (action.runAfter ?? [{ action: "", statuses: ["Succeeded"] }]).flatMap(({ action: name, statuses }) => {
      const source = placed.get(name);
      return source ? [{ ...source, statuses }] : [];
    });
    const box = boxOf(action, all);
    const row = Math.max(-1, ...before.map((source) => source.row)) + 1;
    for (const { row: top, trail, statuses } of before) {
      while (top + trail.length < row) {
        const passage = { width: lane, height: 0, x: 0, y: 0, branches: [], from: trail.slice(-1) };
        rows[top + trail.length].push(passage);
        trail.push(passage);
      }
      box.from.push(trail[row - top - 1]);
      links.push({ trail: trail.slice(0, row - top), to: box, action, statuses });
    }
    (rows[row] ??= []).push(box);
    placed.set(action.name, { row, trail: [box] });
  }

  const widthOf = (/** @type {Box[]} */ row) => total(row.map((box) => box.width), across);
  const width = Math.max(...rows.map(widthOf));
  /** Where each box's row ends. @type {Map<Box, number>} */
  const floors = new Map();
  let y = 0;
  for (const row of rows) {
    // Each box is as near as it can be to the middle of those that lead to it.
    const wish = (/** @type {Box} */ { from }) => (from.length ? total(from.map(middle), 0) / from.length : width / 2);
    row.sort((a, b) => wish(a) - wish(b));
    let x = Math.max(0, Math.min(width - widthOf(row), total(row.map(wish), 0) / row.length - widthOf(row) / 2));
    const floor = y + Math.max(...row.map((box) => box.height));
    for (const box of row) {
      Object.assign(box, { x, y });
      floors.set(box, floor);
      x += box.width + across;
    }
    y = floor + down;
  }
  /** @type {Edge[]} */
  const edges = links.map(({ trail, to, action, statuses }) => ({
    to: action, statuses,
    points: [...trail.flatMap((box) => /** @type {Edge["points"]} */ ([[middle(box), box.y + box.height], [middle(box), floors.get(box) ?? 0]])), [middle(to), to.y]],
  }));
  return { width, height: y - down, boxes: rows.flat(), edges };
}

/** @param {Action} trigger @param {Action[]} actions */
export const layOut = (trigger, actions) => blockOf(actions.filter(({ parent }) => !parent), actions, trigger);
