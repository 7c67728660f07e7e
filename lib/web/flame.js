// Draws a tree of branches from the top down. The canvas is only as tall as its window, however deep the stacks are.
import {remainderFrame} from './branch.js';
import {byId, hideTip, showTip, startDrawing} from './dom.js';

const ROW_HEIGHT = 18;
const NARROWEST_BOX = 1.5;
const BOX_FONT = '12px system-ui, sans-serif';

/**
 * @typedef {import('./branch.js').Branch} Branch
 *
 * @typedef {object} Box
 * @property {Branch | null} branch null for frames too narrow to draw
 * @property {number} merged how many of those
 * @property {import('./selection.js').Weight} weight
 * @property {Box | null} parent
 * @property {number} x
 * @property {number} width
 *
 * @typedef {object} Painter what boxes mean is the page's to say
 * @property {(box: Box) => {label: string, fill: string, italic?: boolean, dim?: boolean, outlined?: boolean}} look
 * @property {(box: Box) => string[]} explain
 * @property {(box: Box) => void} choose
 * @property {() => import('./palette.js').Palette} palette
 */

/** @param {CanvasRenderingContext2D} pen @param {string} text @param {number} room */
function fitText(pen, text, room) {
  const width = pen.measureText(text).width;
  if (width <= room) return text;
  // The end of a qualified name says more than its start.
  const name = text.replace(/^(\w+::)+/, '');
  if (name !== text && pen.measureText(name).width <= room) return name;
  let letters = Math.min(name.length, Math.floor(text.length * room / width));
  const [method] = name.match(/::~?\w+$/) || [''];
  const tail = letters > method.length + 10 ? `…${method}` : '…';
  letters -= tail.length - 1;
  while (letters > 1 && pen.measureText(name.slice(0, letters) + tail).width > room) --letters;
  return letters > 1 ? name.slice(0, letters) + tail : '';
}

/**
 * The frames that lead from the root to the box.
 * @param {Box} box
 */
export function framesTo(box) {
  const frames = [];
  for (let at = box; at.parent; at = at.parent) {
    const siblings = at.parent.branch ? at.parent.branch.children().length : 0;
    frames.unshift(at.branch ? at.branch.frame : remainderFrame(siblings - at.merged));
  }
  return frames;
}

export class FlameGraph {
  /** @param {Painter} painter */
  constructor(painter) {
    this.painter = painter;
    this.window = byId('graph');
    this.canvas = /** @type {HTMLCanvasElement} */ (byId('boxes'));
    /** @type {Branch[]} from the root to the branch that fills the width */
    this.path = [];
    /** @type {Box[][]} */
    this.rows = [];
    /** @type {Box | undefined} */
    this.hovered = undefined;

    this.window.addEventListener('scroll', () => {
      hideTip();
      this.draw();
    });
    this.canvas.addEventListener('mouseleave', () => this.hover(undefined));
    this.canvas.addEventListener('mousemove', (event) => {
      const box = this.boxAt(event);
      this.hover(box);
      if (box) showTip(event, painter.explain(box));
    });
    this.canvas.addEventListener('click', (event) => {
      const box = this.boxAt(event);
      hideTip();
      if (box) painter.choose(box);
    });
    new ResizeObserver(() => this.layOut()).observe(this.window);
  }

  /**
   * A zoom goes as deep as the tree has samples.
   * @param {Branch} root @param {number[]} zoom the frames from the root to the one that fills the width
   */
  show(root, zoom) {
    const path = [root];
    for (const frame of zoom) {
      const child = path[path.length - 1].child(frame);
      if (!child) break;
      path.push(child);
    }
    byId('flame').setAttribute('aria-pressed', String(!root.inverse));
    byId('inverse').setAttribute('aria-pressed', String(root.inverse));
    this.path = path;
    this.layOut();
    const top = (path.length - 1) * ROW_HEIGHT;
    const {scrollTop, clientHeight} = this.window;
    if (top < scrollTop || top > scrollTop + clientHeight / 2) this.window.scrollTop = top - 3 * ROW_HEIGHT;
  }

  layOut() {
    if (this.path.length === 0) return;
    const width = this.canvas.clientWidth;
    const scale = width / (this.path[this.path.length - 1].period || 1);
    /** @type {Box | null} */
    let parent = null;
    this.rows = this.path.map((branch) => [parent = {branch, merged: 0, weight: branch, parent, x: 0, width}]);
    for (;;) {
      const row = this.rows[this.rows.length - 1].flatMap((box) => this.boxesUnder(box, scale));
      if (row.length === 0) break;
      this.rows.push(row);
    }
    byId('graph-extent').style.height = `${this.rows.length * ROW_HEIGHT}px`;
    this.canvas.style.height = `${this.window.clientHeight}px`;
    const merged = this.rows.some((row) => row.some((box) => !box.branch));
    byId('narrow').textContent = `${this.rows.length - 1} levels. Click a frame to zoom.` +
        (merged ? ' Frames too narrow to draw are merged into grey boxes, and count in every figure.' : '');
    this.draw();
  }

  /** @param {Box} parent @param {number} scale */
  boxesUnder(parent, scale) {
    /** @type {Box[]} */
    const boxes = [];
    const rest = {branch: null, merged: 0, weight: {samples: 0, period: 0}, parent, x: parent.x, width: 0};
    for (const branch of parent.branch ? parent.branch.children() : []) {
      const width = branch.period * scale;
      if (width >= NARROWEST_BOX) {
        boxes.push({branch, merged: 0, weight: branch, parent, x: rest.x, width});
        rest.x += width;
      } else {
        ++rest.merged;
        rest.width += width;
        rest.weight.samples += branch.samples;
        rest.weight.period += branch.period;
      }
    }
    return rest.merged ? [...boxes, rest] : boxes;
  }

  /** @param {Box | undefined} box */
  hover(box) {
    if (!box) hideTip();
    if (box === this.hovered) return;
    this.hovered = box;
    this.canvas.style.cursor = box ? 'pointer' : '';
    this.draw();
  }

  /** @param {MouseEvent} event */
  boxAt(event) {
    const row = this.rows[Math.floor((event.offsetY + this.window.scrollTop) / ROW_HEIGHT)] || [];
    return row.find((box) => event.offsetX >= box.x && event.offsetX < box.x + box.width);
  }

  draw() {
    const pen = startDrawing(this.canvas);
    const {ink} = this.painter.palette();
    const {scrollTop, clientHeight} = this.window;
    const end = Math.min(this.rows.length, (scrollTop + clientHeight) / ROW_HEIGHT);
    pen.strokeStyle = ink;
    for (let depth = Math.max(0, Math.floor(scrollTop / ROW_HEIGHT)); depth < end; ++depth) {
      const y = depth * ROW_HEIGHT - scrollTop;
      for (const box of this.rows[depth]) {
        const {label, fill, italic, dim, outlined} = this.painter.look(box);
        const width = box.width - Math.min(1, box.width / 4);
        pen.globalAlpha = dim || depth < this.path.length - 1 ? 0.45 : 1;
        pen.fillStyle = fill;
        pen.fillRect(box.x, y, width, ROW_HEIGHT - 1);
        if ((outlined && width > 3) || box === this.hovered) {
          pen.strokeRect(box.x + 0.5, y + 0.5, Math.max(0, width - 1), ROW_HEIGHT - 2);
        }
        if (width < 26) continue;
        pen.globalAlpha = Math.sqrt(pen.globalAlpha);
        pen.font = italic ? `italic ${BOX_FONT}` : BOX_FONT;
        pen.fillStyle = ink;
        pen.fillText(fitText(pen, label, width - 6), box.x + 4, y + ROW_HEIGHT / 2);
      }
    }
  }
}
