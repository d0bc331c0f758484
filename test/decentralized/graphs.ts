import fc from "fast-check";
import { range } from "../algorithms/harness";

export interface Sample {
  size: number;
  pairs: number[][];
  /** Three values for each node. */
  starts: number[][];
}

const value = fc.integer({ min: -1000, max: 1000 }).map((n) => n / 97);

/** Random links on top of a backbone that connects the nodes, whose ids are then shuffled. */
function samples(backbone: (size: number) => fc.Arbitrary<number[][]>, extra: number): fc.Arbitrary<Sample> {
  return fc.integer({ min: 2, max: 14 }).chain((size) => {
    const link = fc.tuple(fc.nat(size - 1), fc.nat(size - 1));
    return fc
      .tuple(
        backbone(size),
        fc.array(link, { maxLength: extra * size }),
        fc.shuffledSubarray(range(size), { minLength: size }),
        fc.array(fc.tuple(value, value, value), { minLength: size, maxLength: size }),
      )
      .map(([first, more, ids, starts]) => {
        const pairs = [...first, ...more].filter(([a, b]) => a !== b).map(([a, b]) => [ids[a], ids[b]]);
        return { size, pairs, starts };
      });
  });
}

const tree = (size: number): fc.Arbitrary<number[][]> =>
  fc
    // Hubs are likely, since relays take another path above six neighbours.
    .tuple(...range(size - 1).map((i) => fc.oneof(fc.constant(0), fc.nat(i))))
    .map((parents) => parents.map((parent, i) => [i + 1, parent]));

export const trees = samples(tree, 0);
export const graphs = samples(tree, 2);
export const directedGraphs = samples((size) => fc.constant(range(size).map((i) => [i, (i + 1) % size])), 2);

export function neighborsIn({ size, pairs }: Pick<Sample, "size" | "pairs">): number[][] {
  return range(size).map((i) =>
    range(size).filter((j) => pairs.some(([a, b]) => (a === i && b === j) || (a === j && b === i))),
  );
}

export function distancesIn(sample: Sample): number[][] {
  const nodes = range(sample.size);
  const hops = neighborsIn(sample).map((near, i) => nodes.map((j) => (i === j ? 0 : near.includes(j) ? 1 : Infinity)));
  for (const k of nodes)
    for (const i of nodes) for (const j of nodes) hops[i][j] = Math.min(hops[i][j], hops[i][k] + hops[k][j]);
  return hops;
}

export function forAll<T>(
  arbitrary: fc.Arbitrary<T>,
  numRuns: number,
  law: (value: T) => Promise<void>,
): Promise<void> {
  return fc.assert(fc.asyncProperty(arbitrary, law), { seed: 4, numRuns, endOnFailure: true });
}
