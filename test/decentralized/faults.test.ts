import { buildFaults, isActive, isLost, networkSchema, sideOf } from "../../src/network/faults";
import { blobs, column, edges, logged, meanOf, near, pulls, range, speeds } from "../algorithms/harness";
import { run } from "../support/library";
import { total, trace, type Mapping } from "../algorithms/harness";
import { forAll, graphs, neighborsIn, trees, type Sample } from "./graphs";

const ROUNDS = 10;
const network = {
  messageLoss: 0.2,
  sitOut: 0.2,
  joins: [{ round: 3, nodes: [0] }],
  leaves: [{ round: 8, nodes: [1] }],
  partitions: [{ fromRound: 4, untilRound: 6, fraction: 0.5 }],
};

/** One round, from the nodes' trained values and the neighbours whose messages each has received. */
type Rule = (trained: number[], heard: number[][]) => number[];

/** Plays a rule on plain numbers under the faults of the seed, and compares every node in every round. */
async function expectToFollow(sample: Sample, algorithm: Mapping, rule: Rule): Promise<void> {
  const { size, pairs, starts } = sample;
  const targets = starts.map(([first]) => first);
  const experiment = { ...pulls(targets), network, algorithm: { ...algorithm, topology: edges(pairs) } };
  const { nodes } = await run({ ...experiment, seed: size, rounds: ROUNDS }, {}, {});
  const faults = buildFaults(networkSchema.parse(network), size, { seed: size, warn() {} } as never);
  let models = targets.map(() => 0);
  for (let round = 1; round <= ROUNDS; round++) {
    const isIn = (node: number): boolean => isActive(faults, round, node);
    const reaches = (from: number, to: number): boolean =>
      isIn(from) &&
      isIn(to) &&
      sideOf(faults, round, from) === sideOf(faults, round, to) &&
      !isLost(faults, round, 0, from, to);
    const heard = neighborsIn(sample).map((others, i) => others.filter((j) => reaches(j, i)));
    const trained = models.map((x, i) => (x + targets[i]) / 2);
    models = rule(trained, heard).map((x, i) => (isIn(i) ? x : models[i]));
    expect(range(size).map((i) => nodes[round - 1]?.[i]?.model[0])).toEqual(
      models.map((x, i) => (isIn(i) ? expect.closeTo(x, 10) : undefined)),
    );
  }
}

test("under all faults at once, gossip drops the terms of the messages that it misses", () =>
  forAll(graphs, 10, (sample) => {
    const degrees = neighborsIn(sample).map(({ length }) => length);
    return expectToFollow(sample, { type: "gossip" }, (y, heard) =>
      y.map((own, i) => own + total(heard[i].map((j) => (y[j] - own) / (1 + Math.max(degrees[i], degrees[j]))))),
    );
  }));

test.each([
  ["initial", (sum: number, _count: number, size: number) => sum / size],
  ["self", (sum: number, count: number, size: number, own: number) => (sum + (size - count) * own) / size],
  [undefined, (sum: number, count: number) => sum / count],
])("under the same faults, RelaySGD with missing: %s takes a missed message as empty", (missing, average) =>
  forAll(trees, 8, (sample) => {
    // The values in each message that a node received in the round before, by sender.
    let inboxes = range(sample.size).map(() => new Map<number, number[]>());
    return expectToFollow(sample, { type: "relaysgd", missing }, (y, heard) => {
      const message = (from: number, to: number): number[] => [
        y[from],
        ...[...inboxes[from]].flatMap(([sender, values]) => (sender === to ? [] : values)),
      ];
      inboxes = heard.map((senders, to) => new Map(senders.map((from) => [from, message(from, to)])));
      return y.map((own, i) => {
        const values = [own, ...[...inboxes[i].values()].flat()];
        return average(total(values), values.length, sample.size, own);
      });
    });
  }),
);

test("one seed takes the same clients out of the same rounds for every algorithm", async () => {
  const world = { ...pulls(range(8)), rounds: 10, network: { ...network, messageLoss: 0, partitions: [] } };
  const attendance = async (algorithm: string): Promise<string[]> => {
    const { log } = await logged({ ...world, devices: { dropout: 0.2 }, algorithm });
    return log.flatMap(({ round, client, outcome }) => (outcome === "used" ? [`${round}:${client}`] : [])).sort();
  };
  const expected = await attendance("fedavg");
  expect(expected.length).toBeGreaterThan(30);
  expect(expected.length).toBeLessThan(60);
  for (const algorithm of ["gossip", "all-reduce", "relaysgd", "moshpit", "push-sum"])
    expect(await attendance(algorithm)).toEqual(expected);
});

describe("all-reduce on nodes that jump to 0, 2, 4 and 10", () => {
  const world = { ...pulls([0, 2, 4, 10], 1), algorithm: "all-reduce", rounds: 3 };

  test("averages each side of a partition, and all once it heals", async () => {
    const result = await run({ ...world, network: { partitions: [{ untilRound: 2, nodes: [0, 1] }] } });
    expect(column(result, "consensus")).toEqual([9, 9, 0]);
  });

  test("scores only the members", async () => {
    const churn = { joins: [{ round: 2, nodes: [3] }], leaves: [{ round: 3, nodes: [0, 1] }] };
    const result = await run({ ...world, network: churn });
    expect(column(result, "participants")).toEqual([3, 4, 2]);
    // They agree on 2, 4 and 7, and the optimum of all four is 4.
    expect(column(result, "squaredDistance")).toEqual(near([4, 0, 9]));
  });

  test("waits while every device is off, and ends with the reason when none returns", async () => {
    const availability = trace([
      [0, 5, 6],
      [1, 5, 6],
      [2, 20, 21],
      [3, 0, 0],
    ]);
    const result = await run({ ...world, devices: { ...speeds([1, 1, 1, 1]), availability } });
    expect(column(result, "simulatedSeconds")).toEqual([6, 21]);
    expect(column(result, "participants")).toEqual([2, 1]);
    expect(result.summary.warnings).toEqual([expect.stringMatching(/no node is ever available from second 21/)]);
  });
});

test("under message loss, gossip agrees on a wrong value, and meanDrift says by how much", async () => {
  const starts = [[1], [5], [-2], [8]];
  const world = { clients: 4, rounds: 200, objective: "consensus", algorithm: { type: "gossip" } };
  const { summary, model } = await run({ ...world, network: { messageLoss: 0.3 } });
  const start = await run({ ...world, rounds: 0 });
  expect(summary.metrics.consensus).toBeLessThan(1e-20);
  expect(summary.metrics.meanDrift).toBeGreaterThan(1e-4);
  expect(summary.metrics.meanDrift).toBeCloseTo((model!.x.values[0] - start.model!.x.values[0]) ** 2, 12);

  const { nodes } = await run({ ...world, network: { sitOut: 0.3 } }, {}, { starts });
  expect(meanOf(nodes[199].filter(Boolean).map(({ model }) => model[0]))).toBeCloseTo(3, 9);
});

describe("on uneven quadratics,", () => {
  const endOf = async (algorithm: string, faults: Mapping) => {
    const local = { optimizer: { type: "sgd", lr: 0.2 } };
    const world = { clients: 5, rounds: 600, objective: "random-quadratics", local, evaluate: { every: 600 } };
    return (await run({ ...world, algorithm, network: faults })).summary;
  };

  test.each(["d2", "exact-diffusion", "gradient-tracking"])(
    "%s finds the optimum despite sit-outs, and agrees on a wrong value under loss",
    async (algorithm) => {
      expect((await endOf(algorithm, { sitOut: 0.05 })).metrics.squaredDistance).toBeLessThan(1e-15);
      const { consensus, suboptimality } = (await endOf(algorithm, { messageLoss: 0.05 })).metrics;
      expect(consensus).toBeLessThan(1e-15);
      expect(suboptimality).toBeGreaterThan(1e-4);
    },
  );

  test("loss makes push-sum diverge, as its warning says", async () => {
    expect((await endOf("push-sum", { messageLoss: 0.1 })).status).toBe("diverged");
  });
});

test.each(["gossip", "relaysgd", "push-sum", "all-reduce", "moshpit", "ad-psgd"])(
  "%s leaves its models alone when every turn fails",
  async (algorithm) => {
    const { metrics } = await run({ ...blobs([4, 4, 4, 4]), algorithm, devices: { dropout: 1 }, rounds: 2 });
    expect(metrics[2]).toMatchObject({ digest: metrics[0].digest, bytes: 0, examplesProcessed: 0 });
  },
);
