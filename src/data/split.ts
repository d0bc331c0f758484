/** Setting rows aside, and sorting them into groups. */
import { type Random, shuffle } from "../shared/random";

export function range(length: number): Int32Array {
  const numbers = new Int32Array(length);
  for (let i = 0; i < length; i++) numbers[i] = i;
  return numbers;
}

/** A share of `rows`, to the nearest row. Any share takes at least one row, but none takes the last. */
export function shareOf(rows: number, share: number): number {
  return share === 0 ? 0 : Math.min(rows - 1, Math.max(1, Math.round(rows * share)));
}

export interface Groups {
  /** The group of each row. */
  of: Int32Array | Float32Array;
  count: number;
}

export function countByGroup(rows: Int32Array, groups: Groups): Int32Array {
  const counts = new Int32Array(groups.count);
  for (let i = 0; i < rows.length; i++) counts[groups.of[rows[i]]]++;
  return counts;
}

/** Cuts `rows` into consecutive views of the given sizes. */
export function cut(rows: Int32Array, sizes: ArrayLike<number>): Int32Array[] {
  let end = 0;
  return Array.from(sizes, (size) => rows.subarray(end, (end += size)));
}

/** The rows of each group, in the order given. */
export function byGroup(rows: Int32Array, groups: Groups): Int32Array[] {
  const lists = cut(new Int32Array(rows.length), countByGroup(rows, groups));
  const filled = new Int32Array(groups.count);
  for (let i = 0; i < rows.length; i++) {
    const group = groups.of[rows[i]];
    lists[group][filled[group]++] = rows[i];
  }
  return lists;
}

/** Sets a random share of `rows` aside, leaving each of `clients` a row. Both halves keep their order. */
export function setAside(
  rows: Int32Array,
  share: number,
  random: Random,
  clients?: Groups,
): { kept: Int32Array; aside: Int32Array } {
  const wanted = shareOf(rows.length, share);
  if (wanted === 0) return { kept: rows, aside: new Int32Array(0) };
  const left = clients && countByGroup(rows, clients);
  const chosen = new Uint8Array(rows.length);
  let taken = 0;
  for (const position of shuffle(random, range(rows.length))) {
    if (left && left[clients.of[rows[position]]]-- === 1) continue;
    chosen[position] = 1;
    if (++taken === wanted) break;
  }
  const kept = new Int32Array(rows.length - taken);
  const aside = new Int32Array(taken);
  for (let i = 0, k = 0; i < rows.length; i++) {
    if (chosen[i]) aside[i - k] = rows[i];
    else kept[k++] = rows[i];
  }
  return { kept, aside };
}
