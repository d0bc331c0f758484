import { join } from "node:path";
import { meanOf, range } from "../algorithms/harness";
import { read, scratch } from "../support/cli";
import { run } from "../support/library";

function experiment(seed: number, noiseMultiplier: number, canary: string) {
  return {
    seed,
    clients: 300,
    rounds: 3,
    data: { source: "fashion-mnist-small", partition: { type: "dirichlet", alpha: 0.5 }, unseenClients: 64 },
    model: "linear",
    local: { batchSize: "full", optimizer: { lr: 0.05 } },
    algorithm: { type: "fedavg", cohort: 64 },
    privacy: { clipNorm: 0.1, noiseMultiplier },
    audit: { rounds: [3], canary, trials: 400, designSteps: 100 },
  };
}

const auditsOf = (noise: number, canary: string) =>
  Promise.all(range(5).map(async (seed) => (await run(experiment(seed, noise, canary))).audits[0]));

test("with noise, the lower bound stays under the theoretical epsilon", async () => {
  for (const { epsilonLower, theoreticalEpsilon, areaUnderCurve } of await auditsOf(1, "designed")) {
    expect(epsilonLower).toBeLessThan(theoreticalEpsilon!);
    // The best attack on a shift of one deviation has an area of Φ(1/√2) = 0.76.
    expect(areaUnderCurve).toBeGreaterThan(0.6);
    expect(areaUnderCurve).toBeLessThan(0.82);
  }
});

test("without noise, a designed canary is detected better than a random one", async () => {
  const [designed, random] = [await auditsOf(0, "designed"), await auditsOf(0, "random")];
  const mean = (audits: typeof random, key: "areaUnderCurve" | "epsilonLower") => meanOf(audits.map((a) => a[key]));
  expect(mean(designed, "areaUnderCurve")).toBeGreaterThan(mean(random, "areaUnderCurve"));
  expect(mean(designed, "epsilonLower")).toBeGreaterThan(mean(random, "epsilonLower"));
});

test("an audit changes nothing in the run, and is saved with it", async () => {
  const audited = experiment(0, 1, "random");
  const { metrics, audits } = await run(audited, { out: join(scratch, "audited"), workers: 2 });
  expect((await run({ ...audited, audit: undefined })).metrics).toEqual(metrics);
  expect(JSON.parse(read("audited", "audit.json"))).toEqual((await run(audited)).audits);
  expect(audits).toMatchObject([{ round: 3 }]);
});
