import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { blobs, column, logged, meanOf, near, pulls, range, speeds, total } from "../algorithms/harness";
import { run } from "../support/library";
import { trace, weightsOf, type Mapping } from "../algorithms/harness";

const concurrency = (clients: number): Mapping => ({ type: "concurrency", clients });

describe("clients that jump to 2 and 10, in 2 and 5 seconds,", () => {
  const play = (algorithm: Mapping, rounds: number) =>
    logged({
      ...pulls([2, 10], 1),
      devices: speeds([2, 5]),
      algorithm: { arrivals: concurrency(2), ...algorithm },
      rounds,
    });

  // Client 0 brings the model to 2 at 2 s and leaves it there at 4 s. At 5 s client 1 reports 10 - 0, two steps late.
  test.each([
    [{}, 12],
    [{ staleness: { type: "polynomial", exponent: 2 } }, 2 + 10 / 9],
    [{ staleness: { type: "threshold", cutoff: 1, after: 0.25 } }, 4.5],
    [{ staleness: { type: "threshold", cutoff: 2, after: 0.25 } }, 12],
    [{ maxStaleness: 2 }, 12],
    [{ type: "fedasync", staleness: { type: "polynomial", exponent: 1 } }, 2 + 10 / 3],
    [{ type: "fedasync", staleness: { type: "polynomial", exponent: 1 }, direction: "model" }, 2 + 8 / 3],
  ])("weigh a stale report under %j", async (options, model) => {
    const result = await play("type" in options ? options : { type: "fedbuff", buffer: 1, ...options }, 3);
    expect(weightsOf(result)).toEqual(near([model]));
    expect(column(result, "simulatedSeconds")).toEqual([2, 4, 5]);
    expect(column(result, "maxStaleness")).toEqual([0, 0, 2]);
    expect(column(result, "meanStaleness")).toEqual([0, 0, 2 / 3]);
    expect(column(result, "concurrency")).toEqual([2, 2, 2]);
  });

  test("drop a report that is too stale, and pay for it", async () => {
    const result = await play({ type: "fedbuff", buffer: 1, maxStaleness: 1 }, 3);
    expect(result.log.map(({ outcome }) => outcome)).toEqual(["used", "used", "stale", "used"]);
    expect(result.summary.metrics).toMatchObject({ simulatedSeconds: 6, bytesUp: 4 * 21, bytesDown: 5 * 11 });
    expect(weightsOf(result)).toEqual([2]);
  });

  test.each([
    [{ buffer: 3 }, [5, 10], [3, 3]],
    [{ timerSeconds: 4 }, [4, 8, 12], [2, 3, 3]],
    // The rings at 1.5 s and 7.5 s find a report or run again.
    [{ timerSeconds: 1.5 }, [3, 4.5, 6, 9], [1, 1, 2, 1]],
    [{ timerSeconds: 3, buffer: 2 }, [3, 5, 8], [1, 2, 2]],
  ])("step under %j at %j", async (trigger, moments, reports) => {
    const result = await play({ type: "fedbuff", ...trigger }, moments.length);
    expect(column(result, "simulatedSeconds")).toEqual(moments);
    expect(column(result, "reports")).toEqual(reports);
  });

  test("stop when each has had its turns", async () => {
    const { log, summary } = await play({ type: "fedbuff", buffer: 1, maxParticipations: 2 }, 100);
    expect(log.map(({ client }) => client)).toEqual([0, 0, 1, 1]);
    expect(summary).toMatchObject({ stoppedBy: "clients", warnings: [expect.stringMatching(/maxParticipations/)] });
  });
});

describe("arrivals", () => {
  const world = { clients: 200, objective: "points", evaluate: { every: 1 } };
  const play = (arrivals: Mapping, more: Mapping, options: Mapping = {}) =>
    logged({ ...world, algorithm: { type: "fedasync", arrivals, ...options }, ...more });

  test("at a constant rate go to the clients in turn, even to one in flight", async () => {
    const more = { clients: 2, rounds: 5, devices: { secondsPerExample: 3 } };
    const { log } = await play({ type: "constant", rate: 2 }, more, { selection: "sequential" });
    expect(log.map(({ client, start }) => [client, start])).toEqual(range(5).map((k) => [k % 2, (k + 1) / 2]));
  });

  test("that find no idle client are lost", async () => {
    const { log } = await play({ type: "constant", rate: 1 }, { clients: 1, rounds: 3, devices: speeds([2.5]) });
    expect(log.map(({ start }) => start)).toEqual([1, 4, 7]);
  });

  test("of a Poisson process have exponential gaps, and keep rate × duration clients in flight", async () => {
    const result = await play({ type: "poisson", rate: 4 }, { rounds: 1500, devices: { secondsPerExample: 5 } });
    const gaps = result.log.slice(1).map(({ start }, i) => start - result.log[i].start);
    expect([4 * meanOf(gaps), meanOf(gaps.map((gap) => Number(gap > 1 / 4)))]).toEqual(near([1, Math.exp(-1)], 1));
    for (const name of ["concurrency", "meanStaleness"] as const)
      expect(Math.abs(result.summary.metrics[name]! - 20.5)).toBeLessThan(2);
  });

  test("at a fixed concurrency never start a client in flight", async () => {
    const devices = { secondsPerExample: { type: "exponential", mean: 1 }, dropout: 0.2 };
    const result = await play(concurrency(4), { clients: 6, rounds: 200, devices });
    expect(new Set(column(result, "concurrency"))).toEqual(new Set([4]));
    const free = new Map<number, number>();
    for (const { client, start, end } of result.log.toSorted((a, b) => a.start - b.start)) {
      expect(start).toBeGreaterThanOrEqual(free.get(client) ?? 0);
      free.set(client, end);
    }
    expect(free.size).toBe(6);
  });

  test("wait for a client to come on", async () => {
    const devices = { secondsPerExample: 1, availability: trace([[0, 7, 9]], 10) };
    const { log } = await play(concurrency(1), { clients: 1, rounds: 4, devices });
    expect(log.map(({ start }) => start)).toEqual([7, 8, 17, 18]);
  });
});

describe("at one instant, however its decimals round,", () => {
  test.each([
    [10, 0.3],
    [3, 1],
    [100, 0.03],
  ])("a report comes before a start (rate %d, %d seconds a turn)", async (rate, secondsPerExample) => {
    const algorithm = { type: "fedasync", arrivals: { type: "constant", rate } };
    const result = await run({ ...pulls(range(3)), algorithm, devices: { secondsPerExample }, rounds: 200 });
    expect(result.summary.metrics).toMatchObject({ maxStaleness: 2, meanStaleness: (0 + 1 + 198 * 2) / 200 });
    expect(column(result, "simulatedSeconds")).toEqual(near(range(200).map((k) => (k + 4) / rate)));
  });

  test("reports keep the order of their starts", async () => {
    const algorithm = { type: "fedasync", arrivals: concurrency(2) };
    const { log } = await logged({ ...pulls([0, 0]), algorithm, devices: speeds([0.7, 2.1]), rounds: 80 });
    expect(log.map(({ client }) => client).join("")).toBe("0010".repeat(20));
  });

  test("a report comes before the timer", async () => {
    const algorithm = { type: "fedbuff", timerSeconds: 0.3, arrivals: concurrency(1) };
    const result = await run({ ...pulls([1]), algorithm, devices: speeds([0.1]), rounds: 100 });
    expect(column(result, "reports")).toEqual(Array(100).fill(3));
  });

  test("turns that take no time do not stall the run", async () => {
    const algorithm = { type: "fedbuff", buffer: 3, arrivals: concurrency(4) };
    const { summary } = await run({ ...pulls(range(5)), algorithm, rounds: 50 });
    expect(summary).toMatchObject({ round: 50, metrics: { simulatedSeconds: 0 }, warnings: [expect.any(String)] });
  });
});

test("only the models that clients in flight started from are kept", async () => {
  const { out } = await logged({
    clients: 10,
    rounds: 300,
    objective: { type: "points", dimensions: 5000 },
    algorithm: { type: "fedasync", arrivals: concurrency(3) },
    devices: { secondsPerExample: { type: "log-normal", median: 1, sigma: 2 } },
  });
  const sizes = readdirSync(join(out, "checkpoints")).map((name) => statSync(join(out, "checkpoints", name)).size);
  // Beside those three, a checkpoint holds the global model, its copy for the next clients, and the best one.
  expect(total(sizes) / sizes.length / 40_000).toBeLessThan(6.5);
});

test("workers that run rounds ahead give the same bits and the same log", async () => {
  const experiment = {
    ...blobs(range(12).map((client) => 4 + client)),
    model: { type: "mlp", hidden: [5], personal: ["2"] },
    algorithm: { type: "fedbuff", buffer: 2, arrivals: { type: "poisson", rate: 1 }, staleness: "polynomial" },
    devices: { secondsPerExample: { type: "log-normal", median: 0.5, sigma: 1 }, dropout: 0.1 },
    network: { messageLoss: 0.1, serverMbps: 0.01 },
    rounds: 40,
  };
  const [inline, threaded] = [await logged(experiment), await logged(experiment, { workers: 3, stateMemoryMb: 0 })];
  expect(Math.max(...column(inline, "maxStaleness"))).toBeGreaterThan(2);
  expect([threaded.metrics, threaded.log]).toEqual([inline.metrics, inline.log]);
});
