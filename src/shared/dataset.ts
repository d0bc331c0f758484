/** Loaded data, as plain values over shared memory, so that it can be handed to any worker. */

export interface Examples {
  rows: number;
  /** Row after row. Bytes stay bytes until a batch is gathered; Int32Array holds whole numbers, such as tokens. */
  x: Uint8Array | Int32Array | Float32Array;
  /** One class index a row, or `outputs` regression targets a row. */
  y: Int32Array | Float32Array;
}

export interface Dataset {
  task: "classification" | "regression";
  /** Of one example: [features], [tokens] or [channels, height, width]. */
  shape: number[];
  /** The number of classes or of regression targets. */
  outputs: number;
  /** A stored value is divided by this when gathered: 255 for pixels, otherwise 1. */
  divisor: number;
  /** Then (value - mean) / std, with one entry for each index of the first axis of `shape`. */
  normalize?: { mean: number[]; std: number[] };
  /** For training batches of images: a shift of up to `crop` pixels over zero padding, and a left-right flip. */
  augment?: { crop: number; flip: boolean };
  train: Examples;
  /** May have no rows. */
  test: Examples;
}
