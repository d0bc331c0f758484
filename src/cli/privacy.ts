import type { Command } from "commander";

export function privacyCommand(program: Command): void {
  program.command("privacy").description("convert between noise and epsilon");
}
