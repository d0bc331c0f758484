/** One seed of examples/skewed-nodes.yaml. `node bench/skewed-nodes.mjs` runs all of them. */
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { parse } from "yaml";
import { type Mapping } from "../algorithms/harness";
import { run } from "../support/library";

const { base } = parse(readFileSync(join(__dirname, "../../examples/skewed-nodes.yaml"), "utf8")) as { base: Mapping };

async function accuracyOf(algorithm: string, lr: number, messageLoss = 0): Promise<number> {
  const local = { ...(base.local as Mapping), optimizer: { type: "sgd", lr } };
  const { summary } = await run({ ...base, local, algorithm, network: { messageLoss }, evaluate: { every: 400 } });
  return summary.metrics.deployedAccuracy!;
}

test("on skewed images RelaySGD stays near all-reduce, even at 10% loss, and gossip falls far behind", async () => {
  const [exact, relayed] = [await accuracyOf("all-reduce", 0.4), await accuracyOf("relaysgd", 0.4)];
  expect(exact).toBeGreaterThan(0.8);
  expect(relayed).toBeGreaterThan(exact - 0.05);
  expect(await accuracyOf("relaysgd", 0.2, 0.1)).toBeGreaterThan(relayed - 0.1);
  expect(await accuracyOf("gossip", 0.1)).toBeLessThan(exact - 0.15);
});
