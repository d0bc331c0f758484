/** A synchronous round's seconds and bytes, by hand. A model of one float64 is 11 bytes, and a report of it 21. */
import { blobs, column, largestGap, logged, mbps, meanOf, near, pulls, range } from "../algorithms/harness";
import { speeds, trace, weightsOf, type LoggedTurn, type Mapping } from "../algorithms/harness";
import { inspect, run } from "../support/library";

const endsOf = (log: LoggedTurn[]): unknown[] => log.map(({ end, outcome }) => [Number(end.toFixed(9)), outcome]);
const inOrder = (options: Mapping = {}): Mapping => ({ type: "fedavg", selection: "sequential", ...options });

test.each([
  ["fedavg", 11, 21],
  ["scaffold", 21, 31],
])("a turn of %s lasts its download, its training and its upload", async (algorithm, down, up) => {
  const devices = { ...speeds([2, 5]), downloadMbps: mbps(10), uploadMbps: mbps(4) };
  const experiment = { ...pulls([1, 2]), algorithm, devices, network: { latencySeconds: 0.25 }, rounds: 2 };
  const { metrics } = await run(experiment);
  expect(metrics[2]).toMatchObject({
    simulatedSeconds: expect.closeTo(2 * (0.25 + down / 10 + 5 + 0.25 + up / 4), 9),
    bytesDown: 4 * down,
    bytesUp: 4 * up,
    bytes: 4 * (down + up),
    maxNodeBytes: 4 * (down + up),
    examplesProcessed: 4,
  });
  expect((await inspect(experiment)).bytesPerRound).toBe(2 * (down + up));
});

test("training time goes by the rows of all passes", async () => {
  const world = { ...blobs([3, 10]), algorithm: inOrder(), devices: { secondsPerExample: 1 }, rounds: 1 };
  const secondsWith = async (local: Mapping) => (await logged({ ...world, local })).log.map(({ end }) => end);
  expect(await secondsWith({ epochs: 2, batchSize: 4 })).toEqual([6, 20]);
  expect(await secondsWith({ steps: 4, batchSize: 4 })).toEqual([12, 14]);
});

test("the server's bandwidth is shared among the transfers in progress", async () => {
  const network = { serverMbps: mbps(1) };
  const { log } = await logged({ ...pulls([0, 0]), algorithm: inOrder(), devices: speeds([1, 8]), network, rounds: 1 });
  // Both downloads end at 22. The first upload has the link from 23 to 30, and shares it for its other 14 bytes.
  expect(endsOf(log)).toEqual([
    [30 + 28, "used"],
    [30 + 28 + 7, "used"],
  ]);
});

describe("clients that jump to 1, 2, 3 and 10 in 4, 1, 2 and 8 seconds", () => {
  const play = (options: Mapping, more: Mapping = {}) =>
    logged({
      ...pulls([1, 2, 3, 10], 1),
      devices: speeds([4, 1, 2, 8]),
      algorithm: inOrder(options),
      rounds: 1,
      ...more,
    });

  test.each([
    [{}, 8, 4, "used used used used"],
    [{ cohort: 2, overSelection: 1.5 }, 2, 2.5, "late used used"],
    [{ deadline: { seconds: 3 } }, 3, 2.5, "late used used late"],
    [{ deadline: { seconds: 4 } }, 4, 2, "used used used late"],
    [{ deadline: { seconds: 9 } }, 8, 4, "used used used used"],
    [{ deadline: { seconds: 0.5 } }, 0.5, 0, "late late late late"],
    [{ deadline: { seconds: 0.5, minReports: 2 } }, 2, 2.5, "late used used late"],
  ])("close a round with %j after %d seconds at %d", async (options, seconds, model, outcomes) => {
    const result = await play(options);
    expect(column(result, "simulatedSeconds")).toEqual([seconds]);
    expect(weightsOf(result)).toEqual(near([model]));
    expect(result.log.map(({ outcome }) => outcome).join(" ")).toBe(outcomes);
    expect(column(result, "bytes")).toEqual([11 * result.log.length + 21 * result.summary.metrics.reports!]);
  });

  test("lose a turn when the device goes off, and are not asked while it is off", async () => {
    const availability = trace([
      [0, 0, 3],
      [1, 0, 1],
      [1, 50, 60],
      [2, 1, 2],
      [3, 0, 0],
    ]);
    const { log } = await play({}, { devices: { ...speeds([4, 1, 2, 8]), availability }, rounds: 2 });
    expect(log.map(({ round, client, start, end, outcome }) => [round, client, start, end, outcome])).toEqual([
      [1, 0, 0, 3, "offline"],
      [1, 1, 0, 1, "used"],
      [2, 1, 50, 51, "used"],
    ]);
  });
});

test("rounding does not make a turn of 3 × 0.1 seconds miss a deadline of 0.3", async () => {
  const algorithm = inOrder({ deadline: { seconds: 0.3 } });
  const result = await run({ ...blobs([3]), devices: { secondsPerExample: 0.1 }, algorithm, rounds: 50 });
  expect(column(result, "reports")).toEqual(Array(50).fill(1));
});

test.each([
  [0.5, 8],
  [0.8, 8],
  [0.9, 12],
  [2.1, 24],
])(
  "at a deadline of %d seconds a client sends %i rows of work, weighted by its distinct rows",
  async (seconds, rows) => {
    const local = { epochs: 2, batchSize: 4, shuffle: false, optimizer: { type: "sgd", lr: 0.1 } };
    const world = { ...blobs([20]), local, devices: { secondsPerExample: 0.1 }, rounds: 1 };
    const cut = await logged({
      ...world,
      algorithm: inOrder({ reduction: "sum", deadline: { seconds, late: "partial" } }),
    });
    expect(cut.log).toMatchObject([{ rows, end: expect.closeTo(rows / 10, 9), outcome: "used" }]);
    const short = await run({
      ...world,
      local: { ...local, epochs: undefined, steps: rows / 4 },
      algorithm: inOrder({ server: { type: "sgd", lr: Math.min(rows, 20) } }),
    });
    expect(largestGap(weightsOf(cut), weightsOf(short))).toBeLessThan(1e-5);
  },
);

describe("among 2,000 turns", () => {
  const world = { clients: 2000, objective: "points", algorithm: "fedavg", rounds: 1 };

  test("drop-outs fail anywhere in their training, and send nothing", async () => {
    const { log } = await logged({ ...world, devices: { secondsPerExample: 1, dropout: 0.3 } });
    const dropped = log.filter(({ outcome }) => outcome === "dropped");
    expect([dropped.length / 2000, meanOf(dropped.map(({ end }) => end))]).toEqual(near([0.3, 0.5], 1));
    expect(new Set(dropped.map(({ bytes }) => bytes))).toEqual(new Set([11]));
  });

  test("models and reports are lost alike, and paid for", async () => {
    const { log, summary } = await logged({ ...world, network: { messageLoss: 0.3 } });
    const count = (outcome: string, bytes: number): number =>
      log.filter((turn) => turn.outcome === outcome && turn.bytes === bytes).length;
    const counts = [count("lost", 11), count("lost", 32), count("used", 32)];
    expect(counts.map((n) => n / 2000)).toEqual(near([0.3, 0.21, 0.49], 1));
    expect(summary.metrics).toMatchObject({ bytesDown: 22_000, bytesUp: 21 * (2000 - counts[0]), reports: counts[2] });
  });

  test("a client keeps its device from round to round", async () => {
    const devices = { secondsPerExample: { type: "log-normal", median: 2, sigma: 1 } };
    const { log } = await logged({ ...world, clients: 1000, algorithm: inOrder(), devices, rounds: 2 });
    const seconds = log.map(({ start, end }) => end - start);
    expect(largestGap(seconds.slice(0, 1000), seconds.slice(1000))).toBeLessThan(1e-9);
    expect(meanOf(range(1000).map((client) => Number(seconds[client] < 2)))).toBeCloseTo(0.5, 1);
  });
});
