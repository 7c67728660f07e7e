// The samples over time, on which a drag selects a range.
import {byId, formatDuration, hideTip, showTip, startDrawing} from './dom.js';

const AXIS_HEIGHT = 15;

/** @param {bigint} ns */
function formatTimestamp(ns) {
  const digits = String(ns).padStart(10, '0');
  return `${digits.slice(0, -9)}.${digits.slice(-9)}`;
}

export class TimeStrip {
  /** @param {import('./profile.js').Head} head @param {(from: number, to: number) => void} choose */
  constructor(head, choose) {
    this.head = head;
    this.spanNs = Number(BigInt(head.lastNs) - BigInt(head.firstNs));
    this.canvas = /** @type {HTMLCanvasElement} */ (byId('strip'));
    /**
     * @type {{selection: import('./selection.js').Selection, matched: import('./selection.js').Weights | null,
     *         palette: import('./palette.js').Palette} | null}
     */
    this.shown = null;
    /** @type {{start: number, from: number, to: number} | null} */
    this.drag = null;

    this.canvas.addEventListener('pointerdown', (event) => {
      if (event.button !== 0) return;
      const start = this.sliceAt(event);
      this.drag = {start, from: start, to: start + 1};
      this.canvas.setPointerCapture(event.pointerId);
    });
    this.canvas.addEventListener('pointermove', (event) => this.point(event));
    this.canvas.addEventListener('pointerleave', hideTip);
    this.canvas.addEventListener('lostpointercapture', () => {
      const drag = this.drag;
      this.drag = null;
      if (drag) choose(drag.from, drag.to);
    });
    byId('all-time').addEventListener('click', () => choose(0, head.slices));
    new ResizeObserver(() => this.draw()).observe(this.canvas);
  }

  /** @param {MouseEvent} event */
  sliceAt(event) {
    const {slices} = this.head;
    return Math.max(0, Math.min(slices - 1, Math.floor(event.offsetX / this.canvas.clientWidth * slices)));
  }

  /** @param {MouseEvent} event */
  point(event) {
    const slice = this.sliceAt(event);
    if (this.drag) {
      hideTip();
      this.drag.from = Math.min(slice, this.drag.start);
      this.drag.to = Math.max(slice, this.drag.start) + 1;
      this.draw();
    } else if (this.shown) {
      const {selection} = this.shown;
      showTip(event, [this.describe(slice, slice + 1), selection.describe(selection.bySlice.at(slice))]);
    }
  }

  /** @param {number} from @param {number} to */
  describe(from, to) {
    return [from, to].map((slice) => formatDuration(this.spanNs * slice / this.head.slices)).join(' to ');
  }

  /**
   * The flag that chooses the same samples.
   * @param {number} from @param {number} to
   */
  flag(from, to) {
    const {firstNs, lastNs, slices} = this.head;
    const span = BigInt(lastNs) - BigInt(firstNs);
    /** @param {number} slice */
    const startOf = (slice) => BigInt(firstNs) + (span * BigInt(slice) + BigInt(slices - 1)) / BigInt(slices);
    const last = to === slices ? BigInt(lastNs) : startOf(to) - BigInt(1);
    return `--time ${formatTimestamp(startOf(from))},${formatTimestamp(last)}`;
  }

  /** @param {NonNullable<TimeStrip['shown']>} shown */
  show(shown) {
    this.shown = shown;
    this.canvas.hidden = byId('time').hidden = !shown.selection.event.timed;
    this.draw();
  }

  draw() {
    if (!this.shown || !this.shown.selection.event.timed) return;
    const {selection, matched, palette} = this.shown;
    const {from, to} = this.drag || selection.choice;
    const all = to - from === this.head.slices;
    byId('range').textContent = all ? 'Drag across the strip to select a range of time.' : this.describe(from, to);
    byId('range-flag').textContent = all ? '' : this.flag(from, to);
    byId('all-time').hidden = all;

    const pen = startDrawing(this.canvas);
    const width = this.canvas.clientWidth;
    const height = this.canvas.clientHeight - AXIS_HEIGHT;
    const step = width / this.head.slices;
    const scale = (height - 3) / (Math.max(...selection.bySlice.period) || 1);
    pen.fillStyle = palette.panel;
    pen.fillRect(0, 0, width, height);
    /** @param {number} slice @param {number} period @param {string} fill */
    const bar = (slice, period, fill) => {
      pen.fillStyle = fill;
      pen.fillRect(slice * step, height, step - 1, period ? -Math.max(1, period * scale) : 0);
    };
    selection.bySlice.period.forEach((period, slice) => {
      pen.globalAlpha = slice >= from && slice < to ? 1 : 0.3;
      bar(slice, period, palette.bars);
      if (matched) bar(slice, matched.period[slice], palette.match);
    });
    pen.globalAlpha = 1;
    pen.strokeStyle = palette.accent;
    if (!all) pen.strokeRect(from * step + 0.5, 0.5, (to - from) * step - 1, height - 1);
    this.drawAxis(pen, width, height, palette);
  }

  /**
   * @param {CanvasRenderingContext2D} pen @param {number} width @param {number} top
   * @param {import('./palette.js').Palette} palette
   */
  drawAxis(pen, width, top, palette) {
    const least = this.spanNs * 90 / width;
    const decade = 10 ** Math.floor(Math.log10(least));
    const step = decade * ([1, 2, 5].find((factor) => factor * decade >= least) || 10);
    pen.font = '11px system-ui, sans-serif';
    pen.fillStyle = palette.faint;
    for (let ns = 0; ns < this.spanNs - least / 2; ns += step) {
      const x = Math.round(width * ns / this.spanNs);
      pen.fillRect(x, top, 1, 6);
      pen.fillText(ns ? formatDuration(ns) : '0', x + 4, top + 9);
    }
    if (!this.head.triggerNs) return;
    const x = width * Number(BigInt(this.head.triggerNs) - BigInt(this.head.firstNs)) / this.spanNs;
    pen.fillStyle = palette.ink;
    pen.fillRect(x - 1, 0, 2, top);
    pen.fillText('trigger', x + (x > width - 50 ? -42 : 5), 8);
  }
}
