import { isMapping } from "./source";

export interface Difference {
  /** Dotted, as `--set` takes it. */
  key: string;
  a: unknown;
  b: unknown;
}

/** Where two trees of plain values part. Choices of different types differ as a whole. */
export function differences(a: unknown, b: unknown, key = ""): Difference[] {
  const bothLists = Array.isArray(a) && Array.isArray(b) && a.length === b.length;
  if (!bothLists && !(isMapping(a) && isMapping(b) && a.type === b.type)) return a === b ? [] : [{ key, a, b }];
  const [left, right] = [a, b] as Record<string, unknown>[];
  const keys = new Set([...Object.keys(left), ...Object.keys(right)]);
  return [...keys].flatMap((inner) => differences(left[inner], right[inner], key === "" ? inner : `${key}.${inner}`));
}

export function describeDifference({ key, a, b }: Difference): string {
  const shown = (value: unknown): string => JSON.stringify(value) ?? "unset";
  return `${key}: ${shown(a)} against ${shown(b)}`;
}
