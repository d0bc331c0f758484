/** Direct solves on thin graphs, such as chains and trees: the ones on which plain iteration is slowest. */
import type { Adjacency } from "./graph";
import type { Operator } from "./lanczos";

const MAX_ENTRIES = 4_000_000;
const MAX_DEGREE = 64;

/**
 * The inverse of a positive definite matrix with a graph's pattern, by Gaussian elimination in order of least degree.
 * Returns undefined where that would fill the matrix in.
 */
export function sparseInverse(
  { offsets, nodes }: Adjacency,
  diagonalOf: (i: number) => number,
  entryOf: (k: number) => number,
): Operator | undefined {
  const size = offsets.length - 1;
  if (nodes.length > Math.min(MAX_ENTRIES, 16 * size)) return undefined;
  const pivots = new Float64Array(size).map((_, i) => diagonalOf(i));
  // A node is filed again whenever its degree changes, and outdated entries are skipped.
  const byDegree = Array.from({ length: MAX_DEGREE + 1 }, (): number[] => []);
  const rows = Array.from({ length: size }, (_, i): Map<number, number> | undefined => {
    const row = new Map<number, number>();
    for (let k = offsets[i]; k < offsets[i + 1]; k++) row.set(nodes[k], entryOf(k));
    byDegree.at(row.size)?.push(i);
    return row;
  });
  const steps: Steps = { order: [], offsets: [0], nodes: [], multipliers: [] };
  for (let work = 0; steps.order.length < size;) {
    const degree = byDegree.findIndex((filed) => filed.length > 0);
    if (degree < 0 || work > 4 * MAX_ENTRIES) return undefined;
    const i = byDegree[degree].pop() ?? 0;
    const row = rows[i];
    if (row?.size !== degree) continue;
    rows[i] = undefined;
    for (const [j, entry] of row) {
      const other = rows[j] as Map<number, number>;
      const multiplier = entry / pivots[i];
      pivots[j] -= multiplier * entry;
      other.delete(i);
      for (const [k, far] of row) if (k !== j) other.set(k, (other.get(k) ?? 0) - multiplier * far);
      byDegree.at(other.size)?.push(j);
      steps.nodes.push(j);
      steps.multipliers.push(multiplier);
    }
    steps.order.push(i);
    steps.offsets.push(steps.nodes.length);
    work += degree * degree;
  }
  return (out, x) => substitute(steps, pivots, out, x);
}

/** The columns of L in LDLᵀ, in the order of elimination. */
interface Steps {
  order: number[];
  offsets: number[];
  nodes: number[];
  multipliers: number[];
}

function substitute(steps: Steps, pivots: Float64Array, out: Float64Array, x: Float64Array): void {
  const { order, offsets, nodes, multipliers } = steps;
  out.set(x);
  for (let step = 0; step < order.length; step++) {
    for (let k = offsets[step]; k < offsets[step + 1]; k++) out[nodes[k]] -= multipliers[k] * out[order[step]];
  }
  for (let step = order.length - 1; step >= 0; step--) {
    let value = out[order[step]] / pivots[order[step]];
    for (let k = offsets[step]; k < offsets[step + 1]; k++) value -= multipliers[k] * out[nodes[k]];
    out[order[step]] = value;
  }
}
