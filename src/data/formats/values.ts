/** Gathering numbers whose type the file does not state. */
import type { Examples } from "../../shared/dataset";
import { allocate, MAX_DEPTH } from "../limits";

/** Fills shared memory with the narrowest type that holds the values: bytes, then whole numbers, then float32. */
export class ValueStore {
  length = 0;
  private array: Examples["x"];
  private kind: "bytes" | "whole" | "float" = "bytes";

  constructor(
    private readonly capacity: number,
    private readonly where: string,
  ) {
    this.array = allocate(Uint8Array, capacity, where);
  }

  get values(): Examples["x"] {
    return this.array.subarray(0, this.length);
  }

  push(value: number): void {
    if (this.kind !== "float" && value !== (this.kind === "bytes" ? value & 255 : value | 0)) this.widen(value);
    this.array[this.length++] = value;
  }

  private widen(value: number): void {
    const narrow = this.array;
    this.kind = value === (value | 0) ? "whole" : "float";
    if (this.kind === "whole") this.array = allocate(Int32Array, this.capacity, this.where);
    else if (narrow instanceof Int32Array) this.array = new Float32Array(narrow.buffer);
    else this.array = allocate(Float32Array, this.capacity, this.where);
    for (let i = 0; i < this.length; i++) this.array[i] = narrow[i];
  }
}

export type List = ArrayLike<unknown>;

export const isList = (value: unknown): value is List =>
  Array.isArray(value) || (ArrayBuffer.isView(value) && "length" in value);

/** The shape of nested lists, going by their first entries. It stops one level past the limit on nesting. */
export function shapeOf(value: unknown): number[] {
  const shape: number[] = [];
  for (let inner = value; isList(inner) && shape.length <= MAX_DEPTH; inner = inner[0]) shape.push(inner.length);
  return shape;
}

/** Visits the innermost entries in order. Returns false as soon as the lists turn out not to have the shape. */
export function visitEntries(value: unknown, shape: number[], visit: (entry: unknown) => void, axis = 0): boolean {
  if (axis === shape.length) {
    if (isList(value)) return false;
    visit(value);
    return true;
  }
  if (!isList(value) || value.length !== shape[axis]) return false;
  for (let i = 0; i < value.length; i++) if (!visitEntries(value[i], shape, visit, axis + 1)) return false;
  return true;
}

/** NaN for anything but a number or a truth value. */
export function toNumber(value: unknown): number {
  return typeof value === "number" || typeof value === "bigint" || typeof value === "boolean" ? Number(value) : NaN;
}

export const fitsFloat32 = (value: number): boolean => value > -3.4028235e38 && value < 3.4028235e38;

/** A value as a message quotes it. */
export function quote(value: unknown): string {
  if (typeof value === "object" && value !== null) return isList(value) ? "a list" : "a date or an object";
  if (typeof value !== "string") return String(value);
  return `the text ${JSON.stringify(value.length > 60 ? `${value.slice(0, 60)}…` : value)}`;
}
