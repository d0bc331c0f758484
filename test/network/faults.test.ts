import { buildFaults, isActive, isLost, isMember, networkSchema, SERVER, sideOf } from "../../src/network/faults";
import { contextOf, range, shareOf } from "./helpers";

const faultsOf = (spec: unknown, nodes = 10, seed = 1) =>
  buildFaults(networkSchema.parse(spec), nodes, contextOf(seed));

test("latency and bandwidth are no faults", () => {
  const faults = faultsOf({ latencySeconds: 1, serverMbps: 1 });
  expect([faults.any, isActive(faults, 1, 0), sideOf(faults, 1, 0), isLost(faults, 1, 0, 0, 1)]).toEqual([
    false,
    true,
    0,
    false,
  ]);
});

test("a loss is drawn anew for each round, exchange, direction and attempt", () => {
  const faults = faultsOf({ messageLoss: 0.3 });
  const lost = (i: number) => isLost(faults, 1, 0, i, SERVER);
  expect(shareOf(5000, lost)).toBeCloseTo(0.3, 1);
  for (const other of [
    (i: number) => isLost(faults, 2, 0, i, SERVER),
    (i: number) => isLost(faults, 1, 1, i, SERVER),
    (i: number) => isLost(faults, 1, 0, SERVER, i),
    (i: number) => isLost(faults, 1, 0, i, SERVER, 1),
  ]) {
    expect(shareOf(5000, (i) => lost(i) && other(i))).toBeCloseTo(0.09, 1);
  }
});

test("losses follow the seed, whichever other faults are on", () => {
  const losses = (spec: object, seed: number) => {
    const faults = faultsOf({ messageLoss: 0.5, ...spec }, 64, seed);
    return range(64).map((i) => isLost(faults, 1, 0, i, 0));
  };
  expect(losses({ sitOut: 0.5, leaves: [{ round: 2, fraction: 0.5 }] }, 1)).toEqual(losses({}, 1));
  expect(losses({}, 2)).not.toEqual(losses({}, 1));
});

test("a node sits its share of the rounds out and stays a member", () => {
  const faults = faultsOf({ sitOut: 0.2 });
  expect(shareOf(5000, (round) => isActive(faults, round + 1, 3))).toBeCloseTo(0.8, 1);
  expect(shareOf(100, (round) => isMember(faults, round, 3))).toBe(1);
});

test("a node is a member from the round it joins to the round before it leaves", () => {
  const faults = faultsOf({ joins: [{ round: 3, nodes: [7, 2] }], leaves: [{ round: 5, nodes: [2, 4] }] });
  const rounds = (node: number) => range(7).filter((round) => isMember(faults, round, node));
  expect([2, 4, 7, 0].map(rounds)).toEqual([[3, 4], [0, 1, 2, 3, 4], [3, 4, 5, 6], range(7)]);
});

const churn = {
  joins: [{ round: 5, fraction: 0.2 }],
  leaves: [
    { round: 8, fraction: 0.5 },
    { round: 3, fraction: 0.4 },
  ],
};

test("fractions add up exactly, and only members leave", () => {
  const faults = faultsOf(churn, 50);
  const members = [0, 3, 5, 8].map((round) => shareOf(50, (node) => isMember(faults, round, node)));
  expect(members).toEqual([0.8, 0.4, 0.6, 0.1]);
});

test("a billion clients get the same shares without a list", () => {
  const faults = faultsOf({ ...churn, partitions: [{ fraction: 0.3 }] }, 1e9);
  const members = [0, 3, 5, 8].map((round) => shareOf(4000, (i) => isMember(faults, round, i * 250_000)));
  expect(members).toEqual([0.8, 0.4, 0.6, 0.1].map((share) => expect.closeTo(share, 1)));
  expect(shareOf(4000, (i) => sideOf(faults, 1, i * 250_000) !== 0)).toBeCloseTo(0.3, 1);
  expect(faults.leaves.nodes).toHaveLength(0);
  expect([isActive(faults, 9, SERVER), sideOf(faults, 1, SERVER)]).toEqual([true, 0]);
});

test("overlapping partitions cut the network into all their parts, and heal after their last round", () => {
  const partitions = [
    { fromRound: 2, untilRound: 3, nodes: [1, 2] },
    { fromRound: 3, untilRound: 4, nodes: [2, 3] },
  ];
  const faults = faultsOf({ partitions }, 4);
  const groups = (round: number) => {
    const sides = range(4).map((node) => sideOf(faults, round, node));
    return sides.map((side) => sides.indexOf(side)).join("");
  };
  expect([1, 2, 3, 4, 5].map(groups)).toEqual(["0000", "0110", "0123", "0022", "0000"]);
});

test.each([
  [{ leaves: [{ round: 2, nodes: [10] }] }, /no node 10/],
  [{ leaves: [{ round: 2 }] }, /either nodes/],
  [{ leaves: [{ round: 2, fraction: 1 }] }, /every node out of round 2/],
  [{ joins: [{ round: 2, nodes: range(10) }] }, /every node out of round 1/],
  [{ leaves: [2, 3].map((round) => ({ round, fraction: 0.6 })) }, /too few nodes/],
  [{ leaves: [2, 3].map((round) => ({ round, nodes: [1] })) }, /rounds 2 and 3/],
  [{ leaves: [{ round: 2, nodes: [1] }], joins: [{ round: 4, nodes: [1] }] }, /for good/],
  [{ partitions: [{ fromRound: 5, untilRound: 4, fraction: 0.5 }] }, /before fromRound/],
])("%j is refused with the cause", (spec, message) => {
  expect(() => faultsOf(spec)).toThrow(message);
});
