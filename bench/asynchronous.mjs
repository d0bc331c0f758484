// Times asynchronous runs of a 784-200-200-10 network on one worker and on two, without their start-up.
import { run } from "../dist/index.js";

const arrivals = { type: "concurrency", clients: 100 };
const world = {
  clients: 1000,
  data: { source: "fashion-mnist", partition: "iid" },
  model: { type: "mlp", hidden: [200, 200] },
  local: { epochs: 1, batchSize: 10, optimizer: { type: "sgd", lr: 0.05 } },
  devices: { secondsPerExample: { type: "log-normal", median: 0.05, sigma: 0.8 } },
  evaluate: { every: 1_000_000 },
};
const cases = [
  { rounds: 500, algorithm: { type: "fedbuff", buffer: 10, arrivals, staleness: "polynomial" } },
  { rounds: 5000, algorithm: { type: "fedasync", arrivals, staleness: "polynomial" } },
];

async function time(experiment, workers) {
  let [first, last] = [0, 0];
  const onEvent = ({ type }) => {
    if (type === "start") first = performance.now();
    if (type === "round") last = performance.now();
  };
  const { digest } = await run(experiment, { workers, onEvent });
  return { seconds: (last - first) / 1000, digest };
}

for (const options of cases) {
  const [one, two] = [await time({ ...world, ...options }, 1), await time({ ...world, ...options }, 2)];
  if (one.digest !== two.digest) throw new Error(`${options.algorithm.type} gave other bits on two workers.`);
  console.log(
    `${options.algorithm.type}: ${one.seconds.toFixed(2)} s on one worker, ${two.seconds.toFixed(2)} s on two, ` +
      `${(one.seconds / two.seconds).toFixed(2)} times as fast`,
  );
}
