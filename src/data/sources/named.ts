import { existsSync } from "node:fs";
import { join } from "node:path";
import { packageRoot } from "../../shared/files";
import { digestOf, fileChunks } from "../formats/bytes";
import { readIdx } from "../formats/idx";
import { assemble, type Part } from "./assemble";
import { defineSource, type ReadContext, type SourceData } from "./define";
import { partFrom } from "./tensors";

const FOLDERS = {
  "fashion-mnist-small": join(packageRoot, "datasets", "fashion-mnist-small"),
  "fashion-mnist": "/usr/share/datasets/fashion-mnist",
};

async function read(name: keyof typeof FOLDERS, context: ReadContext): Promise<SourceData> {
  const path = (file: string): string => join(FOLDERS[name], `${file}-ubyte.gz`);
  const part = async (prefix: string): Promise<Part> =>
    partFrom(
      await readIdx(fileChunks(path(`${prefix}-images-idx3`)), name, "features"),
      await readIdx(fileChunks(path(`${prefix}-labels-idx1`)), name, "exact"),
    );
  context.checksum(name, await digestOf(fileChunks(path("train-labels-idx1")), "sha256"));
  return assemble(await part("train"), await part("t10k"), {}, context);
}

export const namedSources = [
  defineSource({ name: "fashion-mnist-small", options: {}, read: (_, c) => read("fashion-mnist-small", c) }),
  defineSource({ name: "fashion-mnist", options: {}, read: (_, c) => read("fashion-mnist", c) }),
] as const;

export function datasetStatus(): { name: string; available: boolean; location: string }[] {
  return Object.entries(FOLDERS).map(([name, location]) => ({ name, available: existsSync(location), location }));
}
