// The page's state, and the controls that change it.
import {rootBranch} from './branch.js';
import {byId, countOf, formatCount, formatShare, make} from './dom.js';
import {FlameGraph, framesTo} from './flame.js';
import {Palette} from './palette.js';
import {Kind, decodeProfile} from './profile.js';
import {Selection} from './selection.js';
import {TimeStrip} from './strip.js';
import {Tables, markInlined} from './tables.js';

const MOST_OPTIONS = 1000;
const KIND_NAMES = ['user', 'kernel', 'JIT or interpreted'];

/** @typedef {import('./flame.js').Box} Box */

/** @param {import('./profile.js').Head} head */
function showSummary({title, quality, warnings, episode}) {
  document.title = `${title} - prof`;
  byId('title').textContent = title;
  byId('quality').textContent = quality;
  const lines = episode.replace(/^# ?/gm, '').trim();
  const notes = byId('notes-body');
  for (const {message, remedy} of warnings) notes.append(make('p', '', message), make('p', 'remedy', remedy));
  if (lines) notes.append(make('pre', '', lines));
  const first = warnings.length ? `${countOf(warnings.length, 'warning')}: ${warnings[0].message}` : '';
  byId('notes-summary').textContent = [lines.split('\n')[0], first].filter(Boolean).join(' · ');
  byId('notes').hidden = !notes.hasChildNodes();
}

/** @param {string} label @param {(value: string) => void} pick */
function addPicker(label, pick) {
  const select = make('select', '');
  select.id = `pick-${label.toLowerCase()}`;
  select.addEventListener('change', () => pick(select.value));
  byId('pickers').append(make('label', '', label, select));
  return select;
}

class Page {
  /** @param {import('./profile.js').Profile} profile */
  constructor(profile) {
    const {head} = profile;
    this.profile = profile;
    this.palette = new Palette();
    const event = Math.max(0, head.events.findIndex(({samples}) => samples > 0));
    this.selection = new Selection(profile, {event, values: head.facets.map(() => null), from: 0, to: head.slices});
    this.functions = this.selection.byFunction();
    /** @type {boolean[] | null} by frame, during a search */
    this.matches = null;
    this.inverse = false;
    /** The function whose callers or callees alone are drawn, or -1. */
    this.focus = -1;
    /** @type {number[]} the frames from the root to the one that fills the width */
    this.zoom = [];
    this.root = rootBranch(this.selection, false, -1);

    this.search = /** @type {HTMLInputElement} */ (byId('search'));
    this.strip = new TimeStrip(head, (from, to) => this.select({from, to}));
    this.tables = new Tables(this, (frame) => this.chooseFunction(frame));
    this.graph = new FlameGraph({
      look: (box) => this.look(box),
      explain: (box) => this.explain(box),
      choose: (box) => this.zoomTo(box),
      palette: () => this.palette,
    });
    this.addEventPicker();
    this.pickers = head.facets.map((_, facet) => this.addFacetPicker(facet));
    this.listen();
    this.showLegend();
    this.showSelection();
  }

  addEventPicker() {
    const {events, slices} = this.profile.head;
    const picker = addPicker('Event', (option) => {
      const event = Number(option);
      this.select(events[event].timed ? {event} : {event, from: 0, to: slices});
    });
    picker.append(...events.map(({name}, index) => new Option(name, String(index))));
    picker.selectedIndex = this.selection.choice.event;
    picker.disabled = events.length < 2;
  }

  /** @param {number} facet */
  addFacetPicker(facet) {
    const {facets, contexts} = this.profile.head;
    const picker = addPicker(facets[facet].label, (option) => {
      const values = [...this.selection.choice.values];
      values[facet] = option ? option.slice(1) : null;
      this.select({values});
    });
    const varies = contexts.some(({values}) => values[facet] !== contexts[0].values[facet]);
    picker.labels[0].hidden = !varies && !facets[facet].always;
    return picker;
  }

  listen() {
    const actions = {
      'flame': () => this.plant(false, this.focus),
      'inverse': () => this.plant(true, this.focus),
      'reset': () => this.plant(this.inverse, -1),
      'graph-callers': () => this.plant(true, this.tables.chosen),
      'graph-callees': () => this.plant(false, this.tables.chosen),
      'theme': () => this.setTheme(!document.documentElement.classList.contains('dark')),
    };
    for (const [id, action] of Object.entries(actions)) byId(id).addEventListener('click', action);
    matchMedia('(prefers-color-scheme: dark)').addEventListener('change', ({matches}) => this.setTheme(matches));
    this.search.addEventListener('input', () => {
      this.showMatches();
      this.graph.draw();
    });
    document.addEventListener('keydown', (event) => {
      if (event.target === this.search || event.ctrlKey || event.metaKey || event.altKey) return;
      if (event.key === 'Escape') actions.reset();
      if (event.key === 'i' && !(event.target instanceof HTMLSelectElement)) this.plant(!this.inverse, this.focus);
      if (event.key !== '/') return;
      event.preventDefault();
      this.search.focus();
      this.search.select();
    });
    const divider = byId('divider');
    divider.addEventListener('pointerdown', (event) => divider.setPointerCapture(event.pointerId));
    divider.addEventListener('pointermove', (event) => {
      if (!divider.hasPointerCapture(event.pointerId)) return;
      const bottom = Math.min(event.clientY, innerHeight - 100) - divider.offsetHeight / 2;
      byId('graph').style.height = `${bottom - byId('graph').getBoundingClientRect().top}px`;
    });
  }

  /** @param {boolean} dark */
  setTheme(dark) {
    document.documentElement.classList.toggle('dark', dark);
    this.palette = new Palette();
    this.showLegend();
    this.showSelection();
  }

  /** @param {Partial<import('./selection.js').Choice>} change */
  select(change) {
    this.selection = new Selection(this.profile, {...this.selection.choice, ...change});
    this.functions = this.selection.byFunction();
    this.root = rootBranch(this.selection, this.inverse, this.focus);
    this.showSelection();
  }

  /** @param {boolean} inverse @param {number} focus */
  plant(inverse, focus) {
    this.inverse = inverse;
    this.focus = focus;
    this.zoom = [];
    this.root = rootBranch(this.selection, inverse, focus);
    this.showGraph();
  }

  /** @param {Box} box */
  zoomTo(box) {
    this.zoom = framesTo(box);
    const frame = this.frameOf(box);
    if (box.branch && frame && frame.kind !== Kind.mark) this.tables.showFunction(box.branch.frame);
    this.showGraph();
  }

  /** @param {number} frame */
  chooseFunction(frame) {
    this.tables.showFunction(frame);
    this.graph.draw();
  }

  showLegend() {
    const entries = KIND_NAMES.map((shown, kind) => ({shown, kind, inlined: false}));
    byId('legend').replaceChildren(...[...entries, {shown: 'inlined', kind: Kind.user, inlined: true}].map((frame) => {
      const swatch = make('span', frame.inlined ? 'inlined' : '', frame.shown);
      swatch.style.background = this.palette.ofFrame(frame);
      return swatch;
    }));
  }

  showSelection() {
    const {whole, event} = this.selection;
    const part = whole.period < event.unfilteredPeriod;
    byId('chosen').textContent = this.selection.describe(whole) +
        (part ? ` (${formatShare(whole.period, event.unfilteredPeriod)} of the event; shares are of these)` : '');
    this.pickers.forEach((picker, facet) => this.fillPicker(picker, facet));
    this.showMatches();
    this.tables.showFunction(this.tables.chosen);
    this.showGraph();
  }

  /**
   * An option's value is "=" and the facet's, as that may be empty.
   * @param {HTMLSelectElement} picker @param {number} facet
   */
  fillPicker(picker, facet) {
    const picked = this.selection.choice.values[facet];
    const values = this.selection.byValue(facet);
    const whole = values.reduce((sum, [, period]) => sum + period, 0);
    const listed = values.filter(([value], rank) => rank < MOST_OPTIONS || value === picked);
    if (picked !== null && !listed.some(([value]) => value === picked)) listed.push([picked, 0]);
    picker.disabled = picked === null && values.length < 2;
    picker.classList.toggle('narrowed', picked !== null);
    picker.replaceChildren(
        new Option(picker.disabled && values.length ? values[0][0] : `All ${formatCount(values.length)}`, ''),
        ...listed.map(([value, period]) => new Option(`${value} (${formatShare(period, whole)})`, `=${value}`)));
    if (values.length > listed.length) {
      const rest = new Option(`${formatCount(values.length - listed.length)} lighter ones are not listed`);
      rest.disabled = true;
      picker.append(rest);
    }
    picker.value = picked === null ? '' : `=${picked}`;
  }

  /** Only names as shown are searched, or "alloc" would find every std::allocator among parameters. */
  showMatches() {
    const pattern = this.search.value;
    let status = '';
    this.matches = null;
    try {
      const regex = new RegExp(pattern, /[A-Z]/.test(pattern.replace(/\\./g, '')) ? '' : 'i');
      if (pattern) this.matches = this.profile.frames.map(({shown}) => regex.test(shown));
    } catch (error) {
      status = /** @type {Error} */ (error).message;
    }
    byId('matched').classList.toggle('error', status !== '');
    const matched = this.matches && this.selection.matching(this.matches);
    if (matched) {
      const share = formatShare(matched.weight.period, this.selection.whole.period);
      status = `Matched ${share} (${this.selection.describe(matched.weight)})`;
    }
    byId('matched').textContent = status;
    this.strip.show({selection: this.selection, matched: matched && matched.bySlice, palette: this.palette});
    this.tables.show(this);
  }

  /** A zoom is kept for the next selection. */
  showGraph() {
    byId('reset').toggleAttribute('disabled', this.zoom.length === 0 && this.focus < 0);
    this.graph.show(this.root, this.zoom);
  }

  /** @param {Box} box */
  frameOf({branch}) {
    return branch && branch.frame >= 0 ? this.profile.frames[branch.frame] : null;
  }

  /** @param {Box} box */
  look(box) {
    const frame = this.frameOf(box);
    if (!box.branch || (!frame && box.parent)) {
      const merged = box.branch ? box.branch.children().length : box.merged;
      return {label: `[${countOf(merged, 'narrow frame')}]`, fill: this.palette.rest};
    }
    if (!frame) return {label: box.weight.samples || box.weight.period ? 'all' : 'no samples', fill: this.palette.mark};
    const matched = this.matches && this.matches[box.branch.frame];
    return {
      label: box.parent ? frame.shown : `${this.inverse ? 'Callers' : 'Callees'} of ${frame.shown}`,
      fill: matched ? this.palette.match : this.palette.ofFrame(frame),
      italic: frame.inlined,
      dim: matched === false,
      outlined: box.branch.frame === this.tables.chosen,
    };
  }

  /** @param {Box} box */
  explain(box) {
    const {selection} = this;
    const frame = this.frameOf(box);
    /** @param {import('./selection.js').Weight} weight */
    const figures = (weight) => `${formatShare(weight.period, selection.whole.period)} (${selection.describe(weight)})`;
    const lines = [
      frame ? markInlined(frame, frame.full.length > 600 ? frame.shown : frame.full) : this.look(box).label,
      frame && frame.kind !== Kind.mark ? `${frame.binary} · ${KIND_NAMES[frame.kind]}` : '',
      `Total ${figures(box.weight)}`,
    ];
    if (box.branch && frame && !this.inverse) lines.push(`Self ${figures(box.branch.ended())}`);
    if (box.parent) lines.push(`${formatShare(box.weight.period, box.parent.weight.period)} of the frame above`);
    return lines;
  }
}

document.documentElement.classList.toggle('dark', matchMedia('(prefers-color-scheme: dark)').matches);
decodeProfile(byId('data').textContent || '').then((profile) => {
  showSummary(profile.head);
  if (profile.head.events.length === 0) return;
  new Page(profile);
  document.body.setAttribute('aria-busy', 'false');
}).catch((error) => {
  byId('quality').textContent = `This page cannot be shown: ${error.message}`;
});
