import { existsSync } from "node:fs";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { fedloom, read, scratch, start, write } from "../support/cli";
import { compare, descent, LR } from "./studies";

test("a killed study resumes on other workers to the same table, and ends with it and the report's path", async () => {
  const study = {
    base: { ...descent, rounds: 400, evaluate: { every: 200 } },
    seeds: 12,
    tune: { keys: { [LR]: [0.001, 0.002] } },
  };
  write("killed.yaml", study);
  const { child, ended } = start(["compare", "killed.yaml", "--workers", "1"]);
  while (!existsSync(join(scratch, "runs/killed/runs/base/seed-1")) && child.exitCode === null) await setTimeout(2);
  child.kill("SIGKILL");
  expect((await ended).code).toBeNull();

  const { code, stdout, stderr } = await fedloom("resume", "runs/killed", "--workers", "2");
  const { tables } = await compare(study);
  expect(stderr).toMatch(/2 tuning trials and 12 runs, 2 at a time; \d+ done earlier/);
  expect([code, stdout]).toEqual([0, `\n${tables.text}\nReport: ${join("runs/killed/report.html")}\n`]);
  expect(read("runs/killed/table.csv")).toBe(tables.csv);
});

test("--json gives the results, report draws the study elsewhere, and a mistake exits with 2", async () => {
  write("a study.yaml", { base: descent });
  const { stdout } = await fedloom(
    "compare",
    "a study.yaml",
    "--set",
    "seeds=1",
    "--set",
    "title='1'",
    "--workers=0",
    "--json",
  );
  expect(JSON.parse(stdout)).toMatchObject({
    status: "completed",
    results: [{ variant: "base", runs: [{ seed: 0 }] }],
  });
  expect((await fedloom("report", "runs/a study", "--out", "drawn")).stdout).toBe(`${join("drawn/report.html")}\n`);
  expect(read("drawn/report.html")).toContain("compare 'a study.yaml' --set seeds=1 --set 'title=&quot;1&quot;'");
  expect(await fedloom("compare", "a study.yaml", "--set", "seeds=many")).toEqual({
    code: 2,
    stdout: "",
    stderr: "error: --set seeds: give the number of seeds, or a list of whole numbers.\n",
  });
});
