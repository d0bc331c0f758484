import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { decodeSafetensors } from "../../src/shared/safetensors";
import { blobs, logged, pulls, range } from "./harness";
import { run } from "../support/library";

const stored = (...path: string[]): number[] =>
  [...decodeSafetensors(readFileSync(join(...path)), "").values()].flatMap((tensor) => [...tensor.values()]);

describe.each([
  // Both nodes take a turn in a round, and the error of 8 halves.
  ["fedavg", 64],
  ["gossip", 22],
  [{ type: "fedbuff", buffer: 2, arrivals: { type: "concurrency", clients: 2 } }, 64],
])("%j stops", (algorithm, bytes) => {
  const world = { ...pulls([8, 8]), algorithm, rounds: 20, devices: { secondsPerExample: 0.1 } };

  test.each([
    [{}, "rounds", 20],
    [{ passes: 2.5 }, "passes", 3],
    // Ten times 0.1 rounds to just below 1.
    [{ simulatedSeconds: 1 }, "simulatedSeconds", 10],
    [{ simulatedSeconds: 1.01 }, "simulatedSeconds", 11],
    [{ bytes: 4 * bytes }, "bytes", 4],
    [{ target: { squaredDistance: 1 } }, "target", 3],
    [{ target: { squaredDistance: 1, trainLoss: 0.2 }, passes: 9 }, "target", 5],
  ])("under %j by %s after %i rounds, and evaluates the last", async (stop, stoppedBy, round) => {
    const evaluate = { every: "target" in stop ? 1 : 7 };
    expect((await run({ ...world, stop, evaluate })).summary).toMatchObject({
      stoppedBy,
      round,
      metrics: { round },
    });
  });
});

test("a target is seen at the next evaluation", async () => {
  const stop = { target: { squaredDistance: 1 } };
  const { metrics } = await run({ ...pulls([8]), algorithm: "fedavg", rounds: 20, stop, evaluate: { every: 2 } });
  expect(metrics.map(({ round }) => round)).toEqual([0, 2, 4]);
});

test("an accuracy target is met from below", async () => {
  const stop = { target: { testAccuracy: 0.6 } };
  const { metrics } = await run({ ...blobs([30, 30, 30]), algorithm: "fedavg", rounds: 100, stop });
  expect(metrics.findIndex(({ testAccuracy }) => testAccuracy! >= 0.6)).toBe(metrics.length - 1);
  expect(metrics.length).toBeGreaterThan(1);
});

describe("a run that overshoots 8 by way of 4, 9.6, 13.84 and 14.736", () => {
  const algorithm = { type: "fedavg", server: { type: "sgd", momentum: 0.9 } };
  const world = { ...pulls([8]), algorithm, rounds: 20, stop: { patience: 2 } };

  test("runs out of patience, and keeps its best, its last and every round's model", async () => {
    const { summary, out } = await logged({ ...world, save: { everyRound: true } });
    expect(summary).toMatchObject({ stoppedBy: "patience", round: 4, best: { metric: "suboptimality", round: 2 } });
    const models = readdirSync(join(out, "models")).flatMap((name) => stored(out, "models", name));
    expect(models).toEqual([0, 4, 9.6, 13.84, 14.736].map((x) => expect.closeTo(x, 9)));
    expect([stored(out, "best.safetensors"), stored(out, "model.safetensors")]).toEqual([[models[2]], [models[4]]]);
  });

  test("can watch another metric", async () => {
    // A round's training loss is that of the model before it.
    const { summary } = await run({ ...world, evaluate: { every: 1, best: "trainLoss" } });
    expect(summary).toMatchObject({ round: 5, best: { metric: "trainLoss", round: 3 } });
  });
});

test("the best model is picked on validation rows where there are any", async () => {
  const world = blobs([30, 30]);
  const data = { ...(world.data as object), validation: 0.2 };
  const { summary, metrics } = await run({ ...world, data, algorithm: "fedavg", rounds: 10 });
  const accuracies = metrics.map(({ validationAccuracy }) => validationAccuracy!);
  expect(summary.best).toMatchObject({
    metric: "deployedValidationAccuracy",
    round: accuracies.indexOf(Math.max(...accuracies)),
  });
});

test("every round's model of a decentralized run is the nodes' mean", async () => {
  const { out } = await logged({ ...pulls([0, 4, 20]), algorithm: "gossip", rounds: 3, save: { everyRound: true } });
  const models = readdirSync(join(out, "models")).flatMap((name) => stored(out, "models", name));
  expect(models).toEqual(range(4).map((round) => expect.closeTo(8 - 8 / 2 ** round, 9)));
});
