// The theme's colours, for canvases. A frame's hue says what kind of code it is.
import {Kind} from './profile.js';

/** By Kind: the first hue, how many follow it, and the saturation. */
const TONES = [[14, 32, 88], [196, 26, 72], [100, 40, 48]];

export class Palette {
  constructor() {
    const style = getComputedStyle(document.documentElement);
    /** @param {string} name */
    const read = (name) => style.getPropertyValue(`--${name}`).trim();
    this.ink = read('ink');
    this.faint = read('faint');
    this.panel = read('panel');
    this.accent = read('accent');
    this.mark = read('mark');
    this.rest = read('rest');
    this.match = read('match');
    this.bars = read('bars');
    this.saturation = Number(read('saturation'));
    this.lightness = Number(read('lightness'));
    this.inlinedLightness = Number(read('inlined-lightness'));
  }

  /** @param {{shown: string, kind: number, inlined: boolean}} frame */
  ofFrame({shown, kind, inlined}) {
    if (kind === Kind.mark) return this.mark;
    let hash = 0;
    for (let at = 0; at < shown.length; ++at) hash = Math.imul(hash ^ shown.charCodeAt(at), 0x01000193);
    const [hue, hues, saturation] = TONES[kind];
    const lightness = inlined ? this.inlinedLightness : this.lightness;
    return `hsl(${hue + (hash >>> 8) % hues}, ${saturation * this.saturation}%, ${lightness}%)`;
  }
}
