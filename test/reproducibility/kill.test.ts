import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import seedrandom from "seedrandom";
import { fedloom, read, scratch, start, write } from "../support/cli";
import { run } from "../support/library";
import { EXPERIMENTS } from "./experiments";

/** For each kind of run. */
const KILLS = Number(process.env.FEDLOOM_KILLS ?? 2);
const ROUNDS = 60 * KILLS + 60;
// A checkpoint every few rounds makes it likely that a kill meets one half written.
const lengthened = { rounds: ROUNDS, checkpoint: { every: 3 }, save: { clientLog: true } };

function latestRound(out: string): number {
  const rows = existsSync(join(scratch, out, "metrics.jsonl")) ? read(out, "metrics.jsonl") : "";
  return Number([...rows.matchAll(/"round":(\d+)/g)].at(-1)?.[1] ?? -1);
}

async function until(isDone: () => boolean): Promise<void> {
  while (!isDone()) await setTimeout(2);
}

test.each(["stages", "asynchronous", "relay"] as const)(
  "the %s run survives SIGKILL at random moments, on changing worker counts",
  async (name) => {
    const file = write(`${name}.yaml`, { ...EXPERIMENTS[name], ...lengthened });
    const random = seedrandom(name);
    await run(file, { out: join(scratch, `${name}-calm`) });
    for (let kill = 0; kill < KILLS; kill++) {
      const round = 60 * kill + 50 * random();
      const { child, ended } = start([
        ...(kill === 0 ? ["run", file, "--out"] : ["resume"]),
        name,
        "--workers",
        `${kill % 3}`,
      ]);
      const before = latestRound(name);
      await until(() => latestRound(name) > Math.max(round, before) || child.exitCode !== null);
      await setTimeout(5 * random());
      child.kill("SIGKILL");
      expect((await ended).code).toBeNull();
    }
    expect(await fedloom("resume", name, "--workers", "2")).toMatchObject({ code: 0 });
    for (const output of ["metrics.jsonl", "model.safetensors", "best.safetensors", "clients.csv"]) {
      const [own, calm] = [name, `${name}-calm`].map((out) => readFileSync(join(scratch, out, output)));
      expect([output, own.equals(calm)]).toEqual([output, true]);
    }
  },
  60_000 * KILLS,
);

const endless = { ...EXPERIMENTS.synchronous, rounds: 1e9 };

test.each(["SIGINT", "SIGTERM"] as const)(
  "%s ends a run at a checkpoint, and meanwhile its folder is taken",
  async (signal) => {
    const file = write("endless.yaml", endless);
    const { child, ended } = start(["run", file, "--out", signal, "--workers", "0"]);
    try {
      await until(() => latestRound(signal) > 0 || child.exitCode !== null);
      const rival = await fedloom(
        ...(signal === "SIGINT" ? ["resume", signal] : ["run", file, "--out", signal, "--force"]),
      );
      expect(rival).toMatchObject({ code: 2, stderr: expect.stringContaining(`a live run (process ${child.pid})`) });
    } finally {
      child.kill(signal);
    }
    expect(await ended).toMatchObject({ code: 130, stderr: expect.stringContaining(`fedloom resume ${signal}`) });
    const { status, round } = JSON.parse(read(signal, "summary.json"));
    expect(status).toBe("interrupted");
    expect(existsSync(join(scratch, signal, "checkpoints", `round-${String(round).padStart(6, "0")}.checkpoint`))).toBe(
      true,
    );
  },
);

test("a second Ctrl-C does not wait for the round", async () => {
  const slow = { clients: 1, rounds: 1, objective: "points", algorithm: "stuck", plugins: ["./stuck.js"] };
  write(
    "stuck.js",
    `export default require("fedloom/plugin").defineFederated({ name: "stuck", options: {}, turn() { for (;;); } });`,
  );
  const { child, ended } = start(["run", write("slow.yaml", slow), "--out", "slow", "--workers", "1"]);
  await until(() => latestRound("slow") === 0 || child.exitCode !== null);
  const repeat = setInterval(() => child.kill("SIGINT"), 100);
  expect((await ended.finally(() => clearInterval(repeat))).code).toBe(130);
});
