import { z } from "zod";
import { parse } from "csv-parse/sync";
import { InputError } from "../../shared/errors";
import { decodeText, readInput } from "../../shared/files";
import { sharedFrom } from "../../shared/memory";
import { filePath } from "../../shared/schema";
import { Dictionary } from "../formats/dictionary";
import { assemble, exampleOptions, type Part } from "./assemble";
import { defineSource } from "./define";

export const csv = defineSource({
  name: "csv",
  options: {
    train: filePath.describe("The training file."),
    test: filePath.optional().describe("The test file."),
    label: z.string().describe("The column to predict."),
    client: z.string().optional().describe("The column that names each row's client."),
    ...exampleOptions,
  },
  read(spec, context) {
    const part = (where: string): Part => {
      context.dependsOn(where);
      const [header, ...rows] = parse(decodeText(readInput(where, context)), { skip_empty_lines: true });
      const label = header.indexOf(spec.label);
      const client = header.indexOf(spec.client ?? "");
      if (label < 0) throw new InputError(`${where}: there is no column "${spec.label}".`);
      const x = rows.flatMap((row) => row.filter((_, i) => i !== label && i !== client).map(Number));
      if (x.some(Number.isNaN)) throw new InputError(`${where}: features must be numbers.`);
      const place = (row: number): string => `${where}, line ${row + 2}`;
      const ids = new Dictionary();
      return {
        where,
        rows: rows.length,
        shape: [x.length / rows.length],
        x: sharedFrom(Float32Array, x),
        labels: { values: Float64Array.from(rows, (row) => Number(row[label])), place },
        clients:
          client < 0
            ? undefined
            : { values: Int32Array.from(rows, (row) => ids.codeOf(row[client])), names: ids.names, place },
      };
    };
    return Promise.resolve(assemble(part(spec.train), spec.test ? part(spec.test) : undefined, spec, context));
  },
});
