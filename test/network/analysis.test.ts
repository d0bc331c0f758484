import fc from "fast-check";
import { EigenvalueDecomposition } from "ml-matrix";
import { describeGraph, diameterOf, smallestEigenvalue } from "../../src/network/analysis";
import { type Graph, graphFromEdges, maxDegreeOf, mixingWeight } from "../../src/network/graph";
import { spectralGap } from "../../src/network/spectrum";
import { graphOf, neighbours, range } from "./helpers";

const { PI, sin, cos, abs } = Math;
/** An eigenvalue of the unweighted Laplacian of a ring. */
const wave = (turns: number) => 4 * sin(PI * turns) ** 2;

function denseEigenvalues(graph: Graph, edgeWeight?: number) {
  const w = range(graph.size).map((i) => {
    const row = range(graph.size).fill(0);
    for (const j of neighbours(graph, i)) row[j] = mixingWeight(graph, i, j, edgeWeight);
    row[i] = 1 - row.reduce((a, b) => a + b);
    return row;
  });
  return new EigenvalueDecomposition(w).realEigenvalues.sort((a, b) => a - b);
}

function floydWarshallDiameter(graph: Graph) {
  const all = range(graph.size);
  const hops = all.map((i) => all.map((j) => (i === j ? 0 : neighbours(graph, i).includes(j) ? 1 : Infinity)));
  for (const k of all)
    for (const i of all) for (const j of all) hops[i][j] = Math.min(hops[i][j], hops[i][k] + hops[k][j]);
  return Math.max(...hops.flat());
}

/** A random tree with some more edges. */
const connected = fc
  .tuple(fc.array(fc.nat(), { minLength: 1, maxLength: 24, size: "max" }), fc.array(fc.tuple(fc.nat(), fc.nat())))
  .map(([parents, more]) => {
    const size = parents.length + 1;
    return { size, ends: [...parents.flatMap((p, i) => [i + 1, p % (i + 1)]), ...more.flat().map((n) => n % size)] };
  });

test("gap and smallest eigenvalue agree with a dense solver", () => {
  const property = fc.property(connected, fc.boolean(), ({ size, ends }, heavy) => {
    const graph = graphFromEdges(size, ends);
    const edgeWeight = heavy ? 1 / maxDegreeOf(graph.out) : undefined;
    const values = denseEigenvalues(graph, edgeWeight);
    const gap = 1 - Math.max(abs(values[0]), abs(values[size - 2]));
    expect(spectralGap(graph, edgeWeight)).toEqual({ value: expect.closeTo(gap, 8), kind: "exact" });
    expect(smallestEigenvalue(graph, edgeWeight)).toBeCloseTo(values[0], 8);
  });
  fc.assert(property, { seed: 1, numRuns: 60 });
});

test.each(["random-regular", "small-world", { type: "small-world", rewire: 0.01 }, "binary-tree", "torus"])(
  "so do those of a larger %j",
  (spec) => {
    const graph = graphOf(spec, 120);
    const values = denseEigenvalues(graph);
    expect(spectralGap(graph, undefined).value).toBeCloseTo(1 - values[118], 8);
    expect(smallestEigenvalue(graph, undefined)).toBeCloseTo(values[0], 8);
  },
);

test("the diameter agrees with Floyd-Warshall, and its bounds hold when the searches run out", () => {
  const property = fc.property(connected, fc.boolean(), ({ size, ends }, directed) => {
    const cycle = directed ? range(size).flatMap((i) => [i, (i + 1) % size]) : [];
    const graph = graphFromEdges(size, [...ends, ...cycle], directed);
    const hops = floydWarshallDiameter(graph);
    expect(diameterOf(graph)).toEqual({ atLeast: hops, atMost: hops });
    expect(diameterOf(graph, 0).atLeast).toBeLessThanOrEqual(hops);
    expect(diameterOf(graph, 0).atMost).toBeGreaterThanOrEqual(hops);
  });
  fc.assert(property, { seed: 2, numRuns: 40 });
});

test.each([
  ["ring", 10_000, 5000, wave(1 / 10_000) / 3, -1 / 3],
  ["chain", 10_000, 9999, wave(1 / 20_000) / 3, 1 - wave(9999 / 20_000) / 3],
  ["torus", 2000, 45, wave(1 / 50) / 5, -3 / 5],
  ["star", 1000, 2, 1 / 1000, 0],
  ["hypercube", 1024, 10, 2 / 11, -9 / 11],
  ["complete", 50, 1, 1, 0],
  ["ring", 2, 1, 1, 0],
  ["ring", 1, 0, 1, 1],
])("a %s of %i has its closed forms", (name, nodes, hops, gap, smallest) => {
  const graph = graphOf(name, nodes);
  const found = describeGraph(graph, undefined);
  expect(found.diameter).toEqual({ atLeast: hops, atMost: hops });
  expect(found.spectralGap.kind).toBe("exact");
  expect(found.spectralGap.value / gap).toBeCloseTo(1, 6);
  expect(smallestEigenvalue(graph, undefined)).toBeCloseTo(smallest, 10);
});

test("a ring with shuffled ids keeps its gap, also where an eigenvalue near -1 sets it", () => {
  const graph = graphFromEdges(
    3001,
    range(3001)
      .flatMap((i) => [i, (i + 1) % 3001])
      .map((i) => (i < 2 ? 1 - i : i)),
  );
  expect(spectralGap(graph, undefined).value / (wave(1 / 3001) / 3)).toBeCloseTo(1, 6);
  expect(spectralGap(graph, 0.5).value / (wave(0.5 / 3001) / 2)).toBeCloseTo(1, 6);
});

test("edges and degrees are counted once", () => {
  expect(describeGraph(graphOf("star", 5), undefined)).toMatchObject({
    edges: 4,
    degree: { min: 1, mean: 1.6, max: 4 },
  });
});

test("a disconnected graph has no gap and no finite diameter", () => {
  expect(describeGraph(graphFromEdges(4, [0, 1, 2, 3]), undefined)).toMatchObject({
    diameter: { atLeast: Infinity },
    spectralGap: { value: 0 },
  });
});

describe("a directed gap counts imaginary parts", () => {
  const swapped = (node: number) => (node < 2 ? 1 - node : node);

  test.each([
    ["in order", (node: number) => node],
    ["shuffled", swapped],
  ])("on a one-way ring with its ids %s", (_, rename) => {
    const ends = range(9).flatMap((i) => [i, (i + 1) % 9].map(rename));
    const gap = spectralGap(graphFromEdges(9, ends, true), undefined);
    expect(gap).toEqual({ value: expect.closeTo(1 - cos(PI / 9), 12), kind: "exact" });
  });

  test("and is marked as an estimate on a large graph without visible symmetry", () => {
    const ends = range(512).flatMap((i) => [1, 8, 64].flatMap((hop) => [i, (i + hop) % 512]));
    const exact = spectralGap(graphFromEdges(512, ends, true), undefined);
    const estimate = spectralGap(graphFromEdges(512, ends.map(swapped), true), undefined);
    expect([exact.kind, estimate.kind]).toEqual(["exact", "estimate"]);
    expect(estimate.value).toBeCloseTo(exact.value, 4);
  });
});
