/** Small experiments for the executors' tests, and a handle on the trap in them. */
import { readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import type { Experiment } from "../../src";
import { scratch, until, write } from "./harness";

/** Its model and its rows are long enough to travel as blobs. */
export function smallWorld(changes: object = {}): Experiment {
  const examples = (rows: number): object => ({
    x: Array.from({ length: rows * 64 }, (_, i) => ((i * i * 31 + i) % 97) / 97),
    y: Array.from({ length: rows }, (_, i) => i % 3),
  });
  const { data, ...rest } = changes as { data?: object };
  return {
    clients: 8,
    rounds: 4,
    data: { source: { type: "arrays", train: examples(160), test: examples(30) }, ...data },
    model: { type: "mlp", hidden: [80] },
    local: { batchSize: 5, optimizer: { type: "sgd", lr: 0.05 } },
    algorithm: "fedavg",
    evaluate: { every: 2 },
    ...rest,
  } as Experiment;
}

/** Needs no data, so it can be written to a file and resumed from its folder. */
export const quadratics = {
  clients: 8,
  rounds: 5,
  objective: { type: "random-quadratics", dimensions: 8 },
  local: { steps: 2, optimizer: { type: "sgd", lr: 0.05 } },
  algorithm: "scaffold",
  evaluate: { every: 1 },
  checkpoint: { every: 1 },
};

export interface Trap {
  /** What an experiment needs to have it. It springs in round 3, for client 2. */
  keys: { plugins: string[]; stages: { type: string; folder: string }[] };
  arm(action: "hold" | "throw" | "exit"): void;
  isArmed(): boolean;
  disarm(): void;
  /** Waits until it holds so many processes, and gives their ids. */
  held(count?: number): Promise<number[]>;
  release(): void;
}

export function createTrap(): Trap {
  const folder = scratch();
  const marks = (): string[] => readdirSync(folder).filter((name) => name.startsWith("held-"));
  const remove = (names: string[]): void => names.forEach((name) => rmSync(join(folder, name), { force: true }));
  const disarm = (): void => remove(["hold", "throw", "exit"]);
  return {
    keys: { plugins: [join(__dirname, "trap.mjs")], stages: [{ type: "trap", folder }] },
    arm: (action) => void write(folder, action, ""),
    isArmed: () => readdirSync(folder).length > marks().length,
    disarm,
    async held(count = 1) {
      await until(() => marks().length >= count);
      return marks().map((name) => Number(name.slice("held-".length)));
    },
    release() {
      disarm();
      remove(marks());
    },
  };
}
