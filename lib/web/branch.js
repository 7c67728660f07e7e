// Trees of callees or of callers over a Selection, built only as far as they are looked at.

/** @typedef {import('./selection.js').Selection} Selection */

/** @param {number} skipped how many of its parent's children a remainder leaves out */
export function remainderFrame(skipped) {
  return -2 - skipped;
}

/** @param {Branch} a @param {Branch} b */
function heavierFirst(a, b) {
  return b.period - a.period || a.frame - b.frame;
}

export class Branch {
  /** @param {Selection} selection @param {boolean} inverse whether children are callers @param {number} frame */
  constructor(selection, inverse, frame) {
    this.selection = selection;
    this.inverse = inverse;
    this.frame = frame;
    this.samples = 0;
    this.period = 0;
    /** @type {number[]} the nodes of the profile's tree that it merges */
    this.nodes = [];
    /** @type {number[]} if inverse, the node at which the samples of each of those fell */
    this.leaves = [];
    /** @type {Branch[] | null} */
    this.expanded = null;
  }

  /** @param {number} node @param {number} leaf the same, unless inverse */
  add(node, leaf) {
    const weights = this.inverse ? this.selection.self : this.selection.total;
    this.samples += weights.samples[leaf];
    this.period += weights.period[leaf];
    this.nodes.push(node);
    if (this.inverse) this.leaves.push(leaf);
  }

  /** Heaviest first, then by name. */
  children() {
    if (this.expanded) return this.expanded;
    const {frame, parent, end} = this.selection.profile.tree;
    /** @type {Map<number, Branch>} */
    const groups = new Map();
    /** @param {number} node @param {number} leaf */
    const visit = (node, leaf) => {
      let group = groups.get(frame[node]);
      if (!group) groups.set(frame[node], group = new Branch(this.selection, this.inverse, frame[node]));
      group.add(node, leaf);
    };
    this.nodes.forEach((node, index) => {
      if (this.inverse) {
        const caller = this.frame < 0 ? node : parent[node];
        if (caller !== 0) visit(caller, this.leaves[index]);
        return;
      }
      for (let child = node + 1; child < end[node]; child = end[child]) {
        if (!this.selection.total.isEmpty(child)) visit(child, child);
      }
    });
    return this.expanded = [...groups.values()].sort(heavierFirst);
  }

  /** @param {number} frame a child's, or a remainderFrame() for the lighter children as one branch */
  child(frame) {
    if (frame >= 0) return this.children().find((child) => child.frame === frame);
    const remainder = new Branch(this.selection, this.inverse, frame);
    remainder.expanded = this.children().slice(remainderFrame(0) - frame);
    for (const child of remainder.expanded) {
      remainder.samples += child.samples;
      remainder.period += child.period;
    }
    return remainder.samples || remainder.period ? remainder : undefined;
  }

  /** The stacks that go no further. */
  ended() {
    return this.children().reduce(
        (left, child) => ({samples: left.samples - child.samples, period: left.period - child.period}),
        {samples: this.samples, period: this.period});
  }
}

/**
 * All that a function calls, or all that calls it; with frame -1, every stack. Where the function recurs, callees
 * start at its outermost frame and callers at its innermost, as in prof's trees.
 * @param {Selection} selection @param {boolean} inverse @param {number} frame
 */
export function rootBranch(selection, inverse, frame) {
  const tree = selection.profile.tree;
  const root = new Branch(selection, inverse, frame);
  if (inverse) {
    const innermost = new Int32Array(tree.size);
    for (let node = 1; node < tree.size; ++node) {
      innermost[node] = frame < 0 || tree.frame[node] === frame ? node : innermost[tree.parent[node]];
      if (innermost[node] !== 0 && !selection.self.isEmpty(node)) root.add(innermost[node], node);
    }
    return root;
  }
  for (let node = 0; node < tree.size; ++node) {
    if (tree.frame[node] !== frame) continue;
    root.add(node, node);
    node = tree.end[node] - 1;
  }
  return root;
}

/**
 * A function's callers or callees, one deep. Calls to itself are stepped over, or they would hide all the others.
 * @param {Selection} selection @param {boolean} inverse @param {number} frame
 */
export function neighbours(selection, inverse, frame) {
  const root = rootBranch(selection, inverse, frame);
  /** @type {Map<number, Branch>} */
  const others = new Map();
  /** @type {Branch | undefined} */
  let level = root;
  for (; level; level = level.child(frame)) {
    for (const child of level.children().filter((each) => each.frame !== frame)) {
      const sum = others.get(child.frame) || new Branch(selection, inverse, child.frame);
      sum.samples += child.samples;
      sum.period += child.period;
      others.set(child.frame, sum);
    }
  }
  root.expanded = [...others.values()].sort(heavierFirst);
  return root;
}
