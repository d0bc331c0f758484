/** Places the nodes of a small graph in the unit square. */

export type Position = [x: number, y: number];

const STEPS = 200;
const MAX_TREE_DEPTH = 9;

export const circle = (count: number): Position[] =>
  Array.from({ length: count }, (_, i) => {
    const angle = (2 * Math.PI * i) / count;
    return [0.5 + Math.sin(angle) / 2, 0.5 + Math.cos(angle) / 2];
  });

/** Nodes out of reach count as one hop past the farthest. */
function hopsFrom(source: number, neighbors: readonly number[][]): number[] {
  const hops = new Map([[source, 0]]);
  for (const [node, distance] of hops) {
    for (const next of neighbors[node]) if (!hops.has(next)) hops.set(next, distance + 1);
  }
  const beyond = Math.max(...hops.values()) + 1;
  return neighbors.map((_, node) => hops.get(node) ?? beyond);
}

/** Level by level from the root, with the leaves evenly spaced and each parent over the middle of its children. */
function layered(root: number, neighbors: readonly number[][], depths: readonly number[]): Position[] {
  const positions = circle(neighbors.length);
  let leaves = 0;
  const visit = (node: number): number => {
    const xs = neighbors[node].filter((next) => depths[next] > depths[node]).map(visit);
    positions[node] = [xs.length === 0 ? leaves++ : (xs[0] + xs[xs.length - 1]) / 2, -depths[node]];
    return positions[node][0];
  };
  visit(root);
  return positions;
}

/** Stress majorization (Gansner, Koren and North, 2004): distances on the page follow hops in the graph. */
function relaxed(hops: readonly number[][]): Position[] {
  const positions = circle(hops.length);
  for (let step = 0; step < STEPS; step++) {
    for (const [i, own] of positions.entries()) {
      let [x, y, total] = [0, 0, 0];
      for (let j = 0; j < positions.length; j++) {
        if (j === i) continue;
        const dx = own[0] - positions[j][0];
        const dy = own[1] - positions[j][1];
        const weight = 1 / (hops[i][j] * hops[i][j]);
        const stretch = hops[i][j] / (Math.sqrt(dx * dx + dy * dy) || 1);
        x += weight * (positions[j][0] + dx * stretch);
        y += weight * (positions[j][1] + dy * stretch);
        total += weight;
      }
      positions[i] = [x / total, y / total];
    }
  }
  return positions;
}

function stretched(positions: readonly Position[]): Position[] {
  const [across, up] = [0, 1].map((side) => {
    const values = positions.map((position) => position[side]);
    const [low, high] = [Math.min(...values), Math.max(...values)];
    return (value: number): number => (high > low ? (value - low) / (high - low) : 0.5);
  });
  return positions.map(([x, y]) => [across(x), up(y)]);
}

/** Pushes apart the nodes that would cover each other. */
function parted(positions: Position[]): Position[] {
  const gap = Math.min(0.1, 0.6 / Math.sqrt(positions.length));
  for (let step = 0; step < 20; step++) {
    for (const [i, a] of positions.entries()) {
      for (const b of positions.slice(0, i)) {
        const [dx, dy] = [a[0] - b[0] || 1e-6, a[1] - b[1]];
        const push = (gap / Math.hypot(dx, dy) - 1) / 2;
        if (push > 0)
          [a[0], a[1], b[0], b[1]] = [a[0] + push * dx, a[1] + push * dy, b[0] - push * dx, b[1] - push * dy];
      }
    }
  }
  return stretched(positions);
}

/** Edges join indices below `count`. A tree wants the figure's whole width; all else wants a square. */
export function layoutOf(
  count: number,
  edges: readonly (readonly number[])[],
): { positions: Position[]; wide: boolean } {
  if (count < 3) return { positions: circle(count), wide: false };
  const neighbors = Array.from({ length: count }, (): number[] => []);
  for (const [from, to] of edges) {
    neighbors[from].push(to);
    neighbors[to].push(from);
  }
  const hops = neighbors.map((_, node) => hopsFrom(node, neighbors));
  const reach = hops.map((row) => Math.max(...row));
  const depth = Math.min(...reach);
  const isTree =
    edges.length === count - 1 &&
    hops[0].every((hop, node) => node === 0 || neighbors[node].some((next) => hops[0][next] < hop));
  const isChain = isTree && neighbors.every((own) => own.length <= 2);
  if (isChain) return { positions: circle(count), wide: false };
  if (!isTree || depth > MAX_TREE_DEPTH) return { positions: parted(stretched(relaxed(hops))), wide: false };
  // Trees are mostly numbered from their root, which an uneven last level moves off the centre.
  const root = depth > 1 && reach[0] <= depth + 1 && neighbors[0].length > 1 ? 0 : reach.indexOf(depth);
  if (depth === 1) return { positions: circle(count - 1).toSpliced(root, 0, [0.5, 0.5]), wide: false };
  return { positions: stretched(layered(root, neighbors, hops[root])), wide: true };
}
