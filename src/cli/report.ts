import type { Command } from "commander";
import { writeReport } from "../report";
import { InputError } from "../shared/errors";
import { jsonFlag } from "./flags";

async function draw(directories: string[], out: string | undefined): Promise<string> {
  if (out !== undefined && /\.html?$|^$/i.test(out)) {
    throw new InputError(`--out "${out}": give a folder. The page in it is report.html, beside figures/.`);
  }
  return writeReport(directories, out);
}

export function reportCommand(program: Command): void {
  program
    .command("report")
    .description("draw runs or a study as report.html, with its figures as SVG")
    .argument("<dirs...>", "run folders, or one study's folder")
    .option("--out <dir>", "the folder to write into (default: the run's own, or runs/report for several)")
    .addOption(jsonFlag())
    .action(async (directories: string[], { out, json }: { out?: string; json?: boolean }) => {
      const report = await draw(directories, out);
      console.log(json ? JSON.stringify({ report }) : report);
    });
}
