// The table of functions, and the callers and callees of one.
import {neighbours, remainderFrame} from './branch.js';
import {byId, formatCount, formatShare, make} from './dom.js';
import {Kind} from './profile.js';

const ROWS_AT_A_TIME = 200;

/**
 * @typedef {import('./profile.js').Frame} Frame
 * @typedef {import('./selection.js').Weight} Weight
 * @typedef {{id: number, frame: Frame, self: Weight, total: Weight}} FunctionRow
 *
 * @typedef {object} TableView
 * @property {import('./selection.js').Selection} selection
 * @property {ReturnType<import('./selection.js').Selection['byFunction']>} functions
 * @property {boolean[] | null} matches
 * @property {import('./palette.js').Palette} palette
 */

/** @type {{heading: string, hint: string, figure: boolean, key: (row: FunctionRow) => number | string}[]} */
const COLUMNS = [
  {heading: 'Self', hint: 'In the function, or in code inlined in it', figure: true, key: (row) => row.self.period},
  {heading: 'Samples', hint: 'Its own samples', figure: true, key: (row) => row.self.samples},
  {heading: 'Total', hint: 'With all that it calls', figure: true, key: (row) => row.total.period},
  {heading: 'Samples', hint: 'Samples with it in their stack', figure: true, key: (row) => row.total.samples},
  {heading: 'Function', hint: '', figure: false, key: (row) => row.frame.shown},
  {heading: 'Binary', hint: '', figure: false, key: (row) => row.frame.binary},
];

/** @param {Frame} frame @param {string} name */
export function markInlined(frame, name) {
  return frame.inlined ? `${name} (inlined)` : name;
}

/** @param {Weight} weight @param {Weight} whole */
function figureCells(weight, whole) {
  const share = formatShare(weight.period, whole.period);
  const meter = make('td', 'figure meter', share);
  meter.style.setProperty('--share', share);
  return [meter, make('td', 'figure faint', formatCount(weight.samples))];
}

export class Tables {
  /** @param {TableView} view @param {(frame: number) => void} choose */
  constructor(view, choose) {
    this.view = view;
    this.choose = choose;
    this.chosen = -1;
    this.column = 0;
    this.descending = true;
    this.limit = ROWS_AT_A_TIME;
    this.headings = COLUMNS.map(({heading, hint, figure}, column) => {
      const cell = make('th', figure ? 'figure' : '', heading);
      cell.title = hint;
      this.onActivate(cell, () => {
        this.descending = column === this.column ? !this.descending : figure;
        this.column = column;
        this.drawFunctions();
      });
      return cell;
    });
    byId('columns').append(...this.headings);
    byId('more').addEventListener('click', () => {
      this.limit *= 2;
      this.drawFunctions();
    });
  }

  /** @param {HTMLElement} element @param {() => void} action */
  onActivate(element, action) {
    element.tabIndex = 0;
    element.addEventListener('click', action);
    element.addEventListener('keydown', (event) => {
      if (event.key === 'Enter') action();
    });
  }

  /** @param {TableView} view */
  show(view) {
    this.view = view;
    this.limit = ROWS_AT_A_TIME;
    this.drawFunctions();
  }

  /** @param {number} id @param {HTMLElement[]} before @param {HTMLElement[]} after */
  functionRow(id, before, after) {
    const frame = this.view.selection.profile.frames[id];
    const swatch = make('i', '');
    swatch.style.background = this.view.palette.ofFrame(frame);
    const name = make('td', frame.inlined ? 'inlined' : '', swatch, markInlined(frame, frame.shown));
    name.title = frame.full;
    const row = make('tr', '', ...before, name, ...after);
    row.dataset.frame = String(id);
    if (frame.kind !== Kind.mark) this.onActivate(row, () => this.choose(id));
    return row;
  }

  drawFunctions() {
    const {selection, functions, matches} = this.view;
    /** @type {FunctionRow[]} */
    const rows = [];
    selection.profile.frames.forEach((frame, id) => {
      if (frame.kind === Kind.mark || functions.total.isEmpty(id) || (matches && !matches[id])) return;
      rows.push({id, frame, self: functions.self.at(id), total: functions.total.at(id)});
    });
    const {key} = COLUMNS[this.column];
    const sign = this.descending ? -1 : 1;
    rows.sort((a, b) => sign * (Number(key(a) > key(b)) - Number(key(a) < key(b))) || b.total.period - a.total.period);
    this.headings.forEach((heading) => heading.removeAttribute('aria-sort'));
    this.headings[this.column].setAttribute('aria-sort', this.descending ? 'descending' : 'ascending');
    if (this.chosen < 0 && rows.length) this.chosen = rows[0].id;
    byId('rows').replaceChildren();
    for (const {id, frame, self, total} of rows.slice(0, this.limit)) {
      const figures = [...figureCells(self, selection.whole), ...figureCells(total, selection.whole)];
      byId('rows').append(this.functionRow(id, figures, [make('td', 'faint', frame.binary)]));
    }
    byId('more').hidden = rows.length <= this.limit;
    byId('more').textContent = `Show more (${formatCount(this.limit)} of ${formatCount(rows.length)} functions shown)`;
    this.markChosen();
  }

  markChosen() {
    for (const row of byId('rows').querySelectorAll('tr')) {
      row.setAttribute('aria-selected', String(row.dataset.frame === String(this.chosen)));
    }
  }

  /** @param {number} id a frame, or -1 */
  showFunction(id) {
    this.chosen = id;
    this.markChosen();
    byId('function').hidden = id < 0;
    if (id < 0) return;
    const {selection, functions} = this.view;
    const frame = selection.profile.frames[id];
    const total = functions.total.at(id);
    byId('function-name').textContent = markInlined(frame, frame.full);
    byId('function-figures').textContent =
        `${frame.binary} · total ${formatShare(total.period, selection.whole.period)} (${selection.describe(total)})`;
    this.drawNeighbours(byId('callers'), neighbours(selection, true, id), '[stack ends]');
    this.drawNeighbours(byId('callees'), neighbours(selection, false, id), '[self]');
  }

  /**
   * Shares are of the function's total, and add up to it.
   * @param {HTMLElement} body @param {import('./branch.js').Branch} root @param {string} endLabel
   */
  drawNeighbours(body, root, endLabel) {
    /** @param {Weight} weight @param {string} label */
    const plainRow = (weight, label) => make('tr', '', ...figureCells(weight, root), make('td', 'faint', label));
    const children = root.children();
    const listed = children.slice(0, ROWS_AT_A_TIME);
    const rows = listed.map((child) => this.functionRow(child.frame, figureCells(child, root), []));
    const ended = root.ended();
    const heavier = listed.filter((child) => child.period > ended.period).length;
    if (ended.samples || ended.period) rows.splice(heavier, 0, plainRow(ended, endLabel));
    const rest = root.child(remainderFrame(listed.length));
    if (rest) rows.push(plainRow(rest, `[${formatCount(rest.children().length)} more]`));
    body.replaceChildren(...rows);
  }
}
