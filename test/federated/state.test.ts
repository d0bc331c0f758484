import { blobs, column, fileWith, freshPath, near, pulls, range, weightsOf } from "../algorithms/harness";
import { run } from "../support/library";

const world = { ...blobs(range(9).map((client) => 5 + client)), rounds: 12 };

test.each([
  { algorithm: { type: "scaffold", cohort: 4 } },
  { algorithm: { type: "scaffold", cohort: 12, selection: { type: "uniform", replacement: true } } },
  { algorithm: { type: "fedavg", cohort: 4 }, model: { type: "mlp", hidden: [5], personal: ["2"] } },
])("client state that spills to disk gives the same bits under %j", async (options) => {
  const { metrics } = await run({ ...world, ...options });
  // The second budget holds two or three clients.
  for (const stateMemoryMb of [0, 0.0004])
    expect((await run({ ...world, ...options }, { stateMemoryMb })).metrics).toEqual(metrics);
});

test("a billion clients have state only once they have trained", async () => {
  const data = { ...(blobs([20]).data as object), partition: { type: "resample", examples: 3 } };
  const { summary } = await run({ ...world, data, clients: 1e9, algorithm: { type: "scaffold", cohort: 20 } });
  expect(summary).toMatchObject({ status: "completed", metrics: { examplesProcessed: 12 * 20 * 3 } });
});

test("a cohort whose states cannot fit in memory is refused before it starts", () => {
  const data = { ...(blobs([20]).data as object), partition: { type: "resample", examples: 3 } };
  const huge = { data, clients: 1e7, model: { type: "mlp", hidden: [100_000] }, algorithm: "scaffold" };
  return expect(run({ ...world, ...huge })).rejects.toThrow(/InputError.*algorithm.cohort.*GB under scaffold/);
});

describe("personal tensors", () => {
  const personal = { ...world, model: { type: "mlp", hidden: [5], personal: ["2"] }, algorithm: "fedavg" };

  test("are never sent", async () => {
    // The first layer's 25 float32 values, and three bytes of framing.
    expect(column(await run({ ...personal, rounds: 1 }), "bytesDown")).toEqual([9 * 103]);
  });

  test("stay with their client from turn to turn, as they do with a node", async () => {
    const local = { epochs: 1, batchSize: 4, optimizer: { type: "sgd", lr: 0.1 } };
    const federated = await run({ ...personal, local, algorithm: { type: "fedavg", weighting: "uniform" } });
    const nodes = await run({ ...personal, local, algorithm: "all-reduce" });
    expect(weightsOf(federated)).toEqual(near(weightsOf(nodes), 5));
    expect(column(federated, "deployedLoss")).toEqual(near(column(nodes, "deployedLoss"), 5));
    expect(federated.summary.metrics.deployedLoss).not.toBeCloseTo(federated.summary.metrics.testLoss!, 3);
  });
});

test("shared batch-norm statistics are averaged by weight, and never given to the server's optimizer", async () => {
  const train = { x: [[1], [3], [10], [10], [10], [14]], y: [0, 1, 0, 1, 0, 1], client: [0, 0, 1, 1, 1, 1] };
  const { model } = await run({
    data: { source: { type: "arrays", train, test: { x: train.x, y: train.y } } },
    model: { type: "layers", layers: ["batch-norm", { type: "dense", units: 2 }] },
    algorithm: { type: "fedavg", server: { type: "adam", lr: 5 } },
    rounds: 1,
  });
  // One batch each moves the statistics a tenth of the way to the means 2 and 11, and the variances 2 and 4.
  expect([model!["0.running_mean"].values[0], model!["0.running_var"].values[0]]).toEqual(near([0.8, 0.9 + 1 / 3], 6));
});

test("a method's server memory lasts from step to step, and costs no bytes", async () => {
  const plugin = `
    import { defineFederated } from "fedloom/plugin";
    export default defineFederated({
      name: "summing",
      options: {},
      serverMemory: ["total"],
      step({ memory, gradient, model }) {
        memory.total[0] += gradient[0];
        model[0] -= memory.total[0];
      },
    });`;
  const experiment = { ...pulls([8]), plugins: [fileWith(plugin, ".ts")], algorithm: "summing", rounds: 3 };
  const result = await run(experiment, { out: freshPath() });
  // The steps are 4, 2 and -1, so the model moves by 4, 6 and 5.
  expect(weightsOf(result)).toEqual([15]);
  expect(column(result, "bytesDown")).toEqual([11, 22, 33]);
});
