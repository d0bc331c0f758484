import { blobs, column, meanOf, near, range, type Mapping } from "./harness";
import { run } from "../support/library";

/**
 * Regression on inputs of zero, so the model is its bias b, and a row of target t has the loss (b - t)². All rows of a
 * client have one target, which makes it immaterial which of them are held out. A step at rate 0.25 halves the error.
 */
function constants(targets: number[], data: Mapping, more: Mapping = {}): Mapping {
  const client = targets.flatMap((_, id) => range(4 + 2 * id).map(() => id));
  const train = { x: client.map(() => [0]), y: client.map((id) => targets[id]), client };
  return {
    data: { source: { type: "arrays", train, test: { x: [[0], [0]], y: [1, 3] } }, task: "regression", ...data },
    model: "linear",
    local: { batchSize: "full", optimizer: { type: "sgd", lr: 0.25 } },
    algorithm: { type: "fedavg", weighting: "uniform" },
    rounds: 1,
    ...more,
  };
}

async function scored(experiment: Mapping) {
  const { model, summary } = await run(experiment);
  return { bias: model!["0.bias"].values[0], row: summary.metrics as unknown as Record<string, number> };
}

const statistics = (row: Record<string, number>, prefix: string): number[] =>
  ["Mean", "LowerQuartile", "Median", "UpperQuartile", "Worst"].map((name) => row[prefix + name]);

test("held-out rows give the mean, quartiles and worst over clients, before and after fine-tuning", async () => {
  const targets = [3, 9, 5, 4];
  const { bias, row } = await scored(constants(targets, { holdout: 0.5 }, { evaluate: { fineTune: { epochs: 2 } } }));
  const [a, b, c, d] = targets.map((target) => (bias - target) ** 2).sort((p, q) => p - q);
  const expected = [(a + b + c + d) / 4, a + 0.75 * (b - a), (b + c) / 2, c + 0.25 * (d - c), d];
  expect(statistics(row, "clientLoss")).toEqual(near(expected, 4));
  expect(statistics(row, "fineTunedLoss")).toEqual(
    near(
      expected.map((loss) => loss / 16),
      4,
    ),
  );
  expect([row.testLoss]).toEqual(near([((bias - 1) ** 2 + (bias - 3) ** 2) / 2], 5));
  expect(row.examplesProcessed).toBe(2 + 3 + 4 + 5);
});

test("unseen clients never train, and are scored apart", async () => {
  const evaluate = { fineTune: { lr: 0.125 } };
  const { bias, row } = await scored(
    constants([2, 4, 10], { holdout: 0.5, unseenClients: 1 }, { evaluate, rounds: 40 }),
  );
  expect([bias, row.clientLossMean, row.unseenLossMean]).toEqual(near([3, 1, 49], 4));
  expect([row.unseenFineTunedLossMean]).toEqual(near([49 * 0.75 ** 2], 4));
});

test("a node is scored with its own model, and an unseen client with the mean", async () => {
  const apart = { algorithm: "gossip", network: { messageLoss: 1 }, rounds: 40 };
  const { row } = await scored(constants([2, 4, 10], { holdout: 0.5, unseenClients: 1 }, apart));
  // The nodes hold 2 and 4, and the test targets are 1 and 3.
  expect([row.clientLossWorst, row.unseenLossMean, row.testLoss, row.deployedLoss]).toEqual(near([0, 49, 2, 3], 4));
});

test("validation rows are scored and never trained on", async () => {
  const { bias, row } = await scored(constants([5, 5, 5, 5], { validation: 0.25 }));
  expect([row.validationLoss]).toEqual(near([(bias - 5) ** 2], 5));
  expect(row.examplesProcessed).toBe(21);
});

test("a sample of the clients can stand for all", async () => {
  const { row } = await scored(constants([3, 9, 5, 4], { holdout: 0.5 }, { evaluate: { clients: 1 } }));
  expect(new Set(statistics(row, "clientLoss")).size).toBe(1);
});

test("the worst accuracy is the lowest", async () => {
  // Every input is the same, so the model names the commonest class, which only client 2 lacks.
  const client = range(24).map((row) => row % 3);
  const train = { x: client.map(() => [1]), y: client.map((id) => Number(id === 2)), client };
  const data = { source: { type: "arrays", train, test: { x: [[1], [1]], y: [0, 1] } }, holdout: 0.25 };
  const local = { optimizer: { type: "sgd", lr: 0.5 } };
  const world = { data, model: "linear", local, rounds: 30, evaluate: { fineTune: { epochs: 10 } } };
  const { row } = await scored({ ...world, algorithm: "fedavg" });
  expect(statistics(row, "clientAccuracy")).toEqual(near([2 / 3, 0.5, 1, 1, 0]));
  expect(row).toMatchObject({ fineTunedAccuracyWorst: 1, testAccuracy: 0.5, deployedAccuracy: 0.5 });
});

test("deployed accuracy is the mean over the nodes' own models", async () => {
  const apart = { ...blobs([8, 8, 8]), algorithm: "gossip", rounds: 10 };
  const own: number[] = [];
  for (const node of range(3)) {
    const network = { leaves: [{ round: 1, nodes: range(3).toSpliced(node, 1) }] };
    own.push((await run({ ...apart, network })).summary.metrics.testAccuracy!);
  }
  const { summary } = await run({ ...apart, network: { messageLoss: 1 } });
  expect(new Set(own).size).toBeGreaterThan(1);
  expect(summary.metrics).toMatchObject({
    deployedAccuracy: expect.closeTo(meanOf(own), 12),
    worstNodeAccuracy: Math.min(...own),
  });
});

test.each(["fedavg", "relaysgd", "ad-psgd"])("evaluating changes nothing that %s trains", async (algorithm) => {
  const world = blobs([9, 12, 15]);
  const experiment = { ...world, data: { ...(world.data as object), holdout: 0.3 }, algorithm, rounds: 6 };
  const watched = await run({ ...experiment, evaluate: { every: 1, fineTune: {} } });
  expect(column(watched, "round")).toHaveLength(6);
  expect((await run({ ...experiment, evaluate: { every: 100 } })).digest).toBe(watched.digest);
});
