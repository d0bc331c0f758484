import { classifying, compare, descent, LR } from "./studies";

const tuning = (from: number, to: number, tune = {}, more = {}) => ({
  base: descent,
  seeds: 1,
  tune: { keys: { [LR]: { from, to } }, ...tune },
  ...more,
});

const bestRate = async (study: object): Promise<number> => Number((await compare(study)).results[0].runs[0].tuned[LR]);

test.each([
  ["inside", 0.03, 7],
  ["above", 0.001, 0.05],
  ["below", 20, 500],
])("the search finds the best rate %s its range", async (_, from, to) => {
  expect(Math.abs((await bestRate(tuning(from, to, { trials: 14 }))) - 1)).toBeLessThan(0.12);
});

test("a search that may not widen keeps to its range, and one that runs out at the edge warns", async () => {
  expect(await bestRate(tuning(0, 1, { keys: { [LR]: { from: 0.01, to: 0.1, widen: false } } }))).toBe(0.1);
  const { warnings } = await compare(tuning(0.001, 0.002, { trials: 4 }));
  expect(warnings).toEqual([expect.stringMatching(/^base: the best local.optimizer.lr, .* is at the edge/)]);
});

test("every variant gets as many trials, on a seed that no result uses, also with more keys", async () => {
  const variants = {
    plain: {},
    heavy: { tune: { keys: { "local.optimizer.momentum": { from: 0, to: 0.5 } } } },
    fixed: { tune: { keys: { [LR]: null } } },
  };
  const { results, tables } = await compare(tuning(0.1, 1.5, { trials: 7 }, { variants, seeds: 2 }));
  const { plain, heavy, fixed } = Object.fromEntries(results.map((result) => [result.variant, result]));
  expect([plain, heavy, fixed].map(({ trials }) => trials.length)).toEqual([7, 7, 0]);
  expect(new Set([...plain.trials, ...heavy.trials].map(({ seed }) => seed))).toEqual(new Set([1_000_000]));
  const best = heavy.trials.toSorted((a, b) => (a.score ?? Infinity) - (b.score ?? Infinity))[0];
  expect(heavy.runs.map(({ tuned }) => tuned)).toEqual([best.values, best.values]);
  expect(tables.text).toContain("Tuned in 7 trials for each row, on a seed of their own. Not tuned: fixed.");
});

test("a value that widening makes invalid costs no trial", async () => {
  const base = { ...descent, local: { optimizer: { type: "sgd", lr: 0.001 } } };
  const keys = { "local.optimizer.momentum": { from: 0, to: 0.9 } };
  const [{ trials, runs }] = (await compare({ base, seeds: 1, tune: { keys, trials: 6 } })).results;
  expect(trials.map(({ status }) => status)).not.toContain("failed");
  expect(trials).toHaveLength(6);
  expect(runs[0].tuned["local.optimizer.momentum"]).toBeGreaterThan(0.9);
});

test("a list is tried in full, and no value twice", async () => {
  const [{ trials, runs }] = (await compare(tuning(0, 1, { keys: { [LR]: [0.1, 0.3, 0.9, 1.5, 1.9] } }))).results;
  expect(trials.map(({ values }) => values[LR]).sort()).toEqual([0.1, 0.3, 0.9, 1.5, 1.9]);
  expect(runs[0].tuned[LR]).toBe(0.9);
});

test.each([
  ["the final value", {}],
  ["the rounds to a target", { target: { suboptimality: 1e-6 } }],
])("tuning for %s abandons hopeless trials and makes the same choice", async (_, more) => {
  const outcome = async (abandon: boolean) =>
    (await compare(tuning(0.0001, 50, { abandon }, { base: { ...descent, rounds: 30 }, ...more }))).results[0];
  const [short, whole] = [await outcome(true), await outcome(false)];
  const roundsOf = ({ trials }: typeof short) => trials.reduce((sum, { rounds }) => sum + rounds, 0);
  expect(short.trials.map(({ status }) => status)).toContain("abandoned");
  expect(whole.trials.map(({ status }) => status)).not.toContain("abandoned");
  expect(roundsOf(short)).toBeLessThan(0.9 * roundsOf(whole));
  expect(short.runs[0].tuned).toEqual(whole.runs[0].tuned);
});

test("the test labels have no say in the trials, even where the experiment stops on them", async () => {
  const outcome = async (flippedTest: boolean) => {
    const base = { ...classifying(flippedTest), stop: { target: { testAccuracy: 0.95 } } };
    return (await compare(tuning(0.001, 1, { trials: 5 }, { base }))).results[0];
  };
  const [right, wrong] = [await outcome(false), await outcome(true)];
  expect(wrong.trials).toEqual(right.trials);
  expect(right.final.deployedAccuracy.value).toBeGreaterThan(0.8);
  expect(wrong.final.deployedAccuracy.value).toBeLessThan(0.2);
  // The results train on the validation rows too.
  expect(right.runs[0].final!.examplesProcessed).toBe(120 * right.runs[0].final!.round);
});

test("a count is searched in whole numbers, and the order of the keys makes no difference", async () => {
  const keys = Object.entries({ "local.steps": { from: 1, to: 6 }, [LR]: { from: 0.01, to: 0.3 } });
  const trialsOf = async (order: typeof keys) =>
    (await compare(tuning(0, 1, { keys: Object.fromEntries(order), trials: 6 }))).results[0].trials;
  const trials = await trialsOf(keys);
  expect(trials.map(({ values }) => Number.isInteger(values["local.steps"]))).toEqual(Array(6).fill(true));
  expect(await trialsOf(keys.toReversed())).toEqual(trials);
});
