/** Finds a published file in the cache, or fetches it there. */
import { createHash, randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { mkdir, open, rename, rm } from "node:fs/promises";
import { homedir } from "node:os";
import { isAbsolute, join, resolve } from "node:path";
import type { LoadContext } from "../shared/context";
import { InputError, messageOf } from "../shared/errors";
import { digestOf, rawChunks } from "./formats/bytes";

const STALL_SECONDS = 60;

export interface Published {
  /** The folder in the cache and on a mirror. */
  name: string;
  /** Ends in a slash. */
  address: string;
  /** The MD5 of each file, which is what their publishers give. */
  files: Record<string, string>;
}

type Context = Pick<LoadContext, "signal" | "download" | "warn">;

export function cacheFolder(name: string): string {
  const { FEDLOOM_CACHE, XDG_CACHE_HOME = "" } = process.env;
  if (FEDLOOM_CACHE) return resolve(FEDLOOM_CACHE, name);
  return join(isAbsolute(XDG_CACHE_HOME) ? XDG_CACHE_HOME : join(homedir(), ".cache"), "fedloom", name);
}

function addressOf({ name, address }: Published, file: string): string {
  const mirror = process.env.FEDLOOM_MIRROR;
  return mirror ? `${mirror.replace(/\/+$/, "")}/${name}/${file}` : address + file;
}

/** Streams a file to `path` and returns its MD5. */
async function fetchTo(path: string, address: string, name: string, context: Context): Promise<string> {
  const stop = new AbortController();
  const abort = (): void => stop.abort();
  const stall = setTimeout(() => stop.abort(new Error(`nothing came for ${STALL_SECONDS} s`)), STALL_SECONDS * 1000);
  context.signal?.addEventListener("abort", abort);
  try {
    context.signal?.throwIfAborted();
    const response = await fetch(address, { signal: stop.signal, headers: { "accept-encoding": "identity" } });
    if (!response.ok || !response.body) throw new Error(`the server answered ${response.status}`);
    const totalBytes = Number(response.headers.get("content-length")) || undefined;
    const hash = createHash("md5");
    const file = await open(path, "w");
    try {
      let bytes = 0;
      for await (const chunk of response.body as AsyncIterable<Uint8Array>) {
        await file.appendFile(chunk);
        hash.update(chunk);
        stall.refresh();
        context.download({ name, bytes: (bytes += chunk.length), totalBytes });
      }
    } finally {
      await file.close();
    }
    return hash.digest("hex");
  } finally {
    clearTimeout(stall);
    context.signal?.removeEventListener("abort", abort);
    abort();
  }
}

/** A file gets its name only once it is whole and checked, so runs may download side by side. */
async function download(set: Published, file: string, folder: string, context: Context): Promise<void> {
  if (!["", "0", undefined].includes(process.env.FEDLOOM_OFFLINE)) throw new Error("FEDLOOM_OFFLINE is set");
  await mkdir(folder, { recursive: true });
  const partial = join(folder, `${file}.${randomUUID()}.partial`);
  try {
    const md5 = await fetchTo(partial, addressOf(set, file), `${set.name}/${file}`, context);
    if (md5 !== set.files[file]) throw new Error(`${file} arrived with the wrong checksum, ${md5}`);
    await rename(partial, join(folder, file));
  } finally {
    await rm(partial, { force: true });
  }
}

/** Makes sure that the cache has every file of the set, and returns its folder. */
export async function obtain(set: Published, context: Context): Promise<string> {
  const folder = cacheFolder(set.name);
  const absent = (file: string): boolean => !existsSync(join(folder, file));
  for (const [file, md5] of Object.entries(set.files)) {
    if (!absent(file)) {
      if ((await digestOf(rawChunks(join(folder, file), context.signal), "md5")) === md5) continue;
      context.warn(`${join(folder, file)} is not the published file (MD5 ${md5}). Delete it to download it again.`);
      continue;
    }
    try {
      await download(set, file, folder, context);
    } catch (error) {
      context.signal?.throwIfAborted();
      const cause = (error as { cause?: unknown }).cause;
      const wanted = Object.keys(set.files).filter(absent);
      throw new InputError(
        [
          `${set.name} is not on this machine and could not be downloaded: ${messageOf(cause ?? error)}.`,
          `Fetch these files and put them, as they are, in ${folder}`,
          ...wanted.map((name) => `  ${addressOf(set, name)} (MD5 ${set.files[name]})`),
          `Or use "fashion-mnist-small", which comes with fedloom.`,
        ].join("\n"),
      );
    }
  }
  return folder;
}
