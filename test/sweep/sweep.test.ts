import { existsSync } from "node:fs";
import { join } from "node:path";
import { read, scratch } from "../support/cli";
import { resume, run } from "../support/library";
import { dice, randomExperiment } from "./experiments";

const COUNT = Number(process.env.FEDLOOM_SWEEP ?? 24);
const FIRST = Number(process.env.FEDLOOM_SWEEP_FROM ?? 0);
let ran = 0;

test.each(Array.from({ length: COUNT }, (_, i) => FIRST + i))(
  "random experiment %d gives the same bits on workers and across a resume, or is refused beforehand",
  async (seed) => {
    const [experiment, whole, parts] = [randomExperiment(seed), `whole-${seed}`, `parts-${seed}`];
    const refusal = await run(experiment, { out: join(scratch, whole) }).then(
      () => undefined,
      (error: Error) => error.message,
    );
    if (refusal !== undefined) {
      expect({ refusal, experiment }).toMatchObject({ refusal: expect.stringMatching(/^InputError: [\w.[\]]+: /) });
      expect(refusal).not.toMatch(/unknown |expected /);
      expect(existsSync(join(scratch, whole))).toBe(false);
      return;
    }
    const { pick } = dice(`execution ${seed}`);
    const before = pick(0, 2);
    await run(experiment, {
      out: join(scratch, parts),
      workers: before,
      stopAt: pick(1, 2, 3, 4),
      stateMemoryMb: pick(0, 1),
    });
    await resume(join(scratch, parts), { workers: 2 - before, kernels: pick("auto", "portable") });
    const outputs = (out: string) => [
      read(out, "metrics.jsonl"),
      read(out, "clients.csv"),
      JSON.parse(read(out, "summary.json")).status,
    ];
    expect({ experiment, outputs: outputs(parts) }).toEqual({ experiment, outputs: outputs(whole) });
    ran++;
  },
);

test("a good share of them ran", () => {
  expect(ran).toBeGreaterThan(COUNT / 3);
});
