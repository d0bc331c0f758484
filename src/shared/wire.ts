/** The simulated wire form of a message: a msgpack array with one fixed-width binary part for each vector. */
import type { Dtype } from "./layout";

export const bytesPerValue = (dtype: Dtype): number => (dtype === "float32" ? 4 : 8);

/** The encoded length of a message whose parts have these lengths in bytes. */
export function messageBytes(parts: readonly number[]): number {
  const header = parts.length < 16 ? 1 : parts.length < 2 ** 16 ? 3 : 5;
  return parts.reduce((total, length) => total + length + (length < 2 ** 8 ? 2 : length < 2 ** 16 ? 3 : 5), header);
}
