// A stage that changes no value, and lets a test stop or break one turn in mid-task.
import { existsSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { defineStage, z } from "fedloom/plugin";

const never = new Int32Array(new SharedArrayBuffer(4));

export default defineStage({
  name: "trap",
  options: { folder: z.string() },
  send({ options: { folder }, round, sender }) {
    if (process.env.TRAP_BROKEN) throw new Error("this machine is broken");
    if (round !== 3 || sender !== 2) return;
    if (existsSync(join(folder, "throw"))) throw new Error("the trap threw");
    if (existsSync(join(folder, "exit"))) {
      rmSync(join(folder, "exit"));
      process.exit(1);
    }
    if (!existsSync(join(folder, "hold"))) return;
    const mark = join(folder, `held-${process.pid}`);
    writeFileSync(mark, "");
    while (existsSync(mark)) Atomics.wait(never, 0, 0, 20);
  },
});
