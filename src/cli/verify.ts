import type { Command } from "commander";
import { verify } from "../study/verify";
import { tellAgreement } from "./agreement";
import { interruptSignal, jsonFlag, setFlag, withExecutionFlags, type CommonFlags, type ExecutionFlags } from "./flags";
import { showProgress } from "./progress";

export function verifyCommand(program: Command): void {
  const command = program
    .command("verify")
    .description("run a folder's experiment again and check every stored result")
    .argument("<dir>", "a run folder")
    .addOption(setFlag());
  withExecutionFlags(command)
    .addOption(jsonFlag())
    .action(async (directory: string, { json, ...flags }: CommonFlags & ExecutionFlags) => {
      const progress = showProgress();
      const agreement = await verify(directory, {
        ...flags,
        signal: interruptSignal(),
        onEvent: progress.onEvent,
      }).finally(() => progress.stop());
      tellAgreement(agreement, `${directory} and its repeat`, json);
    });
}
