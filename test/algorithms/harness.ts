/** Small worlds whose results can be worked out by hand. */
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parse } from "csv-parse/sync";
import type { RunOptions, RunResult } from "../../src";
import type { TurnRecord } from "../../src/coordinator/loop";
import { run } from "../support/library";

export type Mapping = Record<string, unknown>;

const folder = mkdtempSync(join(tmpdir(), "fedloom-runs-"));
let serial = 0;
afterAll(() => rmSync(folder, { recursive: true }));

export const freshPath = (ending = ""): string => join(folder, `${serial++}${ending}`);

export function fileWith(contents: string, ending = ".csv"): string {
  const path = freshPath(ending);
  writeFileSync(path, contents);
  return path;
}

export type LoggedTurn = TurnRecord & { round: number };

/** Also gives the run's folder and the lines of its client log. */
export async function logged(experiment: Mapping, options: RunOptions = {}) {
  const out = freshPath();
  const save = { clientLog: true, ...(experiment.save as Mapping) };
  const result = await run({ ...experiment, save }, { out, ...options });
  const log = parse(readFileSync(join(out, "clients.csv")), { columns: true, cast: true }) as LoggedTurn[];
  return { ...result, out, log };
}

export const range = (length: number): number[] => Array.from({ length }, (_, i) => i);
export const total = (values: number[]): number => values.reduce((a, b) => a + b, 0);
export const meanOf = (values: number[]): number => total(values) / values.length;
export const near = (values: number[], digits = 9): unknown[] => values.map((value) => expect.closeTo(value, digits));

export const weightsOf = ({ model }: RunResult): number[] => Object.values(model!).flatMap(({ values }) => [...values]);

/** One metric in every row after round 0. */
export const column = ({ metrics }: RunResult, name: keyof RunResult["summary"]["metrics"]): number[] =>
  metrics.slice(1).map((row) => row[name] as number);

export function largestGap(a: number[], b: number[]): number {
  expect(a).toHaveLength(b.length);
  return Math.max(...a.map((value, i) => Math.abs(value - b[i])));
}

/** Client i's loss is ½(x - targets[i])², from x = 0. It counts as one row, and a step at rate r covers r of the way. */
export function pulls(targets: number[], lr = 0.5): Mapping {
  const clients = targets.map((target) => ({ A: [[1]], b: [target] }));
  return {
    objective: { type: "least-squares", path: fileWith(JSON.stringify({ start: [0], clients }), ".json") },
    local: { steps: 1, optimizer: { type: "sgd", lr } },
    evaluate: { every: 1 },
  };
}

/** Three noisy classes in four dimensions. Client i holds `sizes[i]` rows, with a mix of classes of its own. */
export function blobs(sizes: number[]): Mapping {
  const owners = sizes.flatMap((size, client) => range(size).map(() => client));
  const examples = (y: number[], phase: number) => ({
    x: y.map((label, row) => range(4).map((j) => Number(j === label) + Math.sin(phase + row * row * (j + 1.7)))),
    y,
  });
  const labels = owners.map((client, row) => (client + Math.min(row % 4, 2)) % 3);
  const test = examples(
    range(30).map((row) => row % 3),
    1,
  );
  return {
    data: { source: { type: "arrays", train: { ...examples(labels, 0), client: owners }, test } },
    model: { type: "mlp", hidden: [5] },
    local: { epochs: 1, batchSize: 4, optimizer: { type: "sgd", lr: 0.1 } },
    evaluate: { every: 1 },
  };
}

/** The `devices` of clients that take these times for one row. */
export const speeds = (seconds: number[]): Mapping => ({
  file: fileWith(`secondsPerExample\n${seconds.join("\n")}\n`),
});

/** The `availability` of clients that are on in these periods: [client, start, end]. */
export const trace = (periods: number[][], repeatSeconds?: number): Mapping => ({
  type: "trace",
  path: fileWith(`device,startSeconds,endSeconds\n${periods.join("\n")}\n`),
  repeatSeconds,
});

/** The topology with exactly these edges. */
export const edges = (pairs: number[][], directed = false): Mapping => ({
  type: "edges",
  path: fileWith(pairs.join("\n"), ".edges"),
  directed,
});

export const mbps = (bytesPerSecond: number): number => bytesPerSecond / 125_000;
