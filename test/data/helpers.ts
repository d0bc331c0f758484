import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { dataSchema, loadData, rowsOf } from "../../src/data";

export const fixture = (name) => join(__dirname, "fixtures", name);

export const scratch = mkdtempSync(join(tmpdir(), "fedloom-data-"));
afterAll(() => rmSync(scratch, { recursive: true }));

let written = 0;

export function write(content, name = `file-${written++}`) {
  const path = join(scratch, name);
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, content);
  return path;
}

export function listener(seed = 1, signal = undefined) {
  const heard = { warnings: [], checksums: {}, progress: [] };
  const context = {
    seed,
    signal,
    warn: (message) => heard.warnings.push(message),
    checksum: (name, sha256) => (heard.checksums[name] = sha256),
    download: (progress) => heard.progress.push(progress),
  };
  return { heard, context };
}

export async function load(data, clients = undefined, seed = 1) {
  const { heard, context } = listener(seed);
  return { ...(await loadData(dataSchema.parse(data), clients, context)), ...heard };
}

/** Reads a source with no test split, for one client unless it names its own. */
export function read(source, rest = {}) {
  const data = { source: { testShare: 0, ...source }, ...rest };
  return load(data, dataSchema.parse(data).partition.type === "natural" ? undefined : 1);
}

export const refusal = (message) => ({ name: "InputError", message: expect.stringMatching(message) });

export const listsOf = (partition, of = rowsOf) =>
  Array.from({ length: partition.clients + partition.unseenClients }, (_, client) => [...of(partition, client)]);

export const upTo = (length) => Array.from({ length }, (_, i) => i);

export const ascending = (values) => [...values].sort((a, b) => a - b);

/** Row i has the feature i and the label i mod `classes`. */
export const counting = (rows, classes = 10, more = {}) => ({
  type: "arrays",
  train: { x: upTo(rows), y: upTo(rows).map((row) => row % classes), ...more },
  testShare: 0,
});

export function idxBytes(shape, values, type = 8) {
  const header = Buffer.from([0, 0, type, shape.length, ...shape.flatMap(() => [0, 0, 0, 0])]);
  shape.forEach((size, axis) => header.writeUInt32BE(size, 4 + 4 * axis));
  return Buffer.concat([header, Buffer.from(values)]);
}
