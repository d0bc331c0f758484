import { readFileSync } from "node:fs";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";
import { run, type Experiment } from "../../src";
import { packageRoot } from "../../src/shared/files";

const runOf = (experiment: object) => run(experiment as Experiment, { workers: 0, onEvent() {} });

describe("batch norm under server Adam", () => {
  const server = { type: "adam", lr: 0.01 };

  test("sets the statistics to the clients' weighted mean, without the optimizer", async () => {
    // Contiguous ranges give one client [1, 3, 8] and the other [10, 20], each as one batch.
    const examples = { x: [1, 3, 8, 10, 20], y: [0, 1, 0, 1, 0] };
    const { model } = await runOf({
      clients: 2,
      rounds: 1,
      data: { source: { type: "arrays", shape: [1], train: examples, test: examples }, partition: "contiguous" },
      model: { type: "layers", layers: [{ type: "batch-norm", momentum: 0.5 }, "dense"] },
      local: { batchSize: "full" },
      algorithm: { type: "fedavg", cohort: 2, server },
    });
    expect(model!["0.running_mean"].values[0]).toBeCloseTo((3 * (4 / 2) + 2 * (15 / 2)) / 5, 5);
    expect(model!["0.running_var"].values[0]).toBeCloseTo((3 * ((1 + 13) / 2) + 2 * ((1 + 50) / 2)) / 5, 5);
    // Adam's first step moves a parameter by its rate.
    expect(Math.abs(model!["0.weight"].values[0] - 1)).toBeCloseTo(server.lr, 5);
  });

  test("learns the shipped images, and its variances stay positive", async () => {
    const { status, summary, model } = await runOf({
      clients: 60,
      rounds: 25,
      data: { source: "fashion-mnist-small", partition: { type: "dirichlet", alpha: 1 } },
      model: { type: "layers", layers: ["flatten", { type: "dense", units: 32 }, "batch-norm", "relu", "dense"] },
      local: { batchSize: 20, optimizer: { type: "sgd", lr: 0.05 } },
      algorithm: { type: "fedavg", cohort: 10, server },
    });
    expect(status).toBe("completed");
    expect(summary.metrics.testAccuracy).toBeGreaterThan(0.6);
    expect(Math.min(...model!["2.running_var"].values)).toBeGreaterThan(0);
  });
});

/** The first rows of a shipped split at half the resolution, which is a quarter of the work. */
function halved(split: string, rows: number) {
  const read = (kind: string) =>
    gunzipSync(readFileSync(join(packageRoot, `datasets/fashion-mnist-small/${split}-${kind}-ubyte.gz`)));
  const pixels = read("images-idx3").subarray(16);
  const x = Float32Array.from(
    { length: rows * 14 * 14 },
    (_, i) => pixels[56 * Math.floor(i / 14) + 2 * (i % 14)] / 255,
  );
  return { x, y: [...read("labels-idx1").subarray(8, 8 + rows)] };
}

test("ResNet-20 learns the shipped images", async () => {
  const source = { type: "arrays", shape: [1, 14, 14], train: halved("train", 2000), test: halved("t10k", 300) };
  const { metrics } = await runOf({
    clients: 1,
    rounds: 1,
    data: { source, normalize: true },
    model: "resnet-20",
    local: { batchSize: 8, optimizer: { type: "adam", lr: 0.001 } },
    algorithm: "fedavg",
  });
  expect(metrics[0].testAccuracy).toBeLessThan(0.2);
  expect(metrics[1].testAccuracy).toBeGreaterThan(0.5);
}, 60_000);
