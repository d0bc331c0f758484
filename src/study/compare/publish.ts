/** Writes a study's results, tables and report. */
import { join } from "node:path";
import { replaceFile } from "../../coordinator/folder/writing";
import { writeStudyReport, type StudyView } from "../../report";
import type { Checked } from "./check";
import { readFindings, readStudy, STUDY_FILES } from "./folder";
import { asCsv, asLatex, asMarkdown, asText } from "./formats";
import { cellText } from "./plan";
import { resultsOf, type Findings, type VariantResult } from "./results";
import { notesOf, numericTable, readableTable } from "./table";

export type Tables = Record<"text" | "csv" | "markdown" | "latex", string>;

export function tablesOf(plan: Checked, results: VariantResult[]): Tables {
  const [table, notes] = [readableTable(plan, results), notesOf(plan)];
  return {
    text: asText(table, notes),
    csv: asCsv(numericTable(plan, results)),
    markdown: asMarkdown(table, notes),
    latex: asLatex(table, notes),
  };
}

/** The contents of the files that hold a finished study's conclusions, by name. */
export function conclusionsOf(plan: Checked, results: VariantResult[]): [name: string, contents: string][] {
  const tables = Object.entries(tablesOf(plan, results)) as [keyof Tables, string][];
  return [
    ...tables.map(([format, contents]): [string, string] => [STUDY_FILES[format], contents]),
    [STUDY_FILES.results, `${JSON.stringify(results, undefined, 2)}\n`],
  ];
}

function viewOf(plan: Checked, command: string, findings: Findings[]): StudyView {
  return {
    title: plan.title,
    command,
    series: plan.entries.map(({ variant, cell, scene }, i) => ({
      name: variant,
      cell: cellText(cell) || undefined,
      seeds: plan.seeds.map((seed) => findings[i].outcomes.get(seed)?.rows ?? []).filter((rows) => rows.length > 0),
      scene,
    })),
    table: readableTable(plan, resultsOf(plan, findings)),
    target: plan.target,
    notes: notesOf(plan),
  };
}

/** Gives the report's path. */
export function publish(directory: string, plan: Checked, command: string, findings: Findings[]): Promise<string> {
  for (const [name, contents] of conclusionsOf(plan, resultsOf(plan, findings)))
    replaceFile(join(directory, name), [contents]);
  return writeStudyReport(viewOf(plan, command, findings), directory);
}

/** Draws the report of the runs that a study folder holds, into it or into `out`, and gives its path. */
export async function redrawStudy(directory: string, out = directory): Promise<string> {
  const { plan, command } = readStudy(directory);
  return writeStudyReport(viewOf(plan, command, readFindings(directory, plan)), out);
}
