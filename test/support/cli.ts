/** The built command line, run as a user runs it. */
import { spawn, type ChildProcess } from "node:child_process";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { stringify } from "yaml";

export const root = join(__dirname, "..", "..");
export const scratch = mkdtempSync(join(tmpdir(), "fedloom-cli-"));
afterAll(() => rmSync(scratch, { recursive: true }));

export interface Ended {
  code: number | null;
  stdout: string;
  stderr: string;
}

export function start(args: string[], cwd = scratch): { child: ChildProcess; ended: Promise<Ended> } {
  const child = spawn(process.execPath, [join(root, "dist", "cli", "main.js"), ...args], { cwd });
  const output = { stdout: "", stderr: "" };
  child.stdout.on("data", (text) => (output.stdout += text));
  child.stderr.on("data", (text) => (output.stderr += text));
  return { child, ended: new Promise((resolve) => child.on("close", (code) => resolve({ code, ...output }))) };
}

export const fedloom = (...args: string[]): Promise<Ended> => start(args).ended;

/** Writes text, or settings as YAML, into the scratch folder. */
export function write(name: string, contents: string | Uint8Array | object): string {
  const path = join(scratch, name);
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(
    path,
    typeof contents === "string" || ArrayBuffer.isView(contents) ? (contents as string) : stringify(contents),
  );
  return path;
}

export const read = (...path: string[]): string => readFileSync(join(scratch, ...path), "utf8");
