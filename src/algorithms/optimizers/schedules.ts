/** Learning-rate schedules over rounds, for clients and the server alike. */
import { z } from "zod";
import { cosPi, pow } from "../../shared/math";
import { choice, count, positive, probability, variant, wholeNumber } from "../../shared/schema";

const warmupRounds = wholeNumber.default(0).describe("Rounds over which the rate first rises in a straight line.");
const horizon = count.optional().describe("The schedule's length. The experiment's `rounds` by default.");

export const scheduleSchema = choice("schedule", [
  variant("constant", {}),
  variant("warm-up", { warmupRounds: count.describe("Rounds over which the rate rises in a straight line.") }),
  variant("step", {
    warmupRounds,
    everyRounds: count.optional().describe("Multiply the rate by `factor` after every so many rounds."),
    afterRounds: z.array(count).default([]).describe("Multiply the rate by `factor` after each of these rounds."),
    factor: positive.default(0.1).describe("What each step multiplies the rate by."),
  }).refine(({ everyRounds, afterRounds }) => everyRounds !== undefined || afterRounds.length > 0, {
    error: "give everyRounds or afterRounds.",
  }),
  variant("cosine", {
    warmupRounds,
    rounds: horizon,
    finalFactor: probability.default(0).describe("The share of the rate that is left when the schedule is over."),
  }),
  variant("one-cycle", {
    rounds: horizon,
    riseFraction: z.number().gt(0).lt(1).default(0.3).describe("The share of the rounds in which the rate rises."),
    startFactor: probability.default(0.04).describe("The share of the rate in the first round."),
    finalFactor: probability.default(0.000004).describe("The share of the rate in the last round."),
  }),
]);

export type Schedule = z.output<typeof scheduleSchema>;

/** Fixes the schedule's length, so that extending a finished run leaves its past rounds as they were. */
export function fixHorizon(schedule: Schedule, rounds: number): void {
  if (schedule.type === "cosine" || schedule.type === "one-cycle") schedule.rounds ??= Math.max(rounds, 1);
}

function anneal(from: number, to: number, progress: number): number {
  return to + ((from - to) * (1 + cosPi(Math.min(progress, 1)))) / 2;
}

/** What the rate is multiplied by in `round`, which counts from 1. */
export function rateFactor(schedule: Schedule, round: number): number {
  const done = round - 1;
  if ("warmupRounds" in schedule && round <= schedule.warmupRounds) return round / schedule.warmupRounds;
  switch (schedule.type) {
    case "constant":
    case "warm-up":
      return 1;
    case "step": {
      const regular = schedule.everyRounds === undefined ? 0 : Math.floor(done / schedule.everyRounds);
      return pow(schedule.factor, regular + schedule.afterRounds.filter((after) => after <= done).length);
    }
    case "cosine": {
      const length = Math.max((schedule.rounds ?? 1) - schedule.warmupRounds, 1);
      return anneal(1, schedule.finalFactor, (done - schedule.warmupRounds) / length);
    }
    case "one-cycle": {
      // As torch.optim.lr_scheduler.OneCycleLR, without its momentum cycle.
      const rounds = schedule.rounds ?? 1;
      const peak = Math.max(schedule.riseFraction * rounds - 1, 0);
      if (done < peak) return anneal(schedule.startFactor, 1, done / peak);
      return anneal(1, schedule.finalFactor, (done - peak) / Math.max(rounds - 1 - peak, 1e-9));
    }
  }
}
