// The samples that the pickers and the time strip choose, summed by node, function and time.
import {countOf, formatDuration} from './dom.js';

/**
 * @typedef {object} Choice
 * @property {number} event
 * @property {(string | null)[]} values one for each facet; null for all
 * @property {number} from the first slice
 * @property {number} to the slice after the last
 *
 * @typedef {{samples: number, period: number}} Weight shares are shares of the period. A wait counts as a sample
 *     only in the slice where it starts, so later slices have a period without one.
 */

export class Weights {
  /** @param {number} size */
  constructor(size) {
    this.samples = new Float64Array(size);
    this.period = new Float64Array(size);
  }

  /** @param {number} index @param {{samples: Float64Array, period: Float64Array}} source @param {number} from */
  add(index, source, from) {
    this.samples[index] += source.samples[from];
    this.period[index] += source.period[from];
  }

  /** @param {number} index */
  isEmpty(index) {
    return this.samples[index] === 0 && this.period[index] === 0;
  }

  /** @param {number} index */
  at(index) {
    return {samples: this.samples[index], period: this.period[index]};
  }
}

export class Selection {
  /** @param {import('./profile.js').Profile} profile @param {Choice} choice */
  constructor(profile, choice) {
    const {head, tree, rows} = profile;
    this.profile = profile;
    this.choice = choice;
    this.event = head.events[choice.event];
    this.self = new Weights(tree.size);
    this.total = new Weights(tree.size);
    /** Whatever range is chosen. */
    this.bySlice = new Weights(head.slices);
    /** Whatever values are chosen. */
    this.byContext = new Weights(head.contexts.length);

    head.contexts.forEach((context, index) => {
      if (context.event !== choice.event) return;
      const chosen = this.admits(context);
      for (let row = rows.starts[index]; row < rows.starts[index + 1]; ++row) {
        const slice = rows.slice[row];
        if (chosen) this.bySlice.add(slice, rows, row);
        if (slice < choice.from || slice >= choice.to) continue;
        this.byContext.add(index, rows, row);
        if (chosen) this.self.add(rows.node[row], rows, row);
      }
    });
    for (let node = tree.size - 1; node > 0; --node) {
      this.total.add(node, this.self, node);
      this.total.add(tree.parent[node], this.total, node);
    }
    this.whole = this.total.at(0);
  }

  /** @param {import('./profile.js').Context} context @param {number} [exceptFacet] */
  admits(context, exceptFacet) {
    return context.event === this.choice.event && this.choice.values.every(
        (value, facet) => value === null || facet === exceptFacet || value === context.values[facet]);
  }

  /**
   * The period that each of a facet's values would have if it were picked, heaviest first.
   * @param {number} facet
   */
  byValue(facet) {
    /** @type {Map<string, number>} */
    const periods = new Map();
    this.profile.head.contexts.forEach((context, index) => {
      const value = context.values[facet];
      if (this.admits(context, facet)) periods.set(value, (periods.get(value) || 0) + this.byContext.period[index]);
    });
    return [...periods].sort((a, b) => b[1] - a[1]);
  }

  /** As in prof's tables, a sample is the real function's own, and counts once for a function that recurs. */
  byFunction() {
    const {frames, tree} = this.profile;
    const self = new Weights(frames.length);
    const total = new Weights(frames.length);
    const countedUntil = new Int32Array(frames.length);
    for (let node = 1; node < tree.size; ++node) {
      if (this.total.isEmpty(node)) continue;
      const frame = tree.frame[node];
      if (node >= countedUntil[frame]) {
        total.add(frame, this.total, node);
        countedUntil[frame] = tree.end[node];
      }
      if (this.self.isEmpty(node)) continue;
      let real = node;
      while (frames[tree.frame[real]].inlined) real = tree.parent[real];
      self.add(tree.frame[real], this.self, node);
    }
    return {self, total};
  }

  /**
   * The samples with any matching frame in their stack.
   * @param {boolean[]} matches by frame
   */
  matching(matches) {
    const {head, tree, rows} = this.profile;
    const under = new Uint8Array(tree.size);
    const sum = new Weights(1);
    for (let node = 1; node < tree.size; ++node) {
      if (!matches[tree.frame[node]]) continue;
      sum.add(0, this.total, node);
      under.fill(1, node, tree.end[node]);
      node = tree.end[node] - 1;
    }
    const bySlice = new Weights(head.slices);
    head.contexts.forEach((context, index) => {
      if (!this.admits(context)) return;
      for (let row = rows.starts[index]; row < rows.starts[index + 1]; ++row) {
        if (under[rows.node[row]]) bySlice.add(rows.slice[row], rows, row);
      }
    });
    return {weight: sum.at(0), bySlice};
  }

  /** @param {Weight} weight */
  describe({samples, period}) {
    const amount = this.event.nanoseconds ? formatDuration(period) : countOf(period, 'event');
    return this.event.wall ? amount : `${countOf(samples, this.event.calls ? 'call' : 'sample')}, ${amount}`;
  }
}
