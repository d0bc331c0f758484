/** Examples that are already JavaScript values: a caller's arrays, or parsed JSON. */
import { InputError } from "../../shared/errors";
import { Dictionary } from "../formats/dictionary";
import { fitsFloat32, type List, quote, shapeOf, toNumber, type ValueStore, visitEntries } from "../formats/values";
import type { Located } from "./labels";

type Place = (row: number) => string;

function visitRows(rows: List, shape: number[], place: Place, visit: (entry: unknown, row: number) => void): void {
  let row = 0;
  const visitEntry = (entry: unknown): void => visit(entry, row);
  for (; row < rows.length; row++) {
    if (visitEntries(rows[row], shape, visitEntry)) continue;
    throw new InputError(
      `${place(row)}: this does not have the first row's shape, [${shape.join(", ")}]. Pad or remove it.`,
    );
  }
}

export function storeRows(rows: List, shape: number[], place: Place, store: ValueStore): void {
  visitRows(rows, shape, place, (entry, row) => {
    const value = toNumber(entry);
    if (!fitsFloat32(value))
      throw new InputError(`${place(row)}: a feature must be a finite float32 number, not ${quote(entry)}.`);
    store.push(value);
  });
}

/** Labels or client ids: numbers, lists of numbers, or text. */
export function columnFrom(rows: List, place: Place): Located {
  const entries: unknown[] = [];
  visitRows(rows, shapeOf(rows[0]), place, (entry, row) => {
    if (typeof entry !== "string" && Number.isNaN(toNumber(entry))) {
      throw new InputError(`${place(row)}: ${quote(entry)} is neither a number nor text.`);
    }
    entries.push(entry);
  });
  const placeOfEntry: Place = (index) => place(Math.floor((index * rows.length) / entries.length));
  if (entries.every((entry) => typeof entry !== "string")) {
    return { values: Float64Array.from(entries, toNumber), place: placeOfEntry };
  }
  const dictionary = new Dictionary();
  const values = Int32Array.from(entries, (entry) => dictionary.codeOf(String(entry)));
  return { values, names: dictionary.names, place: placeOfEntry };
}
