/** The figures that sum a graph up. */
import { breadthFirst, degreeOf, type Graph, isConnected, isTree, maxDegreeOf, type Search } from "./graph";
import { type Gap, spectralGap } from "./spectrum";
import { looksAlikeEverywhere } from "./symmetry";

export { smallestEigenvalue } from "./spectrum";

/** The two are equal where the diameter is known exactly, and Infinity for a disconnected graph. */
export interface Diameter {
  atLeast: number;
  atMost: number;
}

export interface GraphDescription {
  nodes: number;
  directed: boolean;
  edges: number;
  /** Of outgoing edges, if the graph is directed. */
  degree: { min: number; mean: number; max: number };
  diameter: Diameter;
  spectralGap: Gap;
}

export function describeGraph(graph: Graph, edgeWeight: number | undefined): GraphDescription {
  const { size, directed, out } = graph;
  let min = Infinity;
  for (let i = 0; i < size; i++) min = Math.min(min, degreeOf(out, i));
  return {
    nodes: size,
    directed,
    edges: out.nodes.length / (directed ? 1 : 2),
    degree: { min, mean: out.nodes.length / size, max: maxDegreeOf(out) },
    diameter: diameterOf(graph),
    spectralGap: spectralGap(graph, edgeWeight),
  };
}

const exactly = (hops: number): Diameter => ({ atLeast: hops, atMost: hops });
const farthest = ({ order }: Search): number => order[order.length - 1];
const reachOf = (search: Search): number => search.distances[farthest(search)];

/** `work` caps the nodes and edges that the searches visit. */
export function diameterOf(graph: Graph, work = 2e8): Diameter {
  if (!isConnected(graph)) return exactly(Infinity);
  const { size, out } = graph;
  const isCycle = maxDegreeOf(out) === (graph.directed ? 1 : 2) && out.nodes.length === maxDegreeOf(out) * size;
  if (isCycle || looksAlikeEverywhere(graph)) return exactly(reachOf(breadthFirst(out, 0)));
  if (isTree(graph)) return exactly(reachOf(breadthFirst(out, farthest(breadthFirst(out, 0)))));
  return boundDiameter(graph, Math.max(4, work / (out.nodes.length + 2 * size)));
}

/**
 * After Takes and Kosters (2011): a search from one node bounds every node's distance to its farthest. Searches start
 * in turn from the node that may reach farthest and from the one that seems most central.
 */
function boundDiameter(graph: Graph, maxSearches: number): Diameter {
  const upper = new Int32Array(graph.size).fill(graph.size - 1);
  const lower = new Int32Array(graph.size);
  const searched = new Uint8Array(graph.size);
  let atLeast = 0;
  for (let searches = 1, source = 0; ; searches++) {
    const forward = breadthFirst(graph.out, source);
    const toSource = (graph.directed ? breadthFirst(graph.in, source) : forward).distances;
    const reach = reachOf(forward);
    atLeast = Math.max(atLeast, reach);
    searched[source] = 1;
    let [outer, central] = [0, -1];
    for (let i = 0; i < graph.size; i++) {
      upper[i] = Math.min(upper[i], toSource[i] + reach);
      lower[i] = Math.max(lower[i], toSource[i], reach - forward.distances[i]);
      if (upper[i] > upper[outer]) outer = i;
      if (searched[i] === 0 && (central < 0 || lower[i] < lower[central])) central = i;
    }
    if (upper[outer] <= atLeast || searches >= maxSearches) return { atLeast, atMost: Math.max(atLeast, upper[outer]) };
    source = searches % 2 === 1 ? outer : central;
  }
}
