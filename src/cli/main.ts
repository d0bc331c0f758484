#!/usr/bin/env node
import { Command, CommanderError } from "commander";
import { codeOf, DivergedError, InputError, messageOf, RunError } from "../shared/errors";
import { packageVersion } from "../shared/versions";
import { compareCommand } from "./compare";
import { diffCommand } from "./diff";
import { doctorCommand } from "./doctor";
import { EXIT } from "./flags";
import { initCommand } from "./init";
import { inspectCommand } from "./inspect";
import { privacyCommand } from "./privacy";
import { reportCommand } from "./report";
import { resumeCommand } from "./resume";
import { runCommand } from "./run";
import { verifyCommand } from "./verify";
import { workerCommand } from "./worker";

const program = new Command("fedloom")
  .description("Simulates federated and decentralized learning.")
  .version(packageVersion())
  .exitOverride();
const commands = [runCommand, resumeCommand, compareCommand, verifyCommand, diffCommand, reportCommand, inspectCommand];
for (const add of [...commands, privacyCommand, workerCommand, initCommand, doctorCommand]) add(program);

function exitCodeOf(error: unknown): number {
  if (error instanceof CommanderError) return error.exitCode === 0 ? EXIT.done : EXIT.badInput;
  if ((error as Partial<Error> | undefined)?.name === "AbortError") return EXIT.interrupted;
  const isExpected = error instanceof InputError || error instanceof RunError || error instanceof DivergedError;
  // Anything else is a bug in fedloom, and its report needs the trace.
  console.error(isExpected ? `error: ${messageOf(error)}` : error);
  return error instanceof InputError ? EXIT.badInput : EXIT.failed;
}

// A reader such as `head` may close its pipe early, which is no reason to lose a run.
for (const output of [process.stdout, process.stderr]) {
  output.on("error", (error) => {
    if (codeOf(error) !== "EPIPE") throw error;
  });
}

program.parseAsync().catch((error: unknown) => (process.exitCode = exitCodeOf(error)));
