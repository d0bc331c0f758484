import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { run } from "../support/library";

interface Expected {
  tolerance: { relative: number; absolute: number };
  metrics: Record<string, number>[];
  weights?: Record<string, { shape: number[]; values: number[] }>;
}

const folder = join(__dirname, "cases");
const names = (readdirSync(folder, { recursive: true }) as string[])
  .filter((file) => file.endsWith(".yaml"))
  .map((file) => file.slice(0, -".yaml".length))
  .sort();

test.each(names)("%s gives the reference implementation's values", async (name) => {
  const expected: Expected = JSON.parse(readFileSync(join(folder, `${name}.expected.json`), "utf8"));
  const { status, metrics, model } = await run(join(folder, `${name}.yaml`));
  expect(status).toBe("completed");
  expect(metrics).toHaveLength(expected.metrics.length);

  const { relative, absolute } = expected.tolerance;
  const misses: string[] = [];
  const compare = (what: string, got: unknown, wanted: number): void => {
    const isNear = typeof got === "number" && Math.abs(got - wanted) <= absolute + relative * Math.abs(wanted);
    if (!isNear) misses.push(`${what}: ${got} in place of ${wanted}`);
  };
  expected.metrics.forEach((row, i) => {
    const own: Record<string, unknown> = metrics[i];
    for (const key in row) compare(`${key} of round ${row.round}`, own[key], row[key]);
  });
  for (const [tensor, { shape, values }] of Object.entries(expected.weights ?? {})) {
    expect(model![tensor].shape).toEqual(shape);
    values.forEach((value, i) => compare(`${tensor}[${i}]`, model![tensor].values[i], value));
  }
  expect(misses.slice(0, 5)).toEqual([]);
});
