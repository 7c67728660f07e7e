// Making elements and writing figures. Names only ever become text nodes.

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {(Node | string)[]} children
 */
export function make(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children);
  return element;
}

/**
 * Clears the canvas, and gives it a pixel for each of the screen's.
 * @param {HTMLCanvasElement} canvas
 */
export function startDrawing(canvas) {
  canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
  canvas.height = Math.round(canvas.clientHeight * devicePixelRatio);
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext('2d'));
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.textBaseline = 'middle';
  return pen;
}

/** @param {MouseEvent} event @param {string[]} lines */
export function showTip(event, lines) {
  const tip = byId('tip');
  tip.replaceChildren(...lines.map((line) => make('div', '', line)));
  tip.hidden = false;
  const below = event.clientY + 18;
  tip.style.left = `${Math.max(0, Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 8))}px`;
  tip.style.top = `${below + tip.offsetHeight < innerHeight ? below : Math.max(0, below - 28 - tip.offsetHeight)}px`;
}

export function hideTip() {
  byId('tip').hidden = true;
}

export const formatCount = new Intl.NumberFormat('en-US').format;

/** @param {number} count @param {string} noun */
export function countOf(count, noun) {
  return `${formatCount(count)} ${noun}${count === 1 ? '' : 's'}`;
}

/**
 * Ties go to the even digit, as in prof's text.
 * @param {number} part @param {number} whole
 */
export function formatShare(part, whole) {
  const exact = whole ? 10000 * part / whole : 0;
  const hundredths = exact % 1 === 0.5 ? 2 * Math.round(exact / 2) : Math.round(exact);
  return `${(hundredths / 100).toFixed(2)}%`;
}

/** @param {number} ns */
export function formatDuration(ns) {
  const step = Math.max(0, Math.min(3, Math.floor(Math.log10(ns) / 3)));
  return `${Number((ns / 1000 ** step).toPrecision(4))} ${['ns', 'µs', 'ms', 's'][step]}`;
}
