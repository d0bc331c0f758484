/** Symmetries that show in the node ids, and give diameters and eigenvalues cheaply. */
import { sinPi } from "../shared/math";
import { degreeOf, type Graph } from "./graph";

function keepsEdges({ size, out }: Graph, move: (node: number) => number): boolean {
  const markedBy = new Int32Array(size).fill(-1);
  for (let i = 0; i < size; i++) {
    const image = move(i);
    if (degreeOf(out, image) !== degreeOf(out, i)) return false;
    for (let k = out.offsets[image]; k < out.offsets[image + 1]; k++) markedBy[out.nodes[k]] = i;
    for (let k = out.offsets[i]; k < out.offsets[i + 1]; k++) if (markedBy[move(out.nodes[k])] !== i) return false;
  }
  return true;
}

/** The width of a grid, filled row by row, that can be shifted both ways without changing the graph. */
function gridColumns(graph: Graph): number | undefined {
  const { size, out } = graph;
  const wrapsAt = (columns: number): boolean =>
    size % columns === 0 &&
    keepsEdges(graph, (node) => node - (node % columns) + ((node + 1) % columns)) &&
    keepsEdges(graph, (node) => (node + columns) % size);
  // A ring is one row. In a torus, one of node 0's four neighbours is the start of the second row.
  return [size, ...out.nodes.subarray(0, Math.min(4, degreeOf(out, 0)))].find(wrapsAt);
}

/** True only if the graph looks the same from every node. Recognises rings, tori and hypercubes. */
export function looksAlikeEverywhere(graph: Graph): boolean {
  const { size } = graph;
  const flipsFrom = (bit: number): boolean =>
    bit === size || (size % (2 * bit) === 0 && keepsEdges(graph, (node) => node ^ bit) && flipsFrom(2 * bit));
  return gridColumns(graph) !== undefined || flipsFrom(1);
}

const MAX_TRANSFORMED_ENTRIES = 20_000_000;

/**
 * The eigenvalues of the unweighted Laplacian, less the 0 of the constant vector, if the graph can be shifted like a
 * grid. They are then the Fourier transform of node 0's edges.
 */
export function gridSpectrum(graph: Graph): { real: Float64Array; imaginary: Float64Array } | undefined {
  const { size, out } = graph;
  const columns = out.nodes.length <= MAX_TRANSFORMED_ENTRIES ? gridColumns(graph) : undefined;
  if (columns === undefined) return undefined;
  const rows = size / columns;
  const [real, imaginary] = [new Float64Array(size - 1), new Float64Array(size - 1)];
  for (const node of out.nodes.subarray(0, degreeOf(out, 0))) {
    for (let wave = 1; wave < size; wave++) {
      const down = ((Math.floor(node / columns) * Math.floor(wave / columns)) % rows) / rows;
      const across = (((node % columns) * (wave % columns)) % columns) / columns;
      // 1 - cos 2a, written so that a small angle keeps its digits.
      const sine = sinPi(down + across);
      real[wave - 1] += 2 * sine * sine;
      if (graph.directed) imaginary[wave - 1] += sinPi(2 * (down + across));
    }
  }
  return { real, imaginary };
}
