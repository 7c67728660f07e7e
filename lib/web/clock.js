// The time strip's moments on the wall clock, in the zone where the page was written.

const SECOND = 1e9;
/** The distances between an axis's labels, in seconds, where those are not fractions. */
const CLOCK_STEPS = [1, 2, 5, 10, 15, 30, ...[1, 2, 5, 10, 15, 30].map((minutes) => minutes * 60),
  ...[1, 2, 3, 6, 12, 24, 48, 168, 672].map((hours) => hours * 3600)];

/**
 * The least of 1, 2, 5, 10, 20 and so on that is not under `least`.
 * @param {number} least
 */
export function roundStep(least) {
  const decade = 10 ** Math.floor(Math.log10(least));
  return decade * ([1, 2, 5].find((factor) => factor * decade >= least) || 10);
}

/** Each `ns` counts from the start of the strip. */
export class WallClock {
  /** @param {import('./profile.js').ClockHead} head @param {number} spanNs */
  constructor(head, spanNs) {
    this.head = head;
    this.spanNs = spanNs;
  }

  /** @param {number} ns */
  eastAt(ns) {
    return this.head.zones.reduce((east, [from, seconds]) => from <= ns ? seconds : east, this.head.zones[0][1]);
  }

  /** @param {number} ns */
  zoneAt(ns) {
    const east = this.eastAt(ns);
    return east ? (east < 0 ? '-' : '+') + new Date(Math.abs(east) * 1000).toISOString().slice(11, 16) : 'Z';
  }

  /** @param {bigint} ns */
  localNs(ns) {
    return BigInt(this.head.startNs) + ns + BigInt(this.eastAt(Number(ns)) * SECOND);
  }

  /**
   * The date, and the time of day.
   * @param {bigint} ns @param {number} decimals
   */
  local(ns, decimals) {
    const local = this.localNs(ns);
    const text = new Date(Number(local / BigInt(1e6))).toISOString();
    const fraction = String(local % BigInt(SECOND)).padStart(9, '0').slice(0, decimals);
    return [text.slice(0, 10), text.slice(11, 19) + (fraction && `.${fraction}`)];
  }

  /**
   * Exactly, as --since takes it.
   * @param {bigint} ns
   */
  iso(ns) {
    return this.local(ns, 9).join('T').replace(/\.?0*$/, '') + this.zoneAt(Number(ns));
  }

  /** @param {number} fromNs @param {number} toNs @param {number} stepNs the least that must be told apart */
  describe(fromNs, toNs, stepNs) {
    const decimals = Math.max(0, Math.min(9, Math.ceil(Math.log10(SECOND / stepNs))));
    const [from, to] = [fromNs, toNs].map((ns) => this.local(BigInt(Math.round(ns)), decimals));
    const [zone, lastZone] = [fromNs, toNs].map((ns) => ` ${this.zoneAt(ns).replace('Z', 'UTC')}`);
    const end = from[0] === to[0] ? to[1] : to.join(' ');
    return `${from.join(' ')}${zone === lastZone ? '' : zone} to ${end}${lastZone}`;
  }

  /**
   * Round local times that are at least `leastNs` apart, with their labels.
   * @param {number} leastNs
   */
  ticks(leastNs) {
    const seconds = leastNs > SECOND / 2 && CLOCK_STEPS.find((step) => step * SECOND >= leastNs);
    const step = seconds ? seconds * SECOND : roundStep(Math.max(1, leastNs));
    const decimals = Math.max(0, Math.ceil(9 - Math.log10(step) - 1e-9));
    const ticks = [];
    /** @param {number} ns */
    const toNext = (ns) => (step - Number(this.localNs(BigInt(ns)) % BigInt(step))) % step;
    for (let ns = toNext(0); ns < this.spanNs; ns += Math.ceil(step / 2), ns += toNext(ns)) {
      const [date, time] = this.local(BigInt(ns), decimals);
      ticks.push({ns, label: time === '00:00:00' ? date : step >= 60 * SECOND ? time.slice(0, 5) : time});
    }
    return ticks;
  }

  /**
   * The share of a stretch that has no data, by the folder that lacks it.
   * @param {number} fromNs @param {number} toNs
   */
  missing(fromNs, toNs) {
    /** @type {Map<string, number>} */
    const shares = new Map();
    for (const [since, until, source] of this.head.gaps) {
      const share = (Math.min(until, toNs) - Math.max(since, fromNs)) / (toNs - fromNs);
      if (share > 0) shares.set(source, (shares.get(source) || 0) + share);
    }
    return shares;
  }
}
