/** Sources whose training and test data may each be a file, a list of files or a folder. */
import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { InputError } from "../../shared/errors";
import { unreadable } from "../../shared/files";
import { filePath } from "../../shared/schema";
import type { ReadContext } from "./define";

export const paths = z.union([filePath, z.array(filePath).min(1)], { error: "give a path, or a list of paths." });

export const fileOptions = {
  train: paths.describe("The training data: a file, a list of files or a folder."),
  test: paths.optional().describe("The test data, likewise."),
};

type Paths = z.output<typeof paths>;

const MAX_FOLDER_DEPTH = 3;

function isFolder(path: string): boolean {
  try {
    return statSync(path).isDirectory();
  } catch (error) {
    throw unreadable(path, error);
  }
}

/** Paths relative to `folder`, in an order that no locale changes. */
function filesIn(folder: string, ending: RegExp, context: ReadContext, depth = 1): string[] {
  context.dependsOn(folder);
  let names: string[];
  try {
    names = readdirSync(folder).filter((name) => !name.startsWith("."));
  } catch (error) {
    throw unreadable(folder, error);
  }
  return names.sort().flatMap((name) => {
    const path = join(folder, name);
    if (!isFolder(path)) return ending.test(name) ? [name] : [];
    return depth < MAX_FOLDER_DEPTH ? filesIn(path, ending, context, depth + 1).map((file) => join(name, file)) : [];
  });
}

/** The split that a path names first: `data/train-00000-of-00001.parquet`, `test/all_data.json`. */
function splitOf(relative: string): string | undefined {
  return /(?<![a-z])(train|test|valid|val|dev)(?:ing|ation)?(?![a-z])/i.exec(relative)?.[1].toLowerCase();
}

/** A folder gives its files with the right ending or, where their paths name splits, those of the split asked for. */
export function listFiles(
  spec: { train: Paths; test?: Paths },
  ending: RegExp,
  context: ReadContext,
): { train: string[]; test?: string[] } {
  const list = (given: Paths, split: string, onlyNamed = false): string[] =>
    [given].flat().flatMap((path) => {
      if (!isFolder(path)) return onlyNamed ? [] : [path];
      const all = filesIn(path, ending, context);
      if (all.length === 0) throw new InputError(`${path}: this folder has no files of the source's type.`);
      const named = all.filter((file) => splitOf(file) === split);
      if (named.length > 0 && all.some((file) => splitOf(file) === undefined)) {
        context.warn(`${path}: only the files with "${split}" in their path are read as ${split} data.`);
      }
      if (
        named.length === 0 &&
        !onlyNamed &&
        all.some((file) => splitOf(file) === "train" || splitOf(file) === "test")
      ) {
        throw new InputError(`${path}: its files name splits, but none is "${split}". List the files to read.`);
      }
      return (named.length > 0 || onlyNamed ? named : all).map((file) => join(path, file));
    });
  const train = list(spec.train, "train");
  const test = spec.test === undefined ? list(spec.train, "test", true) : list(spec.test, "test");
  return { train, test: test.length > 0 ? test : undefined };
}

export function describeFiles(files: string[]): string {
  return files.length === 1 ? files[0] : `${files[0]} and ${files.length - 1} more`;
}
