import fc from "fast-check";
import { blobs, column, logged, total, type Mapping } from "./harness";

const oneOf = <T>(...values: T[]): fc.Arbitrary<T> => fc.constantFrom(...values);
const spread = { type: "log-normal", median: 0.1, sigma: 1 };

const worlds = fc.record({
  seed: fc.nat(1000),
  devices: fc.record({
    secondsPerExample: oneOf<unknown>(0.1, spread),
    uploadMbps: oneOf<unknown>(undefined, 0.01, spread),
    dropout: oneOf(0, 0.3),
    availability: oneOf<unknown>(
      "always",
      { type: "periodic", periodSeconds: 7, onFraction: 0.5 },
      { type: "random", meanOnSeconds: 4, meanOffSeconds: 9 },
    ),
  }),
  network: fc.record({
    latencySeconds: oneOf<unknown>(0, spread),
    serverMbps: oneOf(undefined, 0.005),
    messageLoss: oneOf(0, 0.2),
    sitOut: oneOf(0, 0.4),
    joins: oneOf([], [{ round: 3, fraction: 0.5 }]),
    leaves: oneOf([], [{ round: 5, fraction: 0.3 }]),
    partitions: oneOf([], [{ fromRound: 2, untilRound: 4, fraction: 0.5 }], [{ untilRound: 2, fraction: 1 }]),
  }),
});

const ROUNDS = 8;

test.each<Mapping>([
  { type: "fedavg", cohort: 3, overSelection: 1.5, deadline: { seconds: 1, minReports: 1 } },
  { type: "scaffold", cohort: 4, selection: "round-robin", deadline: { seconds: 0.6, late: "partial" } },
  { type: "fedbuff", buffer: 3, timerSeconds: 2, arrivals: { type: "concurrency", clients: 4 }, maxStaleness: 2 },
  { type: "fedasync", arrivals: { type: "poisson", rate: 2 } },
  { type: "moshpit", expirySeconds: 0.5 },
  { type: "relaysgd" },
  { type: "ad-psgd" },
])("in any world, %j runs every round, and its log agrees with its totals", (algorithm) =>
  fc.assert(
    fc.asyncProperty(worlds, async (world) => {
      const result = await logged({ ...blobs([3, 5, 8, 8, 12, 20]), ...world, algorithm, rounds: ROUNDS });
      const { log, metrics, summary } = result;
      expect(summary).toMatchObject({ status: "completed", round: ROUNDS });
      const moments = column(result, "simulatedSeconds");
      expect(moments).toEqual(moments.toSorted((a, b) => a - b));
      expect(total(column(result, "participants"))).toBe(log.length);

      const idleFrom = new Map<number, number>();
      for (const { round, client, start, end } of log) {
        expect(start).toBeGreaterThanOrEqual((idleFrom.get(client) ?? 0) - 1e-9);
        expect(end).toBeGreaterThanOrEqual(Math.max(start, metrics[round - 1].simulatedSeconds) - 1e-9);
        expect(end).toBeLessThanOrEqual(metrics[round].simulatedSeconds + 1e-9);
        idleFrom.set(client, end);
      }

      // Turns in flight have been charged, and are not yet in the log.
      const unlogged = summary.metrics.bytes - total(log.map(({ bytes }) => bytes));
      if ("arrivals" in algorithm) expect(unlogged).toBeGreaterThanOrEqual(0);
      else expect(unlogged).toBe(0);
    }),
    { seed: 5, numRuns: 10, endOnFailure: true },
  ),
);
