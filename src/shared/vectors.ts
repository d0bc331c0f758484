/**
 * Passes over whole vectors. All vectors of a call have one type and one length, and `out` may be one of the inputs.
 * Every operation rounds to that type, in the order written, with no fused multiply-add.
 */

export type Vector = Float32Array | Float64Array;

const exact = (value: number): number => value;
const roundingOf = (vector: Vector): ((value: number) => number) =>
  vector.BYTES_PER_ELEMENT === 4 ? Math.fround : exact;

/** out = w₀v₀ + w₁v₁ + …, in one pass. Needs at least one term. */
export function combine(out: Vector, weights: readonly number[], vectors: readonly Vector[]): void {
  const round = roundingOf(out);
  for (let i = 0; i < out.length; i++) {
    let total = round(round(weights[0]) * vectors[0][i]);
    for (let k = 1; k < vectors.length; k++) total = round(total + round(round(weights[k]) * vectors[k][i]));
    out[i] = total;
  }
}

/** out = v₀ + v₁ + … */
export function sum(out: Vector, ...vectors: Vector[]): void {
  combine(
    out,
    vectors.map(() => 1),
    vectors,
  );
}

export function copy(out: Vector, source: Vector): void {
  out.set(source);
}

/** out = base + (w₀(v₀ - origin) + w₁(v₁ - origin) + …). The bracket is summed first, from zero; no `base` is zero. */
export function addDifferences(
  out: Vector,
  base: Vector | undefined,
  origin: Vector,
  weights: readonly number[],
  vectors: readonly Vector[],
): void {
  const round = roundingOf(out);
  for (let i = 0; i < out.length; i++) {
    let total = 0;
    for (let k = 0; k < vectors.length; k++) {
      total = round(total + round(round(weights[k]) * round(vectors[k][i] - origin[i])));
    }
    out[i] = base === undefined ? total : base[i] + total;
  }
}

/** out = the mean of `vectors`, summed in order in float64, divided, and rounded once. */
export function mean(out: Vector, vectors: readonly Vector[]): void {
  for (let i = 0; i < out.length; i++) {
    let total = 0;
    for (const vector of vectors) total += vector[i];
    out[i] = total / vectors.length;
  }
}

const lanes = new Float64Array(16);

function addLanes(): number {
  for (let half = 8; half >= 1; half /= 2) for (let i = 0; i < half; i++) lanes[i] += lanes[i + half];
  return lanes[0];
}

/** Σ aᵢbᵢ in float64, over 16 lanes. */
export function dot(a: Vector, b: Vector): number {
  lanes.fill(0);
  for (let i = 0; i < a.length; i++) lanes[i % 16] += a[i] * b[i];
  return addLanes();
}

/** Σ (aᵢ - bᵢ)² in float64, over 16 lanes. */
export function squaredDistance(a: Vector, b: Vector): number {
  lanes.fill(0);
  for (let i = 0; i < a.length; i++) lanes[i % 16] += (a[i] - b[i]) * (a[i] - b[i]);
  return addLanes();
}

export function allFinite(vector: Vector): boolean {
  for (let i = 0; i < vector.length; i++) if (!Number.isFinite(vector[i])) return false;
  return true;
}

/** Splits `whole` into its even and its odd coordinates. */
export function deinterleave(even: Vector, odd: Vector, whole: Vector): void {
  for (let i = 0; i < whole.length; i++) (i % 2 === 0 ? even : odd)[i >> 1] = whole[i];
}

export function interleave(whole: Vector, even: Vector, odd: Vector): void {
  for (let i = 0; i < whole.length; i++) whole[i] = (i % 2 === 0 ? even : odd)[i >> 1];
}

/** v = keep·v + add·g², or Yogi's v = v - add·g²·sign(v - g²) when `signed`. */
export function trackSquares(v: Vector, g: Vector, keep: number, add: number, signed: boolean): void {
  const round = roundingOf(v);
  for (let i = 0; i < v.length; i++) {
    const square = round(g[i] * g[i]);
    const change = round(round(add) * square);
    if (!signed) v[i] = round(round(keep) * v[i]) + change;
    else if (v[i] !== square) v[i] = v[i] > square ? v[i] - change : v[i] + change;
  }
}

/** out = m / (scale·√v + eps) */
export function divideByRoot(out: Vector, m: Vector, v: Vector, scale: number, eps: number): void {
  const round = roundingOf(out);
  for (let i = 0; i < out.length; i++) out[i] = m[i] / round(round(round(scale) * round(Math.sqrt(v[i]))) + round(eps));
}
