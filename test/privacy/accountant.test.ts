import { readFileSync } from "node:fs";
import { join } from "node:path";
import { epsilonOf, type Mechanism } from "../../src/algorithms/accounting";

type Row = Mechanism & { delta: number; rdpEpsilon: number; tightEpsilon: number };
const rows: Row[] = JSON.parse(readFileSync(join(__dirname, "accountant.json"), "utf8"));

test.each(rows)("matches the reference at rate $samplingRate, noise $noiseMultiplier, $steps steps", (row) => {
  expect(Math.abs(epsilonOf(row, row.delta, "rdp") / row.rdpEpsilon - 1)).toBeLessThan(0.005);
  // The reference is an upper bound that is good to 0.01.
  expect(Math.abs(epsilonOf(row, row.delta, "tight") - row.tightEpsilon)).toBeLessThan(0.01);
});
