/** Tracking the drift makes nodes train beside their models, so it shows whether training in place changes anything. */
import { blobs } from "../algorithms/harness";
import { run } from "../support/library";

const world = { ...blobs([5, 9, 4, 7, 6]), rounds: 4, network: { sitOut: 0.2 } };
const local = { steps: 2, batchSize: 3, optimizer: { type: "sgd", lr: 0.1 } };

describe.each([
  { type: "relaysgd", topology: "binary-tree" },
  { type: "relaysgd", topology: "double-binary-tree", overlap: true },
  { type: "gossip", topology: "ring" },
  { type: "all-reduce" },
])("%j", (algorithm) => {
  test.each([
    { local },
    { local: { ...local, optimizer: "adam" } },
    { local: { ...local, lrRule: "armijo" } },
    { local: { ...local, groups: [{ clients: [1], proximal: 0.5 }] } },
    { attack: { type: "sign-flip", fraction: 0.4 } },
    { privacy: { clipNorm: 0.1, noiseMultiplier: 1 } },
  ])("gives the same bits in place and apart with %j", async (more) => {
    const digestWith = async (drift: boolean) =>
      (await run({ ...world, ...more, algorithm, evaluate: { drift } })).digest;
    expect(await digestWith(false)).toBe(await digestWith(true));
  });
});
