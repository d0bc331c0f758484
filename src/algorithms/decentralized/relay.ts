/** RelaySum (Vogels et al., 2021): on a tree, every node's value reaches every other node exactly once. */
import { combine, copy, sum, type Vector } from "../../shared/vectors";
import type { Inbox, Outbox } from "./define";

/** A message is a sum of values and their count. */
export const relaying = { graph: "tree", message: { perNeighbor: true, scalars: 1 } } as const;

/** Above this degree, summing every message afresh costs more than two running sums do. */
const DIRECT_DEGREE = 6;

/** The vectors that arrived, after `own`, and how many values they hold together. */
export function collect(own: Vector, inbox: Inbox, except = -1): { terms: Vector[]; count: number } {
  const terms = [own];
  let count = 1;
  for (let k = 0; k < inbox.degree; k++) {
    if (k === except || !inbox.arrived(k)) continue;
    terms.push(inbox.vector(k));
    count += inbox.scalar(k);
  }
  return { terms, count };
}

/** Sends each neighbour `own` plus what the other neighbours sent last round. Overwrites `scratch`. */
export function relay(own: Vector, outbox: Outbox, scratch: Vector): void {
  const { previous, degree } = outbox;
  if (degree <= DIRECT_DEGREE) {
    for (let k = 0; k < degree; k++) {
      const { terms, count } = collect(own, previous, k);
      sum(outbox.to(k), ...terms);
      outbox.scalarsTo(k)[0] = count;
    }
    return;
  }
  // Sums from both ends, because taking one message off the total would cancel its digits.
  const { count } = collect(own, previous);
  copy(scratch, own);
  for (let k = 0; k < degree; k++) {
    copy(outbox.to(k), scratch);
    outbox.scalarsTo(k)[0] = previous.arrived(k) ? count - previous.scalar(k) : count;
    if (previous.arrived(k)) sum(scratch, scratch, previous.vector(k));
  }
  scratch.fill(0);
  for (let k = degree - 1; k >= 0; k--) {
    sum(outbox.to(k), outbox.to(k), scratch);
    if (previous.arrived(k)) sum(scratch, scratch, previous.vector(k));
  }
}

/** out = scale · Σ terms + Σ weight · vector over `rest`, in one pass. */
export function blend(out: Vector, scale: number, terms: Vector[], ...rest: [weight: number, vector: Vector][]): void {
  const weights = terms.map(() => scale);
  for (const [weight, vector] of rest) {
    if (weight === 0) continue;
    weights.push(weight);
    terms.push(vector);
  }
  combine(out, weights, terms);
}
