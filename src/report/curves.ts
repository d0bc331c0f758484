/** From the rows of several seeds to one curve with a band. */
import { valueOf, type MetricsRow } from "../experiment/metrics";

export interface Point {
  x: number;
  /** The mean over the seeds that reach `x`. */
  y: number;
  low: number;
  high: number;
  seeds: number;
}

export interface Curve {
  seeds: number;
  points: Point[];
  /** Each seed's own way past the last point that all of them reach. */
  tails: Point[][];
}

interface Trace {
  xs: number[];
  ys: number[];
}

const MAX_TAILS = 10;

export function finiteValue(row: MetricsRow, metric: string): number | undefined {
  const value = valueOf(row, metric);
  return Number.isFinite(value) ? value : undefined;
}

function traceOf(rows: readonly MetricsRow[], across: string, metric: string): Trace {
  const trace: Trace = { xs: [], ys: [] };
  for (const row of rows) {
    const x = finiteValue(row, across);
    const y = finiteValue(row, metric);
    if (x === undefined || y === undefined) continue;
    trace.xs.push(x);
    trace.ys.push(y);
  }
  return trace;
}

/** Linear between evaluations, and undefined outside them. Of several at one `x`, the last counts. */
function interpolate({ xs, ys }: Trace, x: number): number | undefined {
  if (!(x >= xs[0] && x <= xs[xs.length - 1])) return undefined;
  let [before, after] = [0, xs.length];
  while (after - before > 1) {
    const middle = (before + after) >>> 1;
    if (xs[middle] <= x) before = middle;
    else after = middle;
  }
  if (xs[before] === x) return ys[before];
  return ys[before] + ((ys[after] - ys[before]) * (x - xs[before])) / (xs[after] - xs[before]);
}

/**
 * About `limit` indices into `ys`: the end of each stretch, and any peak or trough within it, so no spike is lost.
 * Stretches start short, because that is where curves move fastest and where a logarithmic axis has its room.
 */
function telling(ys: readonly number[], limit: number): number[] {
  if (ys.length <= limit) return [...ys.keys()];
  const kept = new Set([0]);
  const rough = (2 * ys.length) / limit;
  const power = 10 ** Math.floor(Math.log10(rough));
  const longest = [1, 2, 5, 10].map((digit) => digit * power).find((length) => length >= rough) as number;
  for (let start = 0; start < ys.length - 1;) {
    const end = Math.min(start < longest ? Math.min(2 * start || 1, longest) : start + longest, ys.length - 1);
    let [lowest, highest] = [start, start];
    for (let i = start; i <= end; i++) {
      if (ys[i] < ys[lowest]) lowest = i;
      if (ys[i] > ys[highest]) highest = i;
    }
    kept.add(lowest).add(highest).add(end);
    start = end;
  }
  return [...kept].sort((a, b) => a - b);
}

const pointsOf = ({ xs, ys }: Trace, limit: number): Point[] =>
  telling(ys, limit).map((i) => ({ x: xs[i], y: ys[i], low: ys[i], high: ys[i], seeds: 1 }));

function pointAt(traces: readonly Trace[], x: number): Point {
  const point = { x, y: 0, low: Infinity, high: -Infinity, seeds: 0 };
  for (const trace of traces) {
    const value = interpolate(trace, x);
    if (value === undefined) continue;
    point.y += (value - point.y) / ++point.seeds;
    point.low = Math.min(point.low, value);
    point.high = Math.max(point.high, value);
  }
  return point;
}

/** Seeds are compared at equal `across`, not at equal rounds, since their clocks and byte counts differ. */
export function curveOf(seeds: readonly MetricsRow[][], across: string, metric: string, limit: number): Curve {
  const traces = seeds.map((rows) => traceOf(rows, across, metric)).filter(({ xs }) => xs.length > 0);
  if (traces.length === 0) return { seeds: seeds.length, points: [], tails: [] };
  if (seeds.length === 1) return { seeds: 1, points: pointsOf(traces[0], limit), tails: [] };

  const endOf = ({ xs }: Trace): number => xs[xs.length - 1];
  const longest = traces.reduce((a, b) => (endOf(b) > endOf(a) ? b : a));
  // A seed without a single value has stopped before the others began.
  const end = traces.length < seeds.length ? -Infinity : Math.min(...traces.map(endOf));
  const start = Math.max(...traces.map(({ xs }) => xs[0]));
  const grid = [...new Set([...longest.xs, ...(start <= end ? [start, end] : [])])].sort((a, b) => a - b);
  const all = grid.map((x) => pointAt(traces, x));
  const kept = new Set(
    telling(
      all.map(({ y }) => y),
      limit,
    ),
  );

  const tails = traces
    .filter((trace) => endOf(trace) > end)
    .slice(0, MAX_TAILS)
    .map((trace) => {
      const first = trace.xs.findIndex((x) => x > end);
      const own = pointsOf({ xs: trace.xs.slice(first), ys: trace.ys.slice(first) }, limit / 2);
      return first > 0 ? [pointAt([trace], end), ...own] : own;
    });
  return { seeds: seeds.length, points: all.filter(({ x }, i) => kept.has(i) || x === start || x === end), tails };
}
