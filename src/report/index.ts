/** Run folders and studies in, HTML and SVG out. */
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { FILES, readRun } from "../coordinator/folder/stored-run";
import { replaceFile } from "../coordinator/folder/writing";
import type { StudyView } from "./view";

export { sceneOf, type Scene } from "./scene";
export type { Series, StudyView, Table } from "./view";

const escape = (text: string): string => text.replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);

/** Writes report.html into `directory`, and gives its path. */
export function writeStudyReport({ title, command, table }: StudyView, directory: string): Promise<string> {
  const rows = [table.header, ...table.rows].map((row) => `<tr>${row.map((c) => `<td>${escape(c)}`).join("")}`);
  const path = join(directory, FILES.report);
  mkdirSync(directory, { recursive: true });
  replaceFile(path, [
    `<!doctype html><meta charset="utf-8"><h1>${escape(title)}</h1><table>${rows.join("")}</table><pre>${escape(command)}</pre>`,
  ]);
  return Promise.resolve(path);
}

/** Writes the page of one run into its folder, or of several runs into `out`, and gives its path. */
export async function writeReport(directories: string[], out?: string): Promise<string> {
  const rows = directories.map(readRun).map(({ directory, summary }) => [directory, summary.status, summary.digest]);
  const table = { header: ["Run", "Status", "Digest"], rows };
  return writeStudyReport({ title: "Runs", command: "", series: [], table }, out ?? directories[0]);
}
