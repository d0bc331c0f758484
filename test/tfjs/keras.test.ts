/**
 * The fixtures hold what Keras 3.15 saved in an HDF5 file (its model_config, weight names and weights), laid out as a
 * model.json, and what it predicted for six random rows.
 */
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { batch, file, open, prepare, randomData } from "./helpers";

const fixture = (...parts: string[]) => join(__dirname, "fixtures", ...parts);

test.each([
  ["convolutional", [1, 6, 6]],
  ["functional", [4]],
  ["recurrent", [5]],
])("a %s model from Keras 3 predicts as it did there", async (name, shape) => {
  const { x, probabilities } = JSON.parse(readFileSync(fixture(name, "expected.json"), "utf8"));
  const data = randomData(shape);
  data.train.x.set(x.flat(3));
  const { engine, model } = await open(fixture(name), data);
  for (const row of batch.rows) {
    const { loss } = engine.score(model, data.train, Int32Array.of(row));
    expect(Math.exp(-loss)).toBeCloseTo(probabilities[row][data.train.y[row]], 5);
  }
});

test("Keras's L2 regularizer adds no L1 term", async () => {
  const topology = JSON.parse(readFileSync(fixture("functional", "model.json"), "utf8")).modelTopology;
  const without = JSON.stringify(topology, (key, value) => (key === "kernel_regularizer" ? null : value));
  const plain = await open(file("plain.json", without), randomData([4]));
  const { engine, model, initial } = await open(file("l2.json", JSON.stringify(topology)), randomData([4]));
  const penalty = engine.loss(model, batch) - plain.engine.loss(model, batch);
  expect(penalty).toBeCloseTo(0.01 * Math.hypot(...initial["dense_1.kernel"]) ** 2, 5);
});

test.each([
  ['"groups":1', '"groups":2', /layer conv2d has groups: 2/],
  ['"relu"', '"hard_sigmoid"', /layer conv2d has activation: "hard_sigmoid"/],
])("an option that TensorFlow.js would misread is refused: %s as %s", async (from, to, message) => {
  const { modelTopology } = JSON.parse(readFileSync(fixture("convolutional", "model.json"), "utf8"));
  const path = file("misread.json", JSON.stringify(modelTopology).replace(from, to));
  await expect(prepare(path, randomData([1, 6, 6]))).rejects.toThrow(message);
});
