// The profile as prof encoded it (see page_data.h), and the prefix tree of its stacks.

export const Kind = {user: 0, kernel: 1, jit: 2, mark: 3};

/**
 * @typedef {{shown: string, full: string, binary: string, kind: number, inlined: boolean}} Frame
 * @typedef {{event: number, rows: number, values: string[]}} Context
 *
 * @typedef {object} SampledEvent
 * @property {string} name
 * @property {number} samples
 * @property {number} unfilteredPeriod
 * @property {number} usualPeriod
 * @property {boolean} nanoseconds whether its periods are times
 * @property {boolean} calls whether each sample is a timed call
 * @property {boolean} wall whether it is wall time, whose waits are timed and not sampled
 * @property {boolean} timed whether its rows have slices
 *
 * @typedef {object} ClockHead Its other times count from the start of the strip.
 * @property {string} startNs on the wall clock
 * @property {boolean} chooses whether a range is chosen with --since and --until
 * @property {[number, number][]} zones from when, and how many seconds east of UTC
 * @property {[number, number, string][]} gaps without data, and the folder that lacks it if there are several
 *
 * @typedef {object} Head
 * @property {string} title
 * @property {string} quality
 * @property {{message: string, remedy: string}[]} warnings
 * @property {string} episode
 * @property {string} firstNs
 * @property {string} lastNs
 * @property {string} triggerNs
 * @property {ClockHead} [clock]
 * @property {number} slices
 * @property {number} stacks
 * @property {SampledEvent[]} events
 * @property {[string, string, string, number, boolean][]} frames
 * @property {{label: string, always: boolean}[]} facets
 * @property {Context[]} contexts
 *
 * @typedef {{head: Head, frames: Frame[], tree: Tree, rows: Rows}} Profile
 * @typedef {ReturnType<typeof readTree>} Tree
 * @typedef {ReturnType<typeof readRows>} Rows
 */

class Columns {
  /** @param {Uint8Array} bytes */
  constructor(bytes) {
    this.bytes = bytes;
    this.at = 0;
  }

  /**
   * @template {Int32Array | Float64Array} Column
   * @param {Column} column
   */
  fill(column) {
    const bytes = this.bytes;
    let at = this.at;
    for (let index = 0; index < column.length; ++index) {
      let value = 0;
      let scale = 1;
      for (; bytes[at] >= 128; scale *= 128) value += (bytes[at++] - 128) * scale;
      column[index] = value + bytes[at++] * scale;
    }
    this.at = at;
    return column;
  }
}

/**
 * Nodes are in preorder: those under a node run from the next one up to its `end`. Node 0 is the root, with frame -1.
 * @param {Columns} columns @param {number} stacks
 */
function readTree(columns, stacks) {
  const shared = columns.fill(new Int32Array(stacks));
  const added = columns.fill(new Int32Array(stacks));
  const size = added.reduce((sum, count) => sum + count, 1);
  const frame = new Int32Array(size).fill(-1, 0, 1);
  columns.fill(frame.subarray(1));
  const parent = new Int32Array(size);
  const end = new Int32Array(size).fill(size);
  const leaf = new Int32Array(stacks);
  let open = 0;
  let depth = 0;
  for (let stack = 0, next = 1; stack < stacks; ++stack) {
    for (; depth > shared[stack]; --depth, open = parent[open]) end[open] = next;
    for (; depth < shared[stack] + added[stack]; ++depth, open = next++) parent[next] = open;
    leaf[stack] = open;
  }
  return {size, frame, parent, end, leaf};
}

/** @param {Columns} columns @param {Head} head @param {Tree} tree */
function readRows(columns, head, tree) {
  const size = head.contexts.reduce((sum, context) => sum + context.rows, 0);
  const node = columns.fill(new Int32Array(size));
  const slice = columns.fill(new Int32Array(size));
  const samples = columns.fill(new Float64Array(size));
  const period = columns.fill(new Float64Array(size));
  const starts = [0];
  for (const context of head.contexts) {
    const first = starts[starts.length - 1];
    const usual = head.events[context.event].usualPeriod;
    for (let row = first, stack = 0; row < first + context.rows; ++row) {
      if (row > first && node[row] === 0) slice[row] += slice[row - 1];
      stack += node[row];
      node[row] = tree.leaf[stack];
      period[row] = period[row] === 0 ? samples[row] * usual : period[row] - 1;
    }
    starts.push(first + context.rows);
  }
  return {node, slice, samples, period, starts};
}

/** @param {string} base64 */
export async function inflate(base64) {
  const text = atob(base64);
  const packed = new Uint8Array(text.length);
  for (let at = 0; at < text.length; ++at) packed[at] = text.charCodeAt(at);
  const Inflater = /** @type {any} */ (window).DecompressionStream;
  if (!Inflater) throw new Error('it needs Chrome 80, Firefox 113, Safari 16.4 or later');
  const stream = /** @type {ReadableStream} */ (new Response(packed).body).pipeThrough(new Inflater('deflate'));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

/**
 * @param {string} base64
 * @returns {Promise<Profile>}
 */
export async function decodeProfile(base64) {
  const bytes = await inflate(base64);
  const headSize = bytes.indexOf(10) + 1;
  /** @type {Head} */
  const head = JSON.parse(new TextDecoder().decode(bytes.subarray(0, headSize)));
  const frames = head.frames.map(([shown, full, binary, kind, inlined]) => (
    {shown, full: full || shown, binary, kind, inlined}));
  const columns = new Columns(bytes.subarray(headSize));
  const tree = readTree(columns, head.stacks);
  return {head, frames, tree, rows: readRows(columns, head, tree)};
}
