/**
 * Simulated moments that differ only by rounding are one instant. Otherwise 0.1 + 0.2 would miss a deadline of 0.3,
 * and rounding would decide the order of simultaneous events.
 */

/** Rounds to 36 bits, about a microsecond in a day, by Veltkamp's splitting. For comparing only: clocks stay exact. */
export function instantOf(seconds: number): number {
  const scaled = seconds * (2 ** 17 + 1);
  return scaled < Infinity ? scaled - (scaled - seconds) : seconds;
}

export const isBefore = (first: number, second: number): boolean => instantOf(first) < instantOf(second);

/** The number of the first tick, at `origin + number · period`, that is not before `moment`. */
export function firstTick(origin: number, period: number, moment: number): number {
  const tick = Math.ceil((moment - origin) / period);
  return isBefore(origin + (tick - 1) * period, moment) ? tick : tick - 1;
}
