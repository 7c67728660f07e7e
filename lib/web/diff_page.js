// The page of prof diff. diff_html.cpp says what its profile's three events are.
import {rootBranch} from './branch.js';
import {byId, countOf, formatCount, formatDuration, make} from './dom.js';
import {FlameGraph, framesTo} from './flame.js';
import {Palette} from './palette.js';
import {decodeProfile, inflate} from './profile.js';
import {Selection} from './selection.js';

const CHANGES_AT_A_TIME = 200;
const CHANGE_HEADINGS = ['Old', 'New', 'Change', 'Percent', 'Noise'];

/**
 * @typedef {import('./flame.js').Box} Box
 * @typedef {import('./branch.js').Branch} Branch
 * @typedef {{amount: number, verdict: string, cells: string[]}} Change
 * @typedef {{full: string, shown: string, binary: string, remark: string, self: Change, total: Change}} Row
 *
 * @typedef {object} Verdicts
 * @property {string} title
 * @property {string} sides
 * @property {string} noise
 * @property {string} gate
 * @property {boolean} nanoseconds
 * @property {boolean} hasTotals
 * @property {number[]} exposures what the old and the new periods are divided by
 * @property {{message: string, remedy: string}[]} warnings
 * @property {Change} whole
 * @property {Row[]} functions
 */

/** @param {string} label @param {Change} change */
function describeChange(label, {verdict, cells}) {
  const side = verdict === 'same' ? 'within' : 'beyond';
  return `${label}: ${cells[0]} → ${cells[1]}, ${cells[2]}, ${side} the noise of ${cells[4]}`;
}

class DiffPage {
  /** @param {import('./profile.js').Profile} profile @param {Verdicts} verdicts */
  constructor(profile, verdicts) {
    this.profile = profile;
    this.verdicts = verdicts;
    this.palette = new Palette();
    const values = profile.head.facets.map(() => null);
    this.selections = [0, 1, 2].map((event) => new Selection(profile, {event, values, from: 0, to: 1}));
    const rows = new Map(verdicts.functions.map((row) => [`${row.binary}\n${row.full}`, row]));
    this.rowOf = profile.frames.map(({binary, full}) => rows.get(`${binary}\n${full}`));
    this.widths = /** @type {HTMLSelectElement} */ (byId('widths'));
    this.colourAll = /** @type {HTMLInputElement} */ (byId('colour-all'));
    this.search = /** @type {HTMLInputElement} */ (byId('search'));
    /** @type {RegExp | null} */
    this.pattern = null;
    /** @type {Row | undefined} */
    this.chosen = undefined;
    /** @type {WeakMap<Branch, number[]>} */
    this.costs = new WeakMap();
    /** @type {('self' | 'total')[]} */
    this.measures = verdicts.hasTotals ? ['self', 'total'] : ['self'];
    this.order = this.measures[0];
    this.limit = CHANGES_AT_A_TIME;
    this.inverse = false;
    /** @type {Branch | null} */
    this.twinRoot = null;
    /** @type {number[]} the frames from the root to the one that fills the width */
    this.zoom = [];
    this.graph = new FlameGraph({
      look: (box) => this.look(box),
      explain: (box) => this.explain(box),
      choose: (box) => this.zoomTo(box),
      palette: () => this.palette,
    });
    this.listen();
    this.showHeadings();
    this.showLegend();
    this.showRows();
    this.showGraph();
  }

  listen() {
    /** @param {boolean} inverse */
    const plant = (inverse) => {
      this.inverse = inverse;
      this.zoom = [];
      this.showGraph();
    };
    byId('flame').addEventListener('click', () => plant(false));
    byId('inverse').addEventListener('click', () => plant(true));
    byId('reset').addEventListener('click', () => plant(this.inverse));
    document.addEventListener('keydown', ({key, target}) => {
      if (key === 'Escape' && target !== this.search) plant(this.inverse);
    });
    byId('theme').addEventListener('click', () => {
      document.documentElement.classList.toggle('dark');
      this.palette = new Palette();
      this.showLegend();
      this.graph.draw();
    });
    byId('more').addEventListener('click', () => {
      this.limit *= 2;
      this.showRows();
    });
    this.widths.addEventListener('change', () => this.showGraph());
    this.colourAll.addEventListener('change', () => this.graph.draw());
    this.search.addEventListener('input', () => {
      const text = this.search.value;
      try {
        this.pattern = text ? new RegExp(text, /[A-Z]/.test(text) ? '' : 'i') : null;
      } catch (error) {
        return;  // it is still being typed
      }
      this.showRows();
      this.graph.draw();
    });
  }

  /** @param {number} strength from -1, for code that has gone, to 1, for code that is new */
  colour(strength) {
    const dark = this.palette.lightness < 50;
    const lightness = dark ? 20 + 24 * Math.abs(strength) : 90 - 27 * Math.abs(strength);
    return `hsl(${strength > 0 ? 4 : 214}, ${85 * this.palette.saturation}%, ${lightness}%)`;
  }

  showLegend() {
    /** @type {[string, number][]} */
    const entries = [['gone', -1], ['halved', -0.5], ['within noise', 0], ['doubled', 0.5], ['new', 1]];
    byId('legend').replaceChildren(...entries.map(([label, strength]) => {
      const swatch = make('span', '', label);
      swatch.style.background = strength ? this.colour(strength) : this.palette.mark;
      return swatch;
    }));
  }

  showHeadings() {
    const columns = make('col', '');
    columns.span = CHANGE_HEADINGS.length * this.measures.length;
    columns.style.width = '78px';
    byId('widths-of-columns').append(columns, make('col', ''), make('col', ''));
    for (const measure of this.measures) {
      const group = make('th', '', measure === 'self' ? 'Self' : 'Total, with callees');
      group.id = `by-${measure}`;
      group.colSpan = CHANGE_HEADINGS.length;
      this.onActivate(group, () => {
        this.order = measure;
        this.showRows();
      });
      byId('groups').append(group);
      byId('columns').append(...CHANGE_HEADINGS.map((heading) => make('th', 'figure', heading)));
    }
    byId('groups').append(make('th', ''), make('th', ''));
    byId('columns').append(make('th', '', 'Function'), make('th', '', 'Binary'));
  }

  /** @param {HTMLElement} element @param {() => void} action */
  onActivate(element, action) {
    element.tabIndex = 0;
    element.addEventListener('click', action);
    element.addEventListener('keydown', ({key}) => key === 'Enter' && action());
  }

  showRows() {
    const {order, pattern} = this;
    const rows = this.verdicts.functions.filter(({shown}) => !pattern || pattern.test(shown));
    rows.sort((a, b) => Number(a[order].verdict === 'same') - Number(b[order].verdict === 'same') ||
        Math.abs(b[order].amount) - Math.abs(a[order].amount));
    for (const measure of this.measures) byId(`by-${measure}`).removeAttribute('aria-sort');
    byId(`by-${order}`).setAttribute('aria-sort', 'descending');
    byId('rows').replaceChildren();
    for (const row of rows.slice(0, this.limit)) {
      const figures = this.measures.flatMap((measure) => row[measure].cells.map(
          (cell) => make('td', `figure ${row[measure].verdict === 'same' ? 'faint' : row[measure].verdict}`, cell)));
      const name = make('td', '', row.remark ? `${row.shown} (${row.remark})` : row.shown);
      name.title = row.full;
      const line = make('tr', '', ...figures, name, make('td', 'faint', row.binary));
      line.setAttribute('aria-selected', String(row === this.chosen));
      this.onActivate(line, () => {
        this.chosen = row;
        for (const other of byId('rows').children) other.setAttribute('aria-selected', String(other === line));
        this.graph.draw();
      });
      byId('rows').append(line);
    }
    byId('more').hidden = rows.length <= this.limit;
    byId('more').textContent = `Show more (${formatCount(this.limit)} of ${formatCount(rows.length)} functions shown)`;
  }

  showGraph() {
    byId('reset').toggleAttribute('disabled', this.zoom.length === 0);
    this.graph.show(rootBranch(this.selections[Number(this.widths.value)], this.inverse, -1), this.zoom);
  }

  /** @param {Box} box */
  zoomTo(box) {
    this.zoom = framesTo(box);
    this.showGraph();
  }

  /**
   * Its old and new cost. A branch drawn by one side's widths lacks the stacks that only the other side has, so they
   * are taken from the same branch of the tree that has both.
   * @param {Box} box of a function, or the root
   */
  costsOf(box) {
    const branch = /** @type {Branch} */ (box.branch);
    let costs = this.costs.get(branch);
    if (costs) return costs;
    const {inverse, leaves, nodes} = this.twinOf(box);
    costs = this.verdicts.exposures.map((exposure, side) => {
      const {self, total} = this.selections[side];
      const {period} = inverse ? self : total;
      return (inverse ? leaves : nodes).reduce((sum, node) => sum + period[node], 0) / exposure;
    });
    this.costs.set(branch, costs);
    return costs;
  }

  /** @param {Box} box @returns {Branch} */
  twinOf({branch, parent}) {
    if (!parent) {
      if (!this.twinRoot || this.twinRoot.inverse !== this.inverse) {
        this.twinRoot = rootBranch(this.selections[2], this.inverse, -1);
      }
      return this.twinRoot;
    }
    const above = this.twinOf(parent);
    return (branch && branch.frame >= 0 && above.child(branch.frame)) || above;
  }

  /**
   * Only functions are tested, not each path to them. A path is coloured if it moved the way its function did. In the
   * inverse graph every box splits the self cost of the function at its top.
   * @param {Box} box @param {number} amount
   */
  isMarked(box, amount) {
    const verdict = amount > 0 ? 'more' : 'less';
    if (!box.parent) return this.verdicts.whole.verdict === verdict;
    let top = box;
    for (let at = box; this.inverse && at.parent; at = at.parent) {
      if (at.branch && at.branch.frame >= 0) top = at;
    }
    const row = top.branch && this.rowOf[top.branch.frame];
    return Boolean(row && (row.total.verdict === verdict || row.self.verdict === verdict));
  }

  /** @param {Box} box */
  look(box) {
    const {branch, parent} = box;
    if (!branch || (branch.frame < 0 && parent)) {
      return {label: `[${countOf(branch ? branch.children().length : box.merged, 'narrow frame')}]`,
        fill: this.palette.rest};
    }
    const [before, after] = this.costsOf(box);
    const coloured = before !== after && (this.colourAll.checked || this.isMarked(box, after - before));
    const fill = coloured ? this.colour((after - before) / Math.max(before, after)) : this.palette.mark;
    if (!parent) return {label: 'all', fill};
    const {shown, inlined} = this.profile.frames[branch.frame];
    return {
      label: shown,
      fill,
      italic: inlined,
      dim: this.pattern !== null && !this.pattern.test(shown),
      outlined: this.chosen !== undefined && this.rowOf[branch.frame] === this.chosen,
    };
  }

  /** @param {Box} box */
  explain(box) {
    const {label} = this.look(box);
    if (!box.parent) return [label, '', describeChange('Whole', this.verdicts.whole)];
    if (!box.branch || box.branch.frame < 0) return [label];
    /** @param {number} cost */
    const format = (cost) => {
      if (this.verdicts.nanoseconds && cost) return formatDuration(cost);
      return cost < 1 ? String(Number(cost.toPrecision(3))) : formatCount(cost);
    };
    const [before, after] = this.costsOf(box);
    const percent = before ? ` (${after < before ? '' : '+'}${(100 * (after - before) / before).toFixed(1)}%)` : '';
    const here = `On this path: ${format(before)} → ${format(after)}${percent}`;
    const row = this.rowOf[box.branch.frame];
    if (!row) return [label, '', here];
    return [
      row.full.length > 600 ? row.shown : row.full,
      [row.binary, row.remark].filter(Boolean).join(' · '),
      here,
      ...this.measures.map((measure) => describeChange(`Its ${measure} on all paths`, row[measure])),
    ];
  }
}

/** @param {Verdicts} verdicts */
function showVerdicts({title, sides, noise, gate, warnings}) {
  document.title = `${title} - prof diff`;
  byId('title').textContent = title;
  byId('quality').textContent = gate;
  byId('sides').textContent = `${sides}.`;
  byId('noise').textContent = `${noise}.`;
  const notes = byId('notes-body');
  for (const {message, remedy} of warnings) notes.append(make('p', '', message), make('p', 'remedy', remedy));
  byId('notes-summary').textContent = countOf(warnings.length, 'warning');
  byId('notes').hidden = warnings.length === 0;
}

document.documentElement.classList.toggle('dark', matchMedia('(prefers-color-scheme: dark)').matches);
Promise.all([decodeProfile(byId('data').textContent || ''), inflate(byId('verdicts').textContent || '')]).then(
    ([profile, bytes]) => {
      const verdicts = JSON.parse(new TextDecoder().decode(bytes));
      showVerdicts(verdicts);
      new DiffPage(profile, verdicts);
      document.body.setAttribute('aria-busy', 'false');
    }).catch((error) => {
  byId('quality').textContent = `This page cannot be shown: ${error.message}`;
});
