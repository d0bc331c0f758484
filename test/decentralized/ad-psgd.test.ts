import { column, logged, mbps, near, pulls, range, speeds, trace, weightsOf } from "../algorithms/harness";
import { run } from "../support/library";

test("a node averages with its neighbour, and then adds the step from its older model", async () => {
  const result = await logged({ ...pulls([4, 8]), devices: speeds([2, 3]), algorithm: "ad-psgd", rounds: 2 });
  // At 2 s node 0 adds 2 to (0, 0). At 3 s node 1 adds 4 to (1, 1). At 4 s node 0 adds (4 - 2) / 2 to (3, 3).
  // At 6 s node 1, which started earlier, adds (8 - 5) / 2 to (3.5, 3.5).
  expect(result.log.map(({ client, end }) => [client, end])).toEqual([
    [0, 2],
    [1, 3],
    [0, 4],
    [1, 6],
  ]);
  expect(column(result, "consensus")).toEqual([2 ** 2, 0.75 ** 2]);
  expect(weightsOf(result)).toEqual([4.25]);
});

test("a turn lasts its training and one exchange of models", async () => {
  const devices = { secondsPerExample: 2, uploadMbps: mbps(11) };
  const network = { latencySeconds: 0.5 };
  const result = await run({ ...pulls([4, 8]), devices, network, algorithm: "ad-psgd", rounds: 2 });
  expect(column(result, "simulatedSeconds")).toEqual(near([3.5, 7]));
  expect(column(result, "bytes")).toEqual([44, 88]);
});

test("a fast node does not wait for a slow one, and turns that end together keep the order of their starts", async () => {
  const { log } = await logged({ ...pulls([0, 0]), devices: speeds([0.7, 2.1]), algorithm: "ad-psgd", rounds: 4 });
  expect(log.map(({ client }) => client)).toEqual([0, 0, 1, 0, 0, 0, 1, 0]);
});

test("a turn is lost when its device goes off, and nobody averages with that node meanwhile", async () => {
  const availability = trace([
    [0, 0, 100],
    [1, 0, 1],
    [1, 5, 100],
  ]);
  const devices = { secondsPerExample: 2, availability };
  const { log } = await logged({ ...pulls([4, 8]), devices, algorithm: "ad-psgd", rounds: 3 });
  expect(log.slice(0, 5).map(({ client, start, end, outcome, bytes }) => [client, start, end, outcome, bytes])).toEqual(
    [
      [1, 0, 1, "offline", 0],
      [0, 0, 2, "used", 0],
      [0, 2, 4, "used", 0],
      [0, 4, 6, "used", 22],
      [1, 5, 7, "used", 22],
    ],
  );
});

test("a turn that fails ends where it would in a federated run", async () => {
  const world = { ...pulls([4, 8]), devices: { secondsPerExample: 2, dropout: 1 }, rounds: 1 };
  const [pairwise, federated] = [
    await logged({ ...world, algorithm: "ad-psgd" }),
    await logged({ ...world, algorithm: "fedavg" }),
  ];
  expect(pairwise.log[0].end).toBe(Math.min(...federated.log.map(({ end }) => end)));
});

test("pairs keep the mean under loss and sit-outs, and agree on it", async () => {
  const { summary } = await run({
    clients: 6,
    rounds: 200,
    objective: "consensus",
    algorithm: "ad-psgd",
    devices: speeds(range(6).map((node) => 1 + node / 7)),
    network: { messageLoss: 0.2, sitOut: 0.1 },
  });
  expect(summary.metrics.consensus).toBeLessThan(1e-20);
  expect(summary.metrics.meanDrift).toBeLessThan(1e-28);
});
