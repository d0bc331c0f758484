import { blobs, edges, fileWith, largestGap, meanOf, near, range, total, type Mapping } from "../algorithms/harness";
import { run } from "../support/library";
import { directedGraphs, distancesIn, forAll, graphs, trees } from "./graphs";

const averaging = (clients: number, rounds: number, algorithm: Mapping, dimensions = 3): Mapping => ({
  clients,
  rounds,
  objective: { type: "consensus", dimensions },
  algorithm,
  evaluate: { every: rounds },
});
const sumOf = (vectors: number[][]): number[] => vectors[0].map((_, i) => total(vectors.map((vector) => vector[i])));

const smallGraphs = graphs.filter(({ size }) => size === 5);

// Where W has an eigenvalue below -1/3, D² blows rounding errors up. This weight keeps all of them positive.
const MIXERS = [
  { type: "gossip" },
  { type: "gossip", overlap: true },
  { type: "quasi-global-momentum" },
  { type: "gradient-tracking" },
  { type: "d2", edgeWeight: 1 / 26 },
  { type: "exact-diffusion" },
];

describe.each(MIXERS)("%j", (algorithm) => {
  test("keeps the mean of distinct starts on any graph", () =>
    forAll(graphs, 12, async ({ size, pairs, starts }) => {
      const { nodes } = await run(averaging(size, 20, { ...algorithm, topology: edges(pairs) }), {}, { starts });
      expect(nodes).toHaveLength(20);
      for (const round of nodes) expect(sumOf(round.map(({ model }) => model))).toEqual(near(sumOf(starts), 10));
    }));

  test("keeps it in float32 for 10,000 rounds, and agrees on it", () =>
    forAll(smallGraphs, 1, async ({ size, pairs, starts }) => {
      const { nodes } = await run(
        {
          ...blobs(Array(size).fill(3)),
          model: "linear",
          local: { optimizer: { type: "sgd", lr: 0 } },
          algorithm: { ...algorithm, topology: edges(pairs) },
          rounds: 10_000,
          evaluate: { every: 10_000 },
        },
        {},
        { starts, every: 10_000 },
      );
      const mean = range(15).map((i) => meanOf(starts.map((start) => start[i % 3])));
      // What rounding leaves in the sum of the corrections acts again in every round: at most 2^-24 of a value.
      const bound = 10_000 * 2 ** -24 * Math.max(...starts.flat().map(Math.abs));
      expect(nodes[0]).toHaveLength(size);
      for (const { model } of nodes[0]) expect(largestGap(model, mean)).toBeLessThan(bound);
    }));
});

test.each([{}, { exchanges: 3 }, { exchanges: 2, overlap: true }])(
  "push-sum with %j keeps its vector and weight sums on any directed graph, also while nodes sit out",
  (options) =>
    forAll(directedGraphs, 10, async ({ size, pairs, starts }) => {
      const algorithm = { type: "push-sum", topology: edges(pairs, true), ...options };
      for (const sitOut of [0, 0.3]) {
        const { nodes } = await run({ ...averaging(size, 12, algorithm), network: { sitOut } }, {}, { starts });
        const held = starts.map((start) => [...start, 1]);
        expect(nodes.length).toBeGreaterThan(0);
        nodes.forEach((round) => {
          round.forEach(({ state, scalars }, node) => (held[node] = [...state.vector, scalars[0]]));
          expect(sumOf(held)).toEqual(near([...sumOf(starts), size], 10));
        });
      }
    }),
);

test("push-sum finds the mean where uneven degrees leave the weights uneven", async () => {
  const pairs = [
    [0, 1],
    [0, 2],
    [1, 2],
    [2, 0],
  ];
  const experiment = averaging(3, 80, { type: "push-sum", topology: edges(pairs, true) }, 1);
  const [last] = (await run(experiment, {}, { starts: [[9], [0], [-3]], every: 80 })).nodes;
  expect(last.map(({ model }) => model[0])).toEqual(near([2, 2, 2]));
  // The fixed point of w₀ = w₀/3 + w₂/2 and w₁ = w₀/3 + w₁/2, with a sum of 3.
  expect(last.map(({ scalars }) => scalars[0])).toEqual(near([1, 2 / 3, 4 / 3]));
});

test.each([false, true])("RelaySum delivers every value once, delayed by its distance (overlap: %s)", (overlap) =>
  forAll(trees, 15, async (sample) => {
    const { size, pairs } = sample;
    // Node j's only step is the unit vector eⱼ in round 1: it is pulled to eⱼ at rate 1, and then at a rate of nothing.
    const unit = (j: number): number[] => range(size).map((i) => Number(i === j));
    const clients = range(size).map((j) => ({ A: [unit(j)], b: [1] }));
    const { nodes } = await run(
      {
        objective: { type: "least-squares", path: fileWith(JSON.stringify({ clients }), ".json") },
        local: { optimizer: { type: "sgd", lr: 1, schedule: { type: "step", afterRounds: [1], factor: 1e-300 } } },
        algorithm: { type: "relaysum-grad", topology: edges(pairs), overlap },
        rounds: size + 2,
      },
      {},
      {},
    );
    const hops = distancesIn(sample);
    const arrival = (distance: number): number => (overlap ? distance + 1 : Math.max(distance, 1));
    expect(nodes.map((round) => round.map(({ model }) => model.map((value) => value * size)))).toEqual(
      range(size + 2).map((done) => hops.map((row) => near(row.map((d) => Number(done + 1 >= arrival(d)))))),
    );
  }),
);

const EVERY_METHOD = [
  ...MIXERS,
  { type: "all-reduce", overlap: true },
  { type: "push-sum", exchanges: 2 },
  { type: "relaysgd", topology: "double-binary-tree" },
  { type: "relaysum-grad" },
  { type: "relaysum-mix" },
  { type: "moshpit" },
  { type: "ad-psgd" },
];

test.each(EVERY_METHOD)("%j learns a neural model with several local steps of Adam", async (algorithm) => {
  const local = { steps: 3, batchSize: 4, optimizer: { type: "adam", lr: 0.01 } };
  const { metrics } = await run({
    ...blobs(Array(6).fill(24)),
    local,
    algorithm,
    rounds: 60,
    evaluate: { every: 60 },
  });
  expect(metrics[1].deployedLoss).toBeLessThan(0.8 * metrics[0].deployedLoss!);
});

test.each([
  ["d2", true],
  ["exact-diffusion", true],
  ["gradient-tracking", true],
  ["relaysgd", true],
  ["all-reduce", true],
  ["gossip", false],
])("on uneven data at a fixed rate, %s brings every node to the optimum: %s", async (type, exact) => {
  const { summary } = await run({
    clients: 5,
    rounds: 600,
    objective: { type: "random-quadratics", dimensions: 3 },
    local: { optimizer: { type: "sgd", lr: 0.2 } },
    algorithm: type,
    evaluate: { every: 600 },
  });
  if (exact) expect(summary.metrics.squaredDistance).toBeLessThan(1e-20);
  else expect(summary.metrics.squaredDistance).toBeGreaterThan(1e-3);
});
