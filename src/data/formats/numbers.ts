/** Numbers as people write them: with a decimal point or comma, and perhaps with separators between thousands. */

export type DecimalMark = "." | ",";

export interface Notation {
  decimal: DecimalMark;
  /** Whether the other mark may separate thousands. Only where the decimal mark is certain. */
  grouping: boolean;
}

export const PLAIN: Notation = { decimal: ".", grouping: false };

const SIMPLE = {
  ".": /^[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?$/,
  ",": /^[-+]?(?:\d+(?:,\d*)?|,\d+)(?:[eE][-+]?\d+)?$/,
};
const GROUPED = {
  ".": /^[-+]?[1-9]\d{0,2}(?:[,'’\s]\d{3})+(?:\.\d+)?$/,
  ",": /^[-+]?[1-9]\d{0,2}(?:[.'’\s]\d{3})+(?:,\d+)?$/,
};

/** NaN if the text is not a number. */
export function parseNumber(text: string, { decimal, grouping }: Notation): number {
  if (SIMPLE[decimal].test(text)) return Number(decimal === "." ? text : text.replace(",", "."));
  const bare = text.trim().replace(/^−/, "-");
  if (bare !== text) return parseNumber(bare, { decimal, grouping });
  if (/^[-+]?inf(inity)?$/i.test(text)) return text.startsWith("-") ? -Infinity : Infinity;
  if (!GROUPED[decimal].test(text) || (!grouping && text.includes(decimal === "." ? "," : "."))) return NaN;
  return Number(text.replace(decimal === "." ? /[,'’\s]/g : /[.'’\s]/g, "").replace(",", "."));
}

/** Which decimal mark a text shows: "1.234" could have either, and "12" or a word shows none. */
export function markShownBy(text: string): DecimalMark | "either" | undefined {
  if (!/[.,]/.test(text)) return undefined;
  const point = !Number.isNaN(parseNumber(text, { decimal: ".", grouping: true }));
  const comma = !Number.isNaN(parseNumber(text, { decimal: ",", grouping: true }));
  return point ? (comma ? "either" : ".") : comma ? "," : undefined;
}
