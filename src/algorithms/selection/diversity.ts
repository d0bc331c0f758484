/** Gradient diversity (Yin et al., 2018) and its relatives. */
import { z } from "zod";
import type { GradientNorms } from "./define";

export const gradientsOver = z
  .enum(["sum", "mean"])
  .default("sum")
  .describe("Whether a client's gradient is summed or averaged over its rows.");

/** By their names in the metrics. A ratio is infinite where its divisor is zero. */
export function diversityMeasures({ sumOfNorms, normOfSum }: GradientNorms) {
  return {
    gradientDiversity: sumOfNorms / normOfSum,
    orthogonality: sumOfNorms / (normOfSum - sumOfNorms),
    normOfSum,
    sumOfNorms,
    mutualProducts: normOfSum - sumOfNorms,
  };
}

export const measureSchema = z.enum([
  "gradientDiversity",
  "orthogonality",
  "normOfSum",
  "sumOfNorms",
  "mutualProducts",
]);

/** A number that rises with the measure. Orthogonality has a pole, so like FLSim this ranks it by its reciprocal. */
export function diversityRank(measure: z.output<typeof measureSchema>, norms: GradientNorms): number {
  const isRatio = measure === "gradientDiversity" || measure === "orthogonality";
  return isRatio ? -norms.normOfSum / norms.sumOfNorms : diversityMeasures(norms)[measure];
}
