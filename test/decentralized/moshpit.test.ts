import { column, meanOf, mbps, near, pulls, range, speeds, type Mapping } from "../algorithms/harness";
import { run } from "../support/library";

async function roundsToAgree(clients: number, algorithm: Mapping, seed: number, sitOut = 0): Promise<number> {
  const { summary } = await run({
    seed,
    clients,
    rounds: 50,
    objective: "consensus",
    algorithm: { type: "moshpit", ...algorithm },
    network: { sitOut },
    evaluate: { every: 1 },
    stop: { target: { consensus: 1e-9 } },
  });
  expect(summary.metrics.meanDrift).toBeLessThan(1e-28);
  return summary.round;
}

test.each([
  [1024, 0, 2],
  [900, 0, 5],
  [900, 0.01, 6],
  [768, 0.005, 6],
  [512, 0, 6.8],
])("%i nodes in groups of 32 that sit out with chance %d agree in about %d rounds", async (clients, sitOut, rounds) => {
  const counts: number[] = [];
  for (const seed of range(4)) counts.push(await roundsToAgree(clients, { groupSize: 32 }, seed, sitOut));
  expect(Math.abs(meanOf(counts) - rounds)).toBeLessThanOrEqual(1);
});

test.each([
  [8, 1],
  [2, 5],
  [4, 3],
  [16, 2],
])("a full grid of side %i is exact after its %i dimensions, and no sooner", async (groupSize, dimensions) => {
  const algorithm = { type: "moshpit", groupSize, dimensions };
  const experiment = { clients: groupSize ** dimensions, objective: "consensus", evaluate: { every: 1 } };
  const { metrics } = await run({ ...experiment, algorithm, rounds: dimensions });
  expect(metrics[dimensions].consensus).toBeLessThan(1e-30);
  expect(metrics[dimensions - 1].consensus).toBeGreaterThan(1e-6);
});

describe("declarations under one key, made at 1, 2, 10 and 20 seconds,", () => {
  const world = { ...pulls([0, 4, 8, 12], 1), devices: speeds([1, 2, 10, 20]), rounds: 1 };
  const withExpiry = (expirySeconds?: number) =>
    run({ ...world, algorithm: { type: "moshpit", groupSize: 4, dimensions: 1, expirySeconds } });

  test("form one group if they never expire", async () => {
    expect(column(await withExpiry(), "consensus")).toEqual([0]);
  });

  test("leave the late nodes with their own models if they last 3 seconds", async () => {
    // The models are 2, 2, 8 and 12.
    expect(column(await withExpiry(3), "consensus")).toEqual([(16 + 16 + 4 + 36) / 4]);
  });

  test("keep a short group waiting until the oldest expires", async () => {
    const algorithm = { type: "moshpit", groupSize: 8, dimensions: 1, expirySeconds: 30, collective: "tree" };
    const result = await run({ ...world, devices: { ...world.devices, downloadMbps: mbps(11) }, algorithm });
    // The root takes 2 s for its two children's messages, and each of the other three hops takes 1 s.
    expect(column(result, "simulatedSeconds")).toEqual(near([31 + 5]));
  });
});

test("a grid with a key for every node is refused", () =>
  expect(roundsToAgree(16, { groupSize: 4, dimensions: 3 }, 0)).rejects.toThrow(
    /InputError.*none ever finds a partner/,
  ));
