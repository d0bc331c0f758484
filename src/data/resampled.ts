/**
 * Clients whose rows follow from their id, so that a population costs no memory.
 * Labels come from a Pólya urn, which has the law of drawing a Dirichlet label mix and then labels from it,
 * at a cost that follows the client's size and not the number of classes.
 */
import { draw, type Quantity } from "../network/distributions";
import { below, stream } from "../shared/random";
import { shareOf } from "./split";

/** A heavy-tailed size is cut off here, so that one draw cannot exhaust memory. */
export const MAX_EXAMPLES = 10_000_000;

export interface Resampled {
  kind: "resampled";
  seed: number;
  examples: Quantity;
  holdout: number;
  /** The sum of the Dirichlet parameters. Without it, every client has the data's own label mix. */
  concentration?: number;
  /** Sorted by class. Class c trains on `rows[bounds[2c] … bounds[2c+1])` and holds out the rest, to `bounds[2c+2]`. */
  rows: Int32Array;
  bounds: Int32Array;
  /** The class of each entry of `rows`. */
  classes: Int32Array;
}

function fullSize({ seed, examples }: Resampled, client: number): number {
  const size = typeof examples === "number" ? examples : draw(examples, stream(seed, "resample size", client));
  return Math.min(MAX_EXAMPLES, Math.max(1, Math.round(size)));
}

export function trainingSize(partition: Resampled, client: number): number {
  const size = fullSize(partition, client);
  return size - shareOf(size, partition.holdout);
}

export function drawRows(partition: Resampled, client: number, part: "training" | "held-out"): Int32Array {
  const { rows, bounds, classes, concentration } = partition;
  const size = fullSize(partition, client);
  const training = size - shareOf(size, partition.holdout);
  const random = stream(partition.seed, "resample rows", client);
  const drawn = new Int32Array(part === "training" ? training : size);

  for (let i = 0; i < drawn.length; i++) {
    // Below i, the ticket names an earlier draw, whose label is repeated.
    const ticket = concentration === undefined ? i : (random.uint32() / 2 ** 32) * (i + concentration);
    drawn[i] = ticket < i ? drawn[Math.floor(ticket)] : classes[below(random, classes.length)];
  }
  const side = part === "training" ? 0 : 1;
  for (let i = side * training; i < drawn.length; i++) {
    const start = bounds[2 * drawn[i] + side];
    const length = bounds[2 * drawn[i] + side + 1] - start;
    // A class with a single row has none to hold out.
    drawn[i] = length === 0 ? -1 : rows[start + below(random, length)];
  }
  return part === "training" ? drawn : drawn.subarray(training).filter((row) => row >= 0);
}
