/** The largest eigenvalue of a symmetric operator, by the Lanczos method. */
import { runStream, uniform } from "../shared/random";

export type Operator = (out: Float64Array, x: Float64Array) => void;

export interface Eigenvalue {
  value: number;
  /** Otherwise the steps ran out, and the true value lies further out in the spectrum. */
  converged: boolean;
}

export function removeMean(x: Float64Array): void {
  let total = 0;
  for (let i = 0; i < x.length; i++) total += x[i];
  for (let i = 0; i < x.length; i++) x[i] -= total / x.length;
}

/** Scales `x` to length 1, and returns the length that it had. */
export function normalize(x: Float64Array): number {
  let squares = 0;
  for (let i = 0; i < x.length; i++) squares += x[i] * x[i];
  const norm = Math.sqrt(squares);
  for (let i = 0; i < x.length; i++) x[i] /= norm;
  return norm;
}

/** A random unit vector whose entries add up to 0; the same one every time. */
export function probe(size: number): Float64Array {
  const random = runStream(0, "eigenvalue-probe");
  const x = new Float64Array(size).map(() => uniform(random));
  removeMean(x);
  normalize(x);
  return x;
}

/**
 * Searches among the vectors whose entries add up to 0. It keeps no basis: losing orthogonality only repeats
 * eigenvalues that were already found, which leaves the largest as it is.
 */
export function largestEigenvalue(apply: Operator, size: number, maxSteps: number): Eigenvalue {
  let current = probe(size);
  let previous: Float64Array = new Float64Array(size);
  let next: Float64Array = new Float64Array(size);
  const diagonal: number[] = [];
  const beside = [0];
  let [scale, checked, checkAt] = [0, -Infinity, 8];
  for (let step = 1; ; step++) {
    apply(next, current);
    const beta = beside[step - 1];
    let alpha = 0;
    for (let i = 0; i < size; i++) alpha += (next[i] -= beta * previous[i]) * current[i];
    for (let i = 0; i < size; i++) next[i] -= alpha * current[i];
    removeMean(next);
    diagonal.push(alpha);
    beside.push(normalize(next));
    scale = Math.max(scale, Math.abs(alpha) + beta + beside[step]);
    const exhausted = beside[step] <= 1e-12 * scale;
    if (exhausted || step === checkAt || step >= maxSteps) {
      const value = largestOfTridiagonal(diagonal, beside, 3 * scale);
      const settled = step === checkAt && value - checked <= 1e-10 * Math.abs(value) + 1e-14 * scale;
      if (exhausted || settled || step >= maxSteps) return { value, converged: exhausted || settled };
      [checked, checkAt] = [value, step + Math.max(8, step >> 2)];
    }
    [previous, current, next] = [current, next, previous];
  }
}

/** Bisection: x is above every eigenvalue exactly when all pivots of xI - T are positive. */
function largestOfTridiagonal(diagonal: number[], beside: number[], bound: number): number {
  let [low, high] = [-bound, bound];
  for (let halving = 0; halving < 64; halving++) {
    const x = (low + high) / 2;
    let pivot = 1;
    for (let k = 0; k < diagonal.length && pivot > 0; k++) pivot = x - diagonal[k] - (beside[k] * beside[k]) / pivot;
    if (pivot > 0) high = x;
    else low = x;
  }
  return high;
}
