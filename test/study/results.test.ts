import { parse } from "csv-parse/sync";
import { join } from "node:path";
import { run } from "../../src";
import { root } from "../support/cli";
import { classifying, compare, descent, withRate } from "./studies";

const rates = { slow: withRate(0.25), fast: withRate(0.5) };

test("variants meet the same seeds, and each run is the one that `run` gives", async () => {
  const { results } = await compare({ base: { ...descent, seed: 5 }, variants: rates, seeds: 3 });
  expect(results.map(({ variant, rank }) => [variant, rank])).toEqual([
    ["fast", 1],
    ["slow", 2],
  ]);
  const [fast, slow] = results;
  expect(fast.runs.map(({ seed }) => seed)).toEqual([5, 6, 7]);
  // Only on one problem do the two end in the ratio of their contractions.
  for (const [i, { final }] of fast.runs.entries())
    expect(slow.runs[i].final!.suboptimality! / final!.suboptimality! / 1.5 ** 20).toBeCloseTo(1, 9);
  expect(fast.runs[1].final!.digest).toBe((await run({ ...descent, seed: 6 }, { workers: 0 })).digest);
  expect(slow.behind!.value).toBeCloseTo(slow.final.suboptimality.value! - fast.final.suboptimality.value!, 12);
});

test("costs are those of the first evaluation that meets the target", async () => {
  const base = { ...descent, rounds: 40, devices: { uploadMbps: 1 } };
  const { results } = await compare({ base, variants: rates, seeds: 1, target: { suboptimality: 1e-4 } });
  const { metrics } = await run(base, { workers: 0 });
  const roundsAt = (lr: number) => Math.ceil(Math.log(1e-4 / metrics[0].suboptimality!) / (2 * Math.log(1 - lr)));
  expect(results.map(({ costs }) => costs.rounds.value)).toEqual([roundsAt(0.5), roundsAt(0.25)]);
  const { bytes, simulatedSeconds } = metrics[roundsAt(0.5)];
  expect(simulatedSeconds).toBeGreaterThan(0);
  expect(results[0].costs).toMatchObject({ bytes: { value: bytes }, simulatedSeconds: { value: simulatedSeconds } });
});

test("`reach: stay` does not count a target that is met and lost again", async () => {
  const study = {
    base: { ...descent, local: { optimizer: { type: "sgd", lr: 2.5 } } },
    seeds: 1,
    target: { suboptimality: 100 },
  };
  expect((await compare(study)).results[0].costs.rounds).toEqual({ value: 0, seeds: 1 });
  expect((await compare({ ...study, reach: "stay" })).results[0].costs.rounds).toEqual({ seeds: 0 });
});

test("diverged seeds and missed targets are counted, and rank last", async () => {
  const variants = { wild: withRate(1e100), still: withRate(0), fine: {} };
  const { status, results, tables } = await compare({
    base: descent,
    variants,
    target: { suboptimality: 1e-3 },
    rankBy: "suboptimality",
  });
  expect(status).toBe("completed");
  expect(results.map(({ variant }) => variant)).toEqual(["fine", "still", "wild"]);
  expect(results[2].runs.map((each) => each.status)).toEqual(["diverged", "diverged", "diverged"]);
  expect(tables.text).toMatch(/\nstill +3 of 3 .* 0 of 3 +- +-\nwild +0 of 3 +- +0 of 3/);
  expect(parse(tables.csv, { columns: true })[2]).toMatchObject({ variant: "wild", finished: "0", suboptimality: "" });
});

test("a target that only some seeds reach is told as a share", async () => {
  const study = { base: { ...descent, rounds: 2 }, seeds: 5 };
  const finals = (await compare(study)).results[0].runs.map(({ final }) => final!.suboptimality!).sort((a, b) => a - b);
  const { tables } = await compare({ ...study, target: { suboptimality: finals[2] } });
  expect(tables.text).toMatch(/ 3 of 5 /);
  expect(tables.text).toContain("A seed without a value is left out.");
});

test("data sets rank by deployed accuracy, and a result that seeds cannot tell from the best is marked", async () => {
  const variants = { idle: withRate(0), one: withRate(0.5), twin: withRate(0.5) };
  const { results, tables } = await compare({
    base: { ...classifying(), rounds: 12 },
    variants,
    seeds: 5,
  });
  expect(results.map(({ variant, rank }) => [variant, rank])).toEqual([
    ["one", 1],
    ["twin", 1],
    ["idle", 3],
  ]);
  expect(results[2].behind!.low).toBeGreaterThan(0);
  expect(tables.text).toMatch(/\none +[^*]*\ntwin +\S+ ± \S+%\* /);
});

test("a grid over privacy and compression leaves a baseline without them alone", async () => {
  const events: string[] = [];
  const { results, tables } = await compare(
    {
      base: {
        ...classifying(),
        privacy: { clipNorm: 1 },
        algorithm: { type: "fedavg", cohort: 2, selection: "poisson" },
      },
      variants: { private: {}, open: { privacy: null } },
      grid: { "compression.up": [null, { type: "quantize", bits: 2 }], "privacy.epsilon": [1, 8] },
      seeds: 1,
    },
    { onEvent: (event) => event.type === "run" && events.push(event.variant) },
  );
  expect(events.toSorted()).toEqual(["open", "open", "private", "private", "private", "private"]);
  for (const { variant, cell, final } of results)
    expect(final.epsilon.value).toEqual(
      variant === "open" ? undefined : expect.closeTo(Number(cell["privacy.epsilon"]), 1),
    );
  expect(tables.text).toMatch(/\nnone +any +open .*\nquantize \(bits: 2\) +any +open /);
});

describe("the papers' studies", () => {
  const paper = (name: string) => join(root, "examples", "papers", `${name}.yaml`);

  test("RelaySGD on 6 nodes is within 15% of its authors' rounds, at either heterogeneity", async () => {
    const left = ["All-reduce", "D², ring", "Gradient tracking, ring"].map((name) => [`variants.${name}`, null]);
    const set = {
      ...Object.fromEntries(left),
      seeds: 1,
      "grid.clients": [6],
      "grid.objective.heterogeneity": [1, 0.01],
    };
    const { results } = await compare(paper("relaysgd"), { set, workers: 2 });
    expect(results).toHaveLength(4);
    for (const { variant, costs } of results)
      expect(Math.abs(costs.rounds.value! / (variant.endsWith("chain") ? 21 : 15) - 1)).toBeLessThan(0.15);
  });

  test("Moshpit averages a full grid in two rounds, and others in a few more", async () => {
    const [full, ...others] = (await compare(paper("moshpit"), { set: { seeds: 1 }, workers: 2 })).results;
    expect([full.variant, full.costs.rounds.value]).toEqual(["1024 nodes", 2]);
    for (const { costs } of others) expect([4, 5, 6, 7, 8]).toContain(costs.rounds.value);
  });
});
