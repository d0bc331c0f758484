/** Quantities that are one number for everyone, or drawn for each client. */
import { z } from "zod";
import { exp } from "../shared/math";
import { exponential, normal, type Random, uniform } from "../shared/random";
import { choice, nonNegative, positive, variant } from "../shared/schema";

const distributionSchema = choice("distribution", [
  variant("gaussian", {
    mean: nonNegative.describe("The centre of the bell."),
    std: nonNegative.describe("The standard deviation before the bounds apply."),
    min: nonNegative.default(0).describe("A smaller draw is made again."),
    max: nonNegative.optional().describe("A larger draw is made again."),
  }).refine(({ mean, min, max = Infinity }) => min <= mean && mean <= max, "mean must lie between min and max."),
  variant("log-normal", {
    median: positive.describe("Half of the draws are smaller."),
    sigma: nonNegative.max(20).describe("The standard deviation of the natural logarithm."),
  }),
  variant("uniform", {
    min: nonNegative.default(0).describe("The smallest value."),
    max: nonNegative.describe("The largest value."),
  }).refine(({ min, max }) => min <= max, "min must not exceed max."),
  variant("half-normal", {
    sigma: positive.describe("A draw is the size of a Gaussian with mean 0 and this standard deviation."),
  }),
  variant("exponential", { mean: positive.describe("The mean of the draws.") }),
]);

export const quantitySchema = z.union([nonNegative, distributionSchema], {
  // A union would say only "invalid input"; pass on what the intended side found.
  error: (issue) => {
    if (issue.code !== "invalid_union") return undefined;
    if (typeof issue.input === "number") return "expected a finite number that is not negative.";
    if (typeof issue.input === "string" && /^[\s\d.+-]/.test(issue.input)) {
      return `expected a bare number, without quotes or a unit, but found "${issue.input}".`;
    }
    if (typeof issue.input !== "string" && (typeof issue.input !== "object" || issue.input === null)) {
      return "expected a number, or a distribution such as { type: log-normal, median: 1, sigma: 0.5 }.";
    }
    return issue.errors[1]
      .map(({ path, message }) => (path.length === 0 || path[0] === "type" ? message : `${path.join(".")}: ${message}`))
      .join("; ");
  },
});

export type Quantity = z.output<typeof quantitySchema>;

export function draw(quantity: Quantity, random: Random): number {
  if (typeof quantity === "number") return quantity;
  switch (quantity.type) {
    case "gaussian":
      return boundedGaussian(quantity.mean, quantity.std, quantity.min, quantity.max ?? Infinity, random);
    case "log-normal":
      return quantity.median * exp(quantity.sigma * normal(random));
    case "uniform":
      return quantity.min + (quantity.max - quantity.min) * uniform(random);
    case "half-normal":
      return quantity.sigma * Math.abs(normal(random));
    case "exponential":
      return quantity.mean * exponential(random);
  }
}

/** Cuts the tails off rather than clamping them, which would give a share of the clients a bandwidth of exactly 0. */
function boundedGaussian(mean: number, std: number, min: number, max: number, random: Random): number {
  // Between close bounds a Gaussian seldom lands, so uniform draws are thinned instead. Either way a third are kept.
  const narrow = max - min < std;
  for (;;) {
    const value = narrow ? min + (max - min) * uniform(random) : mean + std * normal(random);
    const score = (value - mean) / std;
    if (narrow ? uniform(random) < exp((-score * score) / 2) : min <= value && value <= max) return value;
  }
}

export function isAlwaysZero(quantity: Quantity): boolean {
  if (typeof quantity === "number") return quantity === 0;
  if (quantity.type === "gaussian" && quantity.std === 0) return quantity.mean === 0;
  return "max" in quantity && quantity.max === 0;
}
