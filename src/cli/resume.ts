import type { Command } from "commander";
import { resume } from "../study/resume";
import { jsonFlag, setFlag, withExecutionFlags, type CommonFlags, type ExecutionFlags } from "./flags";
import { runAndTell } from "./outcome";

export function resumeCommand(program: Command): void {
  const command = program
    .command("resume")
    .description("carry on after a stop or a crash; --set rounds=N extends a finished run")
    .argument("<dir>", "a run folder")
    .addOption(setFlag());
  withExecutionFlags(command)
    .addOption(jsonFlag())
    .action(async (directory: string, { json, ...flags }: CommonFlags & ExecutionFlags) => {
      await runAndTell(directory, json, (options) => resume(directory, { ...flags, ...options }));
    });
}
