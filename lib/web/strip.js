// The samples over time, on which a drag selects a range.
import {WallClock, roundStep} from './clock.js';
import {byId, formatDuration, hideTip, showTip, startDrawing} from './dom.js';

const AXIS_HEIGHT = 15;
const GAP_BAND_HEIGHT = 6;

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
    this.clock = head.clock && new WallClock(head.clock, this.spanNs);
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
      const lines = [this.describe(slice, slice + 1), selection.describe(selection.bySlice.at(slice))];
      for (const [source, share] of this.clock ? this.clock.missing(this.nsAt(slice), this.nsAt(slice + 1)) : []) {
        const part = share > 0.995 ? '' : ` for ${Math.max(1, Math.round(100 * share))}% of this time`;
        lines.push(`No data${source && ` in ${source}`}${part}`);
      }
      showTip(event, lines);
    }
  }

  /** @param {number} slice */
  nsAt(slice) {
    return this.spanNs * slice / this.head.slices;
  }

  /** @param {number} from @param {number} to */
  describe(from, to) {
    if (this.clock) return this.clock.describe(this.nsAt(from), this.nsAt(to), this.nsAt(1));
    return [from, to].map((slice) => formatDuration(this.nsAt(slice))).join(' to ');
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
    if (this.clock && this.clock.head.chooses) {
      const [since, until] = [from, to].map((slice) => startOf(slice) - BigInt(firstNs));
      return `--since ${this.clock.iso(since)} --until ${this.clock.iso(until)}`;
    }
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
    const hint = `${this.clock ? `${this.describe(from, to)}. ` : ''}Drag across the strip to select a range of time.`;
    byId('range').textContent = all ? hint : this.describe(from, to);
    byId('range-flag').textContent = all ? '' : this.flag(from, to);
    byId('all-time').hidden = all;

    const pen = startDrawing(this.canvas);
    const width = this.canvas.clientWidth;
    const height = this.canvas.clientHeight - AXIS_HEIGHT;
    const step = width / this.head.slices;
    const scale = (height - 3) / (Math.max(...selection.bySlice.period) || 1);
    pen.fillStyle = palette.panel;
    pen.fillRect(0, 0, width, height);
    pen.font = '11px system-ui, sans-serif';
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
    this.drawGaps(pen, width, height, palette);
    pen.strokeStyle = palette.accent;
    if (!all) pen.strokeRect(from * step + 0.5, 0.5, (to - from) * step - 1, height - 1);
    this.drawAxis(pen, width, height, palette);
  }

  /**
   * They are hatched, so that they cannot be taken for a time when nothing ran. Those of one folder among several
   * are only a band, as the others may have data then.
   * @param {CanvasRenderingContext2D} pen @param {number} width @param {number} height
   * @param {import('./palette.js').Palette} palette
   */
  drawGaps(pen, width, height, palette) {
    for (const [since, until, source] of this.clock ? this.clock.head.gaps : []) {
      const left = width * since / this.spanNs;
      const size = Math.max(1, width * (until - since) / this.spanNs);
      pen.save();
      pen.beginPath();
      pen.rect(left, 0, size, source ? GAP_BAND_HEIGHT : height);
      pen.clip();
      pen.fillStyle = palette.mark;
      pen.fill();
      pen.beginPath();
      for (let x = left - height; x < left + size; x += 8) {
        pen.moveTo(x, height);
        pen.lineTo(x + height, 0);
      }
      pen.strokeStyle = palette.panel;
      pen.stroke();
      pen.fillStyle = palette.ink;
      pen.textAlign = 'center';
      if (size > 50 && !source) pen.fillText('no data', left + size / 2, height / 2);
      pen.restore();
    }
  }

  /** @param {number} leastNs between two of them */
  ticks(leastNs) {
    if (this.clock) return this.clock.ticks(leastNs);
    const step = roundStep(leastNs);
    return Array.from({length: Math.ceil(this.spanNs / step)},
        (_, index) => ({ns: index * step, label: index ? formatDuration(index * step) : '0'}));
  }

  /**
   * @param {CanvasRenderingContext2D} pen @param {number} width @param {number} top
   * @param {import('./palette.js').Palette} palette
   */
  drawAxis(pen, width, top, palette) {
    pen.fillStyle = palette.faint;
    for (const {ns, label} of width && this.spanNs ? this.ticks(this.spanNs * 100 / width) : []) {
      const x = Math.round(width * ns / this.spanNs);
      pen.fillRect(x, top, 1, 6);
      if (x + 4 + pen.measureText(label).width <= width) pen.fillText(label, x + 4, top + 9);
    }
    if (!this.head.triggerNs) return;
    const x = width * Number(BigInt(this.head.triggerNs) - BigInt(this.head.firstNs)) / this.spanNs;
    pen.fillStyle = palette.ink;
    pen.fillRect(x - 1, 0, 2, top);
    pen.fillText('trigger', x + (x > width - 50 ? -42 : 5), 8);
  }
}
