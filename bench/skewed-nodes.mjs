// Scores every variant of examples/skewed-nodes.yaml in its last round, and averaged over its last 50 rounds.
import { readFileSync } from "node:fs";
import { parse } from "yaml";
import { run } from "../dist/index.js";

const { base, variants, seeds } = parse(
  readFileSync(new URL("../examples/skewed-nodes.yaml", import.meta.url), "utf8"),
);
const mean = (values) => values.reduce((a, b) => a + b) / values.length;

console.log(`deployedAccuracy, mean of ${seeds} seeds\n${"".padEnd(20)}  last round  last 50 rounds`);
for (const [name, variant] of Object.entries(variants)) {
  const local = { ...base.local, optimizer: { ...base.local.optimizer, ...variant.local?.optimizer } };
  const tails = [];
  for (let seed = 0; seed < seeds; seed++) {
    const { metrics } = await run({ ...base, ...variant, local, seed, evaluate: { every: 1 } });
    tails.push(metrics.slice(-50).map((row) => row.deployedAccuracy));
  }
  const [last, late] = [mean(tails.map((tail) => tail.at(-1))), mean(tails.flat())];
  console.log(`${name.padEnd(20)}  ${last.toFixed(3).padEnd(10)}  ${late.toFixed(3)}`);
}
