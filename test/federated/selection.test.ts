import { blobs, fileWith, logged, meanOf, near, pulls, range, type Mapping } from "../algorithms/harness";
import { run } from "../support/library";

/** At a rate of zero the model stays at 0, where client i has the gradient -targets[i] and half its square as loss. */
const still = (targets: number[]): Mapping => ({ ...pulls(targets, 0), evaluate: { every: 1e6 } });
const sized = { ...blobs([1, 2, 3, 4]), model: "linear", evaluate: { every: 1e6 } };

async function cohortsOf(world: Mapping, cohort: number, selection: unknown, rounds: number): Promise<number[][]> {
  const { log } = await logged({ ...world, algorithm: { type: "fedavg", cohort, selection }, rounds });
  const cohorts = range(rounds).map((): number[] => []);
  for (const { round, client } of log) cohorts[round - 1].push(client);
  return cohorts;
}

/** Allows four standard deviations around each client's chance to be in a cohort. */
function expectChances(cohorts: number[][], chances: number[]): void {
  chances.forEach((chance, client) => {
    const share = meanOf(cohorts.map((cohort) => Number(cohort.includes(client))));
    expect(Math.abs(share - chance)).toBeLessThanOrEqual(4 * Math.sqrt((chance * (1 - chance)) / cohorts.length));
  });
}

const shareWith = (cohorts: number[][], test: (cohort: number[]) => boolean): number =>
  cohorts.filter(test).length / cohorts.length;
const sorted = (clients: number[]): number[] => clients.toSorted((a, b) => a - b);

test("uniform draws distinct clients evenly, or with replacement on request", async () => {
  const distinct = await cohortsOf(still(range(4)), 2, "uniform", 600);
  expectChances(distinct, [0.5, 0.5, 0.5, 0.5]);
  expect(shareWith(distinct, ([a, b]) => a === b)).toBe(0);
  const replaced = await cohortsOf(still(range(4)), 2, { type: "uniform", replacement: true }, 600);
  expect(shareWith(replaced, ([a, b]) => a === b)).toBeCloseTo(0.25, 1);
});

test("poisson takes each client independently", async () => {
  const cohorts = await cohortsOf(still(range(4)), 1, "poisson", 800);
  expectChances(cohorts, [0.25, 0.25, 0.25, 0.25]);
  expect(shareWith(cohorts, ({ length }) => length === 0)).toBeCloseTo(0.75 ** 4, 1);
  expect(await cohortsOf(still(range(3)), 3, "poisson", 1)).toEqual([[0, 1, 2]]);
});

test("sequential ends a pass with a short cohort", async () => {
  expect(await cohortsOf(still(range(5)), 2, "sequential", 4)).toEqual([[0, 1], [2, 3], [4], [0, 1]]);
});

test.each(["round-robin", { type: "diverse", roundRobin: true }])("%j takes everyone once in a pass", async (rule) => {
  const picks = (await cohortsOf(still(range(7).map((i) => i + 1)), 3, rule, 6)).flat();
  expect([sorted(picks.slice(0, 7)), sorted(picks.slice(7))]).toEqual([range(7), range(7)]);
  expect(picks.slice(7)).not.toEqual(picks.slice(0, 7));
});

test.each([
  [{}, [0.1, 0.2, 0.3, 0.4]],
  [{ exponent: 2 }, [1 / 30, 4 / 30, 9 / 30, 16 / 30]],
  [{ excludeFraction: 0.5 }, [0, 0, 3 / 7, 4 / 7]],
])("by-size with %j draws in proportion to rows", async (options, chances) => {
  expectChances(await cohortsOf(sized, 1, { type: "by-size", ...options }, 600), chances);
});

test("a uniform fraction fills the cohort from all other clients, the excluded too", async () => {
  const rule = { type: "by-size", excludeFraction: 0.75, uniformFraction: 0.5 };
  expectChances(await cohortsOf(sized, 2, rule, 300), [1 / 3, 1 / 3, 1 / 3, 1]);
});

test("an active rule is uniform outside its window", async () => {
  const rule = { type: "by-size", exponent: 100, fromRound: 151, untilRound: 200 };
  const cohorts = await cohortsOf(sized, 1, rule, 350);
  expectChances(cohorts.slice(150, 200), [0, 0, 0, 1]);
  for (const outside of [cohorts.slice(0, 150), cohorts.slice(200)]) expectChances(outside, [0.25, 0.25, 0.25, 0.25]);
});

test("high-loss draws by the softmax of the losses", async () => {
  const odds = [0, 0.5, 2].map((loss) => Math.exp(0.7 * loss));
  const cohorts = await cohortsOf(still([0, 1, 2]), 1, { type: "high-loss", inverseTemperature: 0.7 }, 600);
  expectChances(
    cohorts,
    odds.map((odd) => odd / (3 * meanOf(odds))),
  );
});

test("high-loss refreshes only the losses of those it selects", async () => {
  // The model jumps to its client's target. Client 0's loss is 50, is measured as 50 once more, and then as 0.
  // Client 2 is still known by its 32 from the start, though its loss is now 2, and client 1's is 112.
  const cohorts = await cohortsOf(pulls([10, -5, 8], 1), 1, { type: "high-loss", inverseTemperature: 1000 }, 4);
  expect(cohorts.flat()).toEqual([0, 0, 2, 1]);
});

test.each([
  // The pairs of 1, 3 and -2 have (S, N) = (10, 16), (5, 1) and (13, 1).
  ["gradientDiversity", "maximize", [1, 2]],
  ["gradientDiversity", "minimize", [0, 1]],
  ["orthogonality", "maximize", [1, 2]],
  ["normOfSum", "maximize", [0, 1]],
  ["sumOfNorms", "minimize", [0, 2]],
  ["mutualProducts", "minimize", [1, 2]],
])("diverse finds the cohort whose %s it is to %s", async (measure, goal, best) => {
  const [cohort] = await cohortsOf(still([1, 3, -2]), 2, { type: "diverse", candidates: 30, measure, goal }, 1);
  expect(sorted(cohort)).toEqual(best);
});

describe("the diversity measures", () => {
  test("are reported without steering the selection", async () => {
    const { summary } = await run({
      ...still([1, 3]),
      algorithm: "fedavg",
      rounds: 1,
      evaluate: { diversity: {} },
    });
    const expected = { sumOfNorms: 10, normOfSum: 16, gradientDiversity: 10 / 16, orthogonality: 10 / 6 };
    expect(summary.metrics).toMatchObject({ ...expected, mutualProducts: 6 });
  });

  test("sum a client's gradient over its rows, or average it", async () => {
    const normsOf = async (gradients: string): Promise<number> => {
      const evaluate = { diversity: { gradients } };
      return (await run({ ...blobs([6, 6]), algorithm: "fedavg", rounds: 1, evaluate })).summary.metrics.sumOfNorms!;
    };
    expect([(await normsOf("sum")) / (await normsOf("mean"))]).toEqual(near([36], 3));
  });
});

test.each(["uniform", "poisson", "sequential", "round-robin", "by-size", "high-loss", "diverse"])(
  "%s never takes a client that is away",
  async (rule) => {
    const path = fileWith("device,start,end\n0,0,9\n1,0,0\n2,0,9\n3,0,9\n");
    const away = {
      devices: { availability: { type: "trace", path } },
      network: { leaves: [{ round: 1, nodes: [3] }] },
    };
    const picks = (await cohortsOf({ ...still([1, 2, 1, 2]), ...away }, 2, rule, 20)).flat();
    expect(sorted([...new Set(picks)])).toEqual([0, 2]);
  },
);

test.each(["uniform", "poisson"])("%s draws from a billion clients without listing them", async (rule) => {
  const data = { ...(blobs([20]).data as Mapping), partition: { type: "resample", examples: 2 } };
  const picks = (await cohortsOf({ ...sized, data, clients: 1e9 }, 50, rule, 10)).flat();
  expect(picks.length / 500).toBeCloseTo(1, 0);
  expect(meanOf(picks) / 1e9).toBeCloseTo(0.5, 1);
});
