/** The building blocks of experiment schemas, which give every key the same forms and the same error messages. */
import { resolve } from "node:path";
import { z } from "zod";
import { suggest } from "./errors";

export type Options<Shape extends z.ZodRawShape> = z.ZodObject<Shape, z.core.$strict>;
export type Variant<Name extends string, Shape extends z.ZodRawShape> = Options<{ type: z.ZodLiteral<Name> } & Shape>;
type AnyVariant = z.ZodObject<{ type: z.ZodLiteral<string> }, z.core.$strict>;
/** The names of those variants that need no option. */
type BareName<Input> = Input extends { type: infer Name } ? ({ type: Name } extends Input ? Name : never) : never;
export type Choice<V extends AnyVariant> = z.ZodType<z.output<V>, z.input<V> | BareName<z.input<V>>>;

/** A mapping that rejects unknown keys and suggests the intended one. */
export function options<Shape extends z.ZodRawShape>(shape: Shape): Options<Shape> {
  const known = Object.keys(shape).filter((key) => key !== "type");
  return z.strictObject(shape, {
    error: (issue) =>
      issue.code === "unrecognized_keys"
        ? issue.keys.map((key) => `unknown key "${key}". ${suggest(key, known)}`).join(" ")
        : undefined,
  });
}

/** One alternative of a choice: `{ type: name, …shape }`. */
export function variant<const Name extends string, Shape extends z.ZodRawShape>(
  name: Name,
  shape: Shape,
): Variant<Name, Shape> {
  return options({ type: z.literal(name), ...shape });
}

/** Marks choices, so that the JSON Schema can offer their bare names. */
export const choices = new WeakSet<object>();

/** Accepts `{ type: name, …options }` or the bare name. `what` names the thing chosen, for errors. */
export function choice<V extends AnyVariant>(what: string, variants: readonly V[]): Choice<V> {
  const names = variants.map(({ shape }) => shape.type.value);
  const union = z.discriminatedUnion("type", variants as unknown as [AnyVariant], {
    error: ({ input }) => {
      const name = typeof input === "object" && input !== null && "type" in input ? input.type : undefined;
      return typeof name === "string"
        ? `unknown ${what} "${name}". ${suggest(name, names)}`
        : `name the ${what}, alone or as { type: name, … }. Choose from: ${names.join(", ")}.`;
    },
  });
  choices.add(union);
  return z.preprocess((value) => (typeof value === "string" ? { type: value } : value), union) as unknown as Choice<V>;
}

let baseDirectory = ".";

/** Runs a parse in which relative paths start from `directory`. zod passes no context down, hence the variable. */
export function withBaseDirectory<T>(directory: string, parse: () => T): T {
  const outer = baseDirectory;
  baseDirectory = directory;
  try {
    return parse();
  } finally {
    baseDirectory = outer;
  }
}

/** A path, made absolute when parsed. */
export const filePath = z
  .string()
  .min(1)
  .overwrite((path) => (path === "" ? path : resolve(baseDirectory, path)));

export const count = z.int().min(1);
export const wholeNumber = z.int().min(0);
export const positive = z.number().positive();
export const nonNegative = z.number().min(0);
export const probability = z.number().min(0).max(1);
/** In [0, 1): a momentum, a share to hold out. */
export const fraction = z.number().min(0).lt(1);
