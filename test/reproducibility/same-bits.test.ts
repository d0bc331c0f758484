import { createHash } from "node:crypto";
import { join } from "node:path";
import { availableKernels } from "../../dist";
import { NUMERICS_VERSION } from "../../src/shared/versions";
import { read, scratch } from "../support/cli";
import { resume, run } from "../support/library";
import { EXPERIMENTS } from "./experiments";

describe.each(Object.entries(EXPERIMENTS))("the %s experiment", (name, experiment) => {
  const metricsWith = async (label: string, options: object) => {
    const { summary } = await run(experiment, { out: join(scratch, name + label), ...options });
    return { summary, text: read(name + label, "metrics.jsonl") };
  };
  let inline: Awaited<ReturnType<typeof metricsWith>>;
  beforeAll(async () => void (inline = await metricsWith("inline", {})));

  // If these must change, raise NUMERICS_VERSION first.
  test("gives its golden digests", () => {
    const metrics = createHash("sha256").update(inline.text).digest("hex");
    expect({ status: inline.summary.status, model: inline.summary.digest, metrics }).toMatchSnapshot(
      `numerics ${NUMERICS_VERSION}`,
    );
  });

  test.each(name === "synchronous" || name === "relay" ? [1, 2, 5] : [3])(
    "gives the same file on %d workers",
    async (workers) => {
      const { summary, text } = await metricsWith(`workers${workers}`, { workers });
      expect([summary.workers, text]).toEqual([workers, inline.text]);
    },
  );

  test.each(availableKernels())("gives the same file on the %s kernels", async (kernels) => {
    const { summary, text } = await metricsWith(kernels, { kernels });
    expect([summary.kernels, text]).toEqual([kernels, inline.text]);
  });

  test("gives the same file when it is stopped and resumed", async () => {
    expect((await metricsWith("resumed", { stopAt: 3 })).summary).toMatchObject({ status: "interrupted", round: 3 });
    // A folder keeps no arrays.
    const set = name === "wide" ? { "data.source": EXPERIMENTS.wide.data.source } : {};
    await resume(join(scratch, `${name}resumed`), { workers: name === "stages" ? 2 : 0, set });
    expect(read(`${name}resumed`, "metrics.jsonl")).toBe(inline.text);
  });
});

test("the C kernels are among those compared", () => {
  expect(availableKernels().length).toBeGreaterThan(1);
});

test("another seed gives another result", async () => {
  const { synchronous } = EXPERIMENTS;
  expect((await run({ ...synchronous, seed: 8 })).digest).not.toBe((await run(synchronous)).digest);
});
