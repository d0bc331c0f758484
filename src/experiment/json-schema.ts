import { z } from "zod";
import { choices } from "../shared/schema";
import { experimentSchema } from "./schema";

type Schema = z.core.JSONSchema.JSONSchema;

/** The JSON Schema that editors use to complete and check experiment files. */
export function experimentJsonSchema(): Schema {
  return z.toJSONSchema(experimentSchema, {
    io: "input",
    target: "draft-7",
    unrepresentable: "any",
    override({ zodSchema, jsonSchema }) {
      // A choice also takes the bare name of any variant that needs no option.
      const union = zodSchema._zod.def.type === "pipe" ? zodSchema._zod.def.out : undefined;
      if (union === undefined || !choices.has(union)) return;
      const variants = (union as z.ZodUnion<z.ZodObject<{ type: z.ZodLiteral<string> }>[]>).options;
      const bare = variants.map(({ shape }) => shape.type.value).filter((type) => z.safeParse(union, { type }).success);
      jsonSchema.anyOf = [
        ...(jsonSchema.oneOf ?? jsonSchema.anyOf ?? []),
        ...(bare.length > 0 ? [{ enum: bare }] : []),
      ];
      // Only plug-ins define these, and their names are unknown here.
      if (variants.length === 0) jsonSchema.anyOf = [{ type: "string" }, { type: "object", required: ["type"] }];
      delete jsonSchema.oneOf;
    },
  });
}
