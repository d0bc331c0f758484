/** Plain text: an example is a window of characters, and its label is the next one. Each file is a client. */
import { basename } from "node:path";
import { InputError } from "../../shared/errors";
import { count, fraction } from "../../shared/schema";
import { recordInput } from "../formats/bytes";
import { readWholeText } from "../formats/text";
import { allocate } from "../limits";
import { shareOf } from "../split";
import { assemble, type Part } from "./assemble";
import { allocateTokens, requireClassification, tokenizer, vocabularyOf } from "./characters";
import { defineSource, type ReadContext } from "./define";
import { describeFiles, fileOptions, listFiles } from "./files";

interface Window {
  length: number;
  stride: number;
}

/** The windows `first` to `first + rows` of a file. */
interface Span {
  path: string;
  tokens: Int32Array;
  first: number;
  rows: number;
}

async function readTexts(paths: string[], context: ReadContext): Promise<string[]> {
  const texts: string[] = [];
  for (const path of paths) {
    await recordInput(path, context);
    const content = await readWholeText(path, context.signal);
    if (content.includes("\0"))
      throw new InputError(`${path}: this is not text, as it has zero bytes. Check the path.`);
    texts.push(content.replace(/\r\n?/g, "\n").normalize());
  }
  return texts;
}

function wholeFile(path: string, tokens: Int32Array, { length, stride }: Window): Span {
  if (tokens.length > length) return { path, tokens, first: 0, rows: Math.ceil((tokens.length - length) / stride) };
  throw new InputError(
    `${path}: ${tokens.length} characters are too few for a window of ${length} and its label. ` +
      `Lower data.source.length, or leave the file out.`,
  );
}

function partOf(spans: Span[], vocabulary: string[], { length, stride }: Window): Part {
  const where = describeFiles(spans.map(({ path }) => path));
  const rows = spans.reduce((sum, span) => sum + span.rows, 0);
  const x = allocateTokens(vocabulary, rows * length, `${where} (a larger data.source.stride makes fewer rows)`);
  const labels = allocate(Int32Array, rows, where);
  const files = allocate(Int32Array, rows, where);
  let row = 0;
  spans.forEach(({ tokens, first, rows: windows }, file) => {
    for (let start = first * stride; start < (first + windows) * stride; start += stride, row++) {
      for (let i = 0; i < length; i++) x[row * length + i] = tokens[start + i];
      labels[row] = tokens[start + length];
      files[row] = file;
    }
  });
  const place = (): string => where;
  const names = spans.map(({ path }) => basename(path));
  return {
    where,
    rows,
    shape: [length],
    x,
    labels: { values: labels, place },
    clients: { values: files, names, place },
  };
}

export const text = defineSource({
  name: "text",
  options: {
    ...fileOptions,
    length: count.max(1_000_000).default(80).describe("The characters in an example."),
    stride: count.default(1).describe("The characters from the start of one example to the start of the next."),
    testShare: fraction
      .default(0.2)
      .describe("Without test data: the share at the end of each file that is for tests."),
  },
  async read(options, context) {
    const files = listFiles(options, /\.(txt|text)(\.gz)?$/i, context);
    requireClassification(context, describeFiles(files.train));
    const paths = [...files.train, ...(files.test ?? [])];
    const texts = await readTexts(paths, context);
    const vocabulary = vocabularyOf(texts);
    const spans = texts.map(tokenizer(vocabulary)).map((tokens, i) => wholeFile(paths[i], tokens, options));
    const train = spans.slice(0, files.train.length);
    // Windows overlap, so a random split would put the test labels into the training rows.
    const test = files.test
      ? spans.slice(train.length)
      : train.map((span) => {
          const rows = shareOf(span.rows, options.testShare);
          span.rows -= rows;
          return { ...span, first: span.rows, rows };
        });
    const testPart = test.some(({ rows }) => rows > 0) ? partOf(test, vocabulary, options) : undefined;
    const data = assemble(partOf(train, vocabulary, options), testPart, { classes: vocabulary.length }, context);
    return { ...data, classNames: vocabulary, vocabulary };
  },
});
