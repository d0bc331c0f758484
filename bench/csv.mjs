// Times the loading of generated CSV files, and compares peak memory with the arrays that result.
// Usage, after a build: node bench/csv.mjs [MEGABYTES…]
import { execFileSync } from "node:child_process";
import { appendFileSync, mkdtempSync, rmSync, statSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

const FEATURES = 50;

function generate(path, megabytes) {
  const columns = Array.from({ length: FEATURES }, (_, i) => `f${i}`);
  const row = (i) => [`site-${i % 100}`, ...columns.map(() => (Math.random() * 2 - 1).toFixed(6)), `class-${i % 7}`];
  const block = Array.from({ length: 2100 }, (_, i) => `${row(i).join()}\n`).join("");
  writeFileSync(path, `site,${columns.join()},label\n`);
  for (let bytes = 0; bytes < megabytes * 1e6; bytes += block.length) appendFileSync(path, block);
}

async function measure(train) {
  const { dataSchema, loadData } = await import("../dist/data/index.js");
  const spec = dataSchema.parse({ source: { type: "csv", train, client: "site" } });
  const start = performance.now();
  const { dataset } = await loadData(spec, undefined, { seed: 0, warn() {}, checksum() {}, download() {} });
  const { maxRSS, userCPUTime, systemCPUTime } = process.resourceUsage();
  const parts = [dataset.train, dataset.test];
  return {
    "file MB": Math.round(statSync(train).size / 1e6),
    rows: parts[0].rows + parts[1].rows,
    seconds: Math.round((performance.now() - start) / 100) / 10,
    "CPU seconds": Math.round((userCPUTime + systemCPUTime) / 1e5) / 10,
    "arrays MB": Math.round(parts.reduce((sum, { x, y }) => sum + x.byteLength + y.byteLength, 0) / 1e6),
    "peak MB": Math.round((maxRSS * 1024) / 1e6),
  };
}

const args = process.argv.slice(2);
if (args[0] === "--measure") console.log(JSON.stringify(await measure(args[1])));
else {
  const folder = mkdtempSync(join(tmpdir(), "fedloom-csv-"));
  try {
    // A process for each size, because peak memory never falls.
    const results = (args.length > 0 ? args.map(Number) : [100, 1000]).map((megabytes) => {
      const path = join(folder, "table.csv");
      generate(path, megabytes);
      return JSON.parse(execFileSync(process.execPath, [fileURLToPath(import.meta.url), "--measure", path]));
    });
    console.table(results);
  } finally {
    rmSync(folder, { recursive: true });
  }
}
