/** What clients and the server compute, against closed forms, PyTorch 2.13 and other methods. */
import { rateFactor, scheduleSchema } from "../../src/algorithms/optimizers/schedules";
import { blobs, column, largestGap, logged, near, pulls, range, total } from "../algorithms/harness";
import { run } from "../support/library";
import { weightsOf, type Mapping } from "../algorithms/harness";

const finalOf = async (experiment: Mapping): Promise<number[]> => weightsOf(await run(experiment));

describe("identities", () => {
  const fullBatch = { local: { steps: 1, batchSize: "full", optimizer: { type: "sgd", lr: 0.5 } }, rounds: 20 };
  const world = blobs(Array(8).fill(10));

  test("FedAvg with everyone and one full-batch step is gradient descent, and all-reduce", async () => {
    const federated = await finalOf({ ...world, ...fullBatch, algorithm: "fedavg" });
    const pooled = { ...world, clients: 1, data: { ...(world.data as Mapping), partition: "iid" } };
    expect(largestGap(federated, await finalOf({ ...pooled, ...fullBatch, algorithm: "fedavg" }))).toBeLessThan(1e-5);
    expect(largestGap(federated, await finalOf({ ...world, ...fullBatch, algorithm: "all-reduce" }))).toBeLessThan(
      1e-5,
    );
    expect(largestGap(federated, await finalOf({ ...world, algorithm: "fedavg", rounds: 0 }))).toBeGreaterThan(0.1);
  });

  test.each([{}, { latencySeconds: 0.07, serverMbps: 0.013 }])(
    "FedBuff with equal durations and concurrency = buffer = cohort is FedAvg, on the network %j",
    async (network) => {
      const timed = { ...world, rounds: 20, devices: { secondsPerExample: 0.01 }, network };
      const arrivals = { type: "concurrency", clients: 4 };
      const buffered = await run({
        ...timed,
        algorithm: { type: "fedbuff", buffer: 4, arrivals, selection: "sequential" },
      });
      const rounds = await run({ ...timed, algorithm: { type: "fedavg", cohort: 4, selection: "sequential" } });
      expect(largestGap(weightsOf(buffered), weightsOf(rounds))).toBeLessThan(1e-5);
      for (const cost of ["simulatedSeconds", "bytes", "examplesProcessed"] as const)
        expect(column(buffered, cost)).toEqual(near(column(rounds, cost)));
    },
  );
});

describe("SCAFFOLD", () => {
  test.each([10, 4])("reaches the optimum where FedAvg's local steps stall, with a cohort of %i", async (cohort) => {
    const gapOf = async (type: string): Promise<number> => {
      const { summary } = await run({
        clients: 10,
        rounds: 300,
        objective: "random-quadratics",
        local: { steps: 10, optimizer: { type: "sgd", lr: 0.1 } },
        algorithm: { type, cohort },
        evaluate: { every: 300 },
      });
      return summary.metrics.suboptimality!;
    };
    expect(await gapOf("scaffold")).toBeLessThan(1e-20);
    expect(await gapOf("fedavg")).toBeGreaterThan(1e-4);
  });

  test("follows option II of its paper", async () => {
    const targets = [4, -2, 7];
    let [x, c] = [0, 0];
    const own = [0, 0, 0];
    for (const cohort of [[0, 1], [2], [0, 1], [2]]) {
      const ends = cohort.map((i) => range(3).reduce((y) => y - 0.2 * (y - targets[i] - own[i] + c), x));
      const changes = ends.map((y) => (x - y) / (3 * 0.2) - c);
      cohort.forEach((i, k) => (own[i] += changes[k]));
      [x, c] = [total(ends) / ends.length, c + total(changes) / 3];
    }
    const local = { steps: 3, optimizer: { type: "sgd", lr: 0.2 } };
    const algorithm = { type: "scaffold", cohort: 2, selection: "sequential" };
    expect(await finalOf({ ...pulls(targets), local, algorithm, rounds: 4 })).toEqual(near([x]));
  });
});

test.each([
  ["yogi", 0.9, (v: number, square: number) => v - 0.01 * square * Math.sign(v - square)],
  ["adagrad", 0, (v: number, square: number) => v + square],
])("the server's %s follows Reddi et al.", async (type, beta1, track) => {
  const tau = 0.05;
  let [x, m, v] = [0, 0, tau ** 2];
  for (let round = 0; round < 15; round++) {
    const step = (1 - x) / 2;
    [m, v] = [beta1 * m + (1 - beta1) * step, track(v, step ** 2)];
    x += (0.3 * m) / (Math.sqrt(v) + tau);
  }
  const algorithm = { type: "fedavg", server: { type, lr: 0.3, eps: tau } };
  expect(await finalOf({ ...pulls([1]), algorithm, rounds: 15 })).toEqual(near([x]));
});

test.each([
  ["lars", 0.1 * 2],
  ["lamb", 0.1],
])("%s takes a plain step from a model of norm zero", async (type, step) => {
  const algorithm = { type: "fedavg", server: { type, lr: 0.1 } };
  expect(await finalOf({ ...pulls([4]), algorithm, rounds: 1 })).toEqual(near([step], 7));
});

test.each([
  [{ type: "adam" }, 1.693915072577591],
  [{ type: "adamw" }, 1.5916060744060372],
  [{ type: "sgd", momentum: 0.9, nesterov: true }, 2.047539125530096],
])("six steps of %j end where PyTorch's do, in one turn of a client or six of a node", async (options, end) => {
  const optimizer = { ...options, lr: 0.3, weightDecay: 0.1 };
  const client = { local: { steps: 6, optimizer }, algorithm: "fedavg", rounds: 1 };
  const node = { local: { steps: 1, optimizer }, algorithm: "gossip", rounds: 6 };
  for (const way of [client, node]) expect(await finalOf({ ...pulls([2]), ...way })).toEqual(near([end], 12));
});

describe("weighting", () => {
  const sizes = [3, 9, 40];
  const world = { ...blobs(sizes), rounds: 1 };
  const alone = (client: number): Promise<number[]> =>
    finalOf({
      ...world,
      algorithm: "fedavg",
      network: { leaves: [{ round: 1, nodes: range(3).toSpliced(client, 1) }] },
    });

  test.each([
    ["examples", "mean", sizes],
    ["uniform", "sum", [1, 1, 1]],
    ["sqrt", "mean", sizes.map(Math.sqrt)],
    ["log10", "sum", sizes.map((rows) => Math.log10(1 + rows))],
  ])(
    "by %s with the reduction %s combines what each client would reach alone",
    async (weighting, reduction, weights) => {
      const start = await finalOf({ ...world, algorithm: "fedavg", rounds: 0 });
      const ends = [await alone(0), await alone(1), await alone(2)];
      const divisor = reduction === "mean" ? total(weights) : 1;
      const expected = start.map((x, i) => x + total(weights.map((w, client) => w * (ends[client][i] - x))) / divisor);
      const algorithm = { type: "fedavg", weighting, reduction };
      expect(largestGap(await finalOf({ ...world, algorithm }), expected)).toBeLessThan(1e-6);
    },
  );
});

describe("schedules", () => {
  const oneCycle = [0.04, 0.52, 1, 0.950484632, 0.811745654, 0.611262022, 0.388741978, 0.188258346, 0.049519368, 4e-6];

  test.each([
    [{ type: "warm-up", warmupRounds: 4 }, [0.25, 0.5, 0.75, 1, 1]],
    [{ type: "step", everyRounds: 2, factor: 0.5 }, [1, 1, 0.5, 0.5, 0.25]],
    [{ type: "step", afterRounds: [3, 4], warmupRounds: 2 }, [0.5, 1, 1, 0.1, 0.01, 0.01]],
    [{ type: "cosine", rounds: 6, warmupRounds: 3 }, [1 / 3, 2 / 3, 1, 1, 0.75, 0.25, 0, 0]],
    // PyTorch's CosineAnnealingLR and OneCycleLR.
    [{ type: "cosine", rounds: 10, finalFactor: 0.1 }, [1, 0.977975432, 0.914057648, 0.814503364, 0.689057648, 0.55]],
    [{ type: "one-cycle", rounds: 10 }, oneCycle],
  ])("%j", (schedule, factors) => {
    expect(factors.map((_, done) => rateFactor(scheduleSchema.parse(schedule), done + 1))).toEqual(near(factors, 8));
  });

  test("act on clients, nodes and the server alike, over the run's rounds", async () => {
    const optimizer = { type: "sgd", lr: 0.5, schedule: "cosine" };
    const expected = near([1 - (1 - 0.5) * (1 - 0.375) * (1 - 0.125)]);
    for (const algorithm of ["fedavg", "gossip", "ad-psgd"])
      expect(await finalOf({ ...pulls([1]), local: { optimizer }, algorithm, rounds: 3 })).toEqual(expected);
    const algorithm = { type: "fedavg", server: optimizer };
    expect(await finalOf({ ...pulls([1], 1), algorithm, rounds: 3 })).toEqual(expected);
  });
});

describe("groups", () => {
  test("replace the settings of the clients that they list", async () => {
    const groups = [
      { clients: [1], steps: 2 },
      { clients: [2], optimizer: { type: "sgd", lr: 1 } },
    ];
    const local = { optimizer: { type: "sgd", lr: 0.5 }, groups };
    expect(await finalOf({ ...pulls([8, 8, 8]), local, algorithm: "fedavg", rounds: 1 })).toEqual([(4 + 6 + 8) / 3]);
  });

  test("take their fractions of the clients, the same ones in every round", async () => {
    const groups = [
      { fraction: 0.2, steps: 2 },
      { fraction: 0.3, steps: 3 },
    ];
    const algorithm = { type: "fedavg", selection: "sequential" };
    const { log } = await logged({ clients: 1000, objective: "points", local: { groups }, algorithm, rounds: 2 });
    const rows = log.map((turn) => turn.rows);
    expect(rows.slice(1000)).toEqual(rows.slice(0, 1000));
    expect([1, 2, 3].map((n) => rows.filter((own) => own === n).length / 2000)).toEqual(near([0.5, 0.2, 0.3], 1));
  });
});
