/** A batch's inputs and random draws, in PyTorch's element order. Every engine takes them from here. */
import type { Dataset, Examples } from "../shared/dataset";
import { product } from "../shared/math";
import { below, stream } from "../shared/random";
import type { Batch } from "./engine";

/** Writes `rows` one after another at the start of `out`, scaled and normalised. */
export function gatherRows(out: Float32Array, data: Dataset, examples: Examples, rows: Int32Array): void {
  gatherScaled(out, data, examples, rows);
  normalize(out, data, rows.length);
}

/** As `gatherRows` on the training examples, with the data's augmentation. Padding is zero before normalisation. */
export function gatherBatch(out: Float32Array, data: Dataset, seed: number, batch: Batch): void {
  gatherScaled(out, data, data.train, batch.rows);
  augment(out, data, seed, batch);
  normalize(out, data, batch.rows.length);
}

/** Fills `mask` with the factors of the dropout layer named `layer`: 0 with probability `rate`, else 1 / (1 - rate). */
export function dropoutMask(mask: Float32Array, rate: number, seed: number, batch: Batch, layer: string): void {
  const random = stream(seed, `dropout ${layer}`, batch.client, batch.turn, batch.step);
  const threshold = Math.floor(rate * 2 ** 32);
  for (let i = 0; i < mask.length; i++) mask[i] = random.uint32() < threshold ? 0 : 1 / (1 - rate);
}

function gatherScaled(out: Float32Array, { shape, divisor }: Dataset, { x }: Examples, rows: Int32Array): void {
  const width = product(shape);
  for (let r = 0; r < rows.length; r++) {
    for (let i = 0; i < width; i++) out[r * width + i] = Math.fround(x[rows[r] * width + i]) / Math.fround(divisor);
  }
}

function normalize(out: Float32Array, { shape, normalize }: Dataset, rows: number): void {
  if (normalize === undefined) return;
  const plane = product(shape) / shape[0];
  for (let at = 0; at < rows * shape[0]; at++) {
    const mean = Math.fround(normalize.mean[at % shape[0]]);
    const std = Math.fround(normalize.std[at % shape[0]]);
    for (let i = at * plane; i < (at + 1) * plane; i++) out[i] = Math.fround(out[i] - mean) / std;
  }
}

function augment(out: Float32Array, { shape, augment }: Dataset, seed: number, batch: Batch): void {
  if (augment === undefined) return;
  const [channels, height, width] = shape;
  const size = channels * height * width;
  const random = stream(seed, "augment", batch.client, batch.turn, batch.step);
  for (let r = 0; r < batch.rows.length; r++) {
    // Drawn whether or not it is used, so that switching flips on leaves the shifts as they were.
    const flip = random.uint32() % 2 === 1 && augment.flip;
    const down = below(random, 2 * augment.crop + 1) - augment.crop;
    const right = below(random, 2 * augment.crop + 1) - augment.crop;
    const image = out.slice(r * size, (r + 1) * size);
    for (let line = 0; line < channels * height; line++) {
      const y = (line % height) + down;
      for (let column = 0; column < width; column++) {
        const x = (flip ? width - 1 - column : column) + right;
        const inside = y >= 0 && y < height && x >= 0 && x < width;
        out[r * size + line * width + column] = inside ? image[(line + down) * width + x] : 0;
      }
    }
  }
}
