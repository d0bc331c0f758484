/** The flags and exit codes that several commands share. */
import { InvalidArgumentError, Option, type Command } from "commander";
import { parseAssignment, type Mapping } from "../experiment/source";
import { KERNEL_CHOICES, type ExecutionOptions } from "../study/options";

export const EXIT = { done: 0, failed: 1, badInput: 2, interrupted: 130 } as const;

export type ExecutionFlags = Pick<ExecutionOptions, "workers" | "kernels" | "stateMemoryMb">;

export interface CommonFlags {
  set?: Mapping;
  json?: boolean;
}

function wholeNumber(text: string): number {
  if (!/^\d+$/.test(text)) throw new InvalidArgumentError("Give a whole number, 0 or more.");
  return Number(text);
}

export const workersFlag = (): Option =>
  new Option("--workers <n>", "worker threads; 0 runs inline (default: one for each core)").argParser(wholeNumber);

export const setFlag = (): Option =>
  new Option("--set <key=value>", "change a setting, such as local.optimizer.lr=0.1; may be repeated").argParser(
    (text, earlier: Mapping = {}) => Object.fromEntries([...Object.entries(earlier), parseAssignment(text)]),
  );

export const jsonFlag = (): Option => new Option("--json", "print the result as JSON");

export function withExecutionFlags(command: Command): Command {
  return command
    .addOption(workersFlag())
    .addOption(new Option("--kernels <set>", "the instruction set; all give the same bits").choices(KERNEL_CHOICES))
    .option(
      "--state-memory-mb <n>",
      "client state kept in memory before it spills to disk (default: 2048)",
      wholeNumber,
    );
}

/** The first Ctrl-C or SIGTERM asks for a clean stop. The second exits at once. */
export function interruptSignal(): AbortSignal {
  const controller = new AbortController();
  for (const signal of ["SIGINT", "SIGTERM"]) {
    process.on(signal, () => {
      if (controller.signal.aborted) process.exit(EXIT.interrupted);
      console.error("\nStopping after this round. Press Ctrl-C again to exit at once.");
      controller.abort();
    });
  }
  return controller.signal;
}
