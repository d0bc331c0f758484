/** Sources whose features, labels and client ids are arrays of their own: IDX, npy and npz. */
import { z } from "zod";
import { InputError, suggest } from "../../shared/errors";
import { product } from "../../shared/math";
import { filePath, options } from "../../shared/schema";
import { type Chunks, fileChunks, recordInput } from "../formats/bytes";
import { readIdx } from "../formats/idx";
import { readNpy } from "../formats/npy";
import { asFloats, type Precision, type Tensor } from "../formats/tensor";
import { type Archive, withZip } from "../formats/zip";
import { assemble, exampleOptions, type Part } from "./assemble";
import { defineSource, type ReadContext } from "./define";
import type { Located } from "./labels";

function alongside(x: Tensor, tensor: Tensor, what: string, maxAxes: number): Located {
  const { where, shape } = tensor;
  const width = product(shape.slice(1));
  if (shape[0] !== x.shape[0] || shape.length > 2 || width === 0 || (maxAxes === 1 && width > 1)) {
    throw new InputError(
      `${where}: the shape is [${shape.join(", ")}], but ${x.where} has ${x.shape[0]} rows. Give ${what} for each row.`,
    );
  }
  return { ...tensor, place: (index) => `${where}, index ${Math.floor(index / width)}` };
}

export function partFrom(x: Tensor, y: Tensor, clients?: Tensor): Part {
  const { where } = x;
  const [rows, ...shape] = x.shape;
  if (x.names) throw new InputError(`${where}: features must be numbers, and this array holds text.`);
  if (x.shape.length === 0) throw new InputError(`${where}: this is a single number. Give one row for each example.`);
  const values = x.values instanceof Float64Array ? asFloats(x.values, where) : x.values;
  if (values instanceof Float32Array) {
    for (let i = 0; i < values.length; i++) {
      if (values[i] - values[i] === 0) continue;
      throw new InputError(
        `${where}, index ${Math.floor(i / product(shape))}: a feature is ${values[i]} as float32. ` +
          `Replace the value or remove the row.`,
      );
    }
  }
  const labels = alongside(x, y, "a label", 2);
  return { where, rows, shape, x: values, labels, clients: clients && alongside(x, clients, "one client id", 1) };
}

type TensorReader = (chunks: Chunks, where: string, precision: Precision) => Promise<Tensor>;

async function partFromFiles(
  read: TensorReader,
  { x, y, client }: { x: string; y: string; client?: string },
  context: ReadContext,
): Promise<Part> {
  const open = async (path: string, precision: Precision): Promise<Tensor> => {
    await recordInput(path, context);
    return read(fileChunks(path, context.signal), path, precision);
  };
  const clients = client === undefined ? undefined : await open(client, "exact");
  return partFrom(await open(x, "features"), await open(y, "exact"), clients);
}

const idxFiles = options({
  images: filePath.describe("The file of images, gzipped or not."),
  labels: filePath.describe("The file of labels, gzipped or not."),
});

export const idx = defineSource({
  name: "idx",
  options: {
    train: idxFiles.describe("The training files."),
    test: idxFiles.optional().describe("The test files."),
    ...exampleOptions,
  },
  async read({ train, test, ...rest }, context) {
    const part = ({ images, labels }: typeof train): Promise<Part> =>
      partFromFiles(readIdx, { x: images, y: labels }, context);
    return assemble(await part(train), test && (await part(test)), rest, context);
  },
});

const npyFiles = { x: filePath.describe("The file of features."), y: filePath.describe("The file of labels.") };

export const npy = defineSource({
  name: "npy",
  options: {
    train: options({ ...npyFiles, client: filePath.optional().describe("The file of client ids.") }).describe(
      "The training files.",
    ),
    test: options(npyFiles).optional().describe("The test files."),
    ...exampleOptions,
  },
  async read({ train, test, ...rest }, context) {
    const part = (files: typeof train): Promise<Part> => partFromFiles(readNpy, files, context);
    return assemble(await part(train), test && (await part(test)), rest, context);
  },
});

interface ArrayNames {
  features: string;
  label: string;
  client?: string;
}

/** The entry for an array, which may be marked as Keras marks it: `x_train`, `x_test`. */
function entryFor(archive: Archive, name: string, role: "train" | "test"): string | undefined {
  const entries = [...archive.keys()];
  return [`${name}_${role}.npy`, `${name}.npy`]
    .map((wanted) => (archive.has(wanted) ? wanted : entries.find((e) => e.toLowerCase() === wanted.toLowerCase())))
    .find((entry) => entry !== undefined);
}

async function partFromArchive(
  archive: Archive,
  path: string,
  role: "train" | "test",
  names: ArrayNames,
): Promise<Part> {
  const bare = (entry: string): string => entry.replace(/\.npy$/, "");
  const open = (key: keyof ArrayNames, precision: Precision): Promise<Tensor> => {
    const name = names[key] ?? key;
    const entry = entryFor(archive, name, role) ?? "";
    const chunks = archive.get(entry);
    if (chunks) return readNpy(chunks(), `${path}, array "${bare(entry)}"`, precision);
    throw new InputError(
      `${path}: there is no array "${name}". Name it in data.source.${key}. ` +
        suggest(name, [...archive.keys()].map(bare)),
    );
  };
  const hasClients = role === "train" && (names.client ?? entryFor(archive, "client", role)) !== undefined;
  const clients = hasClients ? await open("client", "exact") : undefined;
  return partFrom(await open("features", "features"), await open("label", "exact"), clients);
}

export const npz = defineSource({
  name: "npz",
  options: {
    train: filePath.describe("The training file. With arrays named x_train and x_test, it holds the test set too."),
    test: filePath.optional().describe("The test file."),
    features: z.string().default("x").describe("The array of features."),
    label: z.string().default("y").describe("The array of labels."),
    client: z.string().optional().describe('The array of client ids. If unset, "client" where there is one.'),
    ...exampleOptions,
  },
  async read(spec, context) {
    const { train, test, features } = spec;
    for (const path of test === undefined ? [train] : [train, test]) await recordInput(path, context);
    return withZip(train, context.signal, async (archive) => {
      const training = await partFromArchive(archive, train, "train", spec);
      let testing: Part | undefined;
      if (test !== undefined) {
        testing = await withZip(test, context.signal, (other) => partFromArchive(other, test, "test", spec));
      } else if (entryFor(archive, features, "test") !== entryFor(archive, features, "train")) {
        testing = await partFromArchive(archive, train, "test", spec);
      }
      return assemble(training, testing, spec, context);
    });
  },
});
