import { z } from "zod";
import { choice, filePath, variant } from "../shared/schema";

/** Keys that every kind of model takes. */
export const commonModelOptions = {
  weights: filePath.optional().describe("A safetensors file of starting weights."),
  personal: z
    .array(z.coerce.string<string | number>())
    .default([])
    .describe('Tensors that stay on the client: names, layer prefixes such as "4", or "batch-norm" for FedBN.'),
};

export const engineSchema = choice("engine", [
  variant("kernels", {}),
  variant("tfjs", { backend: z.enum(["auto", "native", "wasm"]).default("auto") }),
]);

export type EngineSpec = z.output<typeof engineSchema>;
