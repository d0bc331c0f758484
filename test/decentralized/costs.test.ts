/** Seconds and bytes, worked out by hand. A message is 1 byte, plus 2 and the contents for each part below 256 bytes. */
import { pack } from "msgpackr";
import { column, fileWith, logged, mbps, near, pulls, range, speeds } from "../algorithms/harness";
import { inspect, run } from "../support/library";

/** Twelve float64 values: 96 bytes. Every link carries 100 bytes a second, after half a second. A step takes 2 s. */
const world = {
  clients: 4,
  rounds: 3,
  objective: { type: "points", dimensions: 12 },
  devices: { secondsPerExample: 2, uploadMbps: mbps(100) },
  network: { latencySeconds: 0.5 },
  evaluate: { every: 1 },
};
const lengthOf = (...parts: number[]): number => pack(parts.map((bytes) => Buffer.alloc(bytes))).length;
const [whole, counted, double, quarter] = [lengthOf(96), lengthOf(96, 8), lengthOf(96, 96), lengthOf(24)];
const halfCounted = lengthOf(48, 8);
/** One node sends these bytes at once. */
const send = (bytes: number): number => 0.5 + bytes / 100;

test.each([
  // The method, and for one round its bytes, the bytes to and from the busiest node, and its seconds.
  [{ type: "gossip" }, 8 * whole, 4 * whole, 2 + send(2 * whole)],
  [{ type: "gossip", topology: "star" }, 6 * whole, 6 * whole, 2 + send(3 * whole)],
  [{ type: "gossip", topology: "star", overlap: true }, 6 * whole, 6 * whole, send(3 * whole)],
  [{ type: "quasi-global-momentum" }, 8 * whole, 4 * whole, 2 + send(2 * whole)],
  [{ type: "d2", topology: "chain" }, 6 * whole, 4 * whole, 2 + send(2 * whole)],
  [{ type: "exact-diffusion", topology: "complete" }, 12 * whole, 6 * whole, 2 + send(3 * whole)],
  [{ type: "gradient-tracking" }, 8 * double, 4 * double, 2 + send(2 * double)],
  [{ type: "push-sum" }, 4 * counted, 2 * counted, 2 + send(counted)],
  [{ type: "push-sum", exchanges: 2 }, 8 * counted, 4 * counted, 2 + 2 * send(counted)],
  [{ type: "push-sum", overlap: true }, 4 * counted, 2 * counted, 2],
  [{ type: "relaysgd" }, 6 * counted, 6 * counted, 2 + send(3 * counted)],
  [{ type: "relaysgd", overlap: true }, 6 * counted, 6 * counted, send(3 * counted)],
  // Node 1 is the hub of one tree and a leaf of the other.
  [{ type: "relaysgd", topology: "double-binary-tree" }, 12 * halfCounted, 8 * halfCounted, 2 + send(4 * halfCounted)],
  [{ type: "relaysum-grad", topology: "chain" }, 6 * counted, 4 * counted, 2 + send(2 * counted)],
  [{ type: "relaysum-mix", topology: "chain" }, 6 * counted, 4 * counted, send(2 * counted)],
  [{ type: "all-reduce" }, 24 * quarter, 12 * quarter, 2 + 6 * send(quarter)],
  [{ type: "all-reduce", overlap: true }, 24 * quarter, 12 * quarter, 6 * send(quarter)],
  // Up two levels, down one to a single child, and down one to two children.
  [{ type: "all-reduce", collective: "tree" }, 6 * whole, 4 * whole, 2 + 3 * send(whole) + send(2 * whole)],
  [{ type: "moshpit" }, 8 * lengthOf(48), 4 * lengthOf(48), 2 + 2 * send(lengthOf(48))],
])("%j sends %i bytes a round, as inspect foretells", async (algorithm, bytes, busiest, seconds) => {
  const result = await run({ ...world, algorithm });
  expect(column(result, "bytes")).toEqual([bytes, 2 * bytes, 3 * bytes]);
  expect(column(result, "maxNodeBytes")).toEqual([busiest, 2 * busiest, 3 * busiest]);
  expect(column(result, "simulatedSeconds")).toEqual(near([seconds, 2 * seconds, 3 * seconds]));
  expect(column(result, "examplesProcessed")).toEqual([4, 8, 12]);
  expect((await inspect({ ...world, algorithm })).bytesPerRound).toBe(bytes);
});

test("a hub's downlink is shared among the messages that it receives", async () => {
  const devices = { downloadMbps: mbps(100) };
  const result = await run({ ...world, devices, algorithm: { type: "gossip", topology: "star" }, rounds: 1 });
  expect(column(result, "simulatedSeconds")).toEqual(near([send(3 * whole)]));
});

test("a round waits for the last message, which need not come from the slowest node", async () => {
  const devices = { file: fileWith(`secondsPerExample,uploadMbps\n5,${mbps(99)}\n3,${mbps(11)}\n1,${mbps(99)}\n`) };
  const result = await run({ ...pulls([0, 0, 0]), devices, algorithm: "gossip", rounds: 1 });
  expect(column(result, "simulatedSeconds")).toEqual(near([5 + 22 / 99]));
  const chain = await run({ ...pulls([0, 0, 0]), devices, algorithm: "gradient-tracking", rounds: 1 });
  expect(column(chain, "simulatedSeconds")).toEqual(near([3 + 42 / 11]));
});

test("a lost gossip message costs what any other does, and nothing is sent to a node that is away", async () => {
  const lossy = await run({ ...world, algorithm: "gossip", network: { messageLoss: 0.5 } });
  expect(column(lossy, "bytes")).toEqual([8, 16, 24].map((messages) => messages * whole));
  const shrunk = await run({ ...world, algorithm: "gossip", network: { leaves: [{ round: 2, nodes: [0] }] } });
  expect(column(shrunk, "bytes")).toEqual([8, 12, 16].map((messages) => messages * whole));
});

test.each([{ type: "all-reduce" }, { type: "all-reduce", collective: "tree" }, { type: "moshpit" }])(
  "%j sends lost messages again, for the same model at 1 / (1 - loss) times the bytes",
  async (algorithm) => {
    const long = { ...world, algorithm, rounds: 400, evaluate: { every: 400 } };
    const perfect = (await run(long)).summary.metrics;
    const lossy = (await run({ ...long, network: { ...world.network, messageLoss: 0.2 } })).summary.metrics;
    expect(lossy.digest).toBe(perfect.digest);
    expect(lossy.bytes / perfect.bytes).toBeCloseTo(1.25, 1);
    expect(lossy.simulatedSeconds).toBeGreaterThan(1.1 * perfect.simulatedSeconds);
  },
);

test("the log holds each node's turn", async () => {
  const { log } = await logged({ ...pulls([2, 4]), devices: speeds([1, 3]), algorithm: "gossip", rounds: 2 });
  // The steps lead to 1 and 2, so round 2 starts from 1.5.
  expect(log).toEqual(
    range(4).map((i) => ({
      round: [1, 1, 2, 2][i],
      client: i % 2,
      rows: 1,
      loss: [2, 8, 0.125, 3.125][i],
      start: [0, 0, 3, 3][i],
      end: [1, 3, 4, 6][i],
      bytes: 11,
      outcome: "used",
    })),
  );
});
