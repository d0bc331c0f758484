/** The rules that know nothing about a client but its id. */
import { z } from "zod";
import { log } from "../../shared/math";
import { exponential } from "../../shared/random";
import { defineSelection } from "./define";
import { drawUniform, drawUntaken, searchLimit } from "./sampling";

export const uniformSelection = defineSelection({
  name: "uniform",
  options: { replacement: z.boolean().default(false).describe("A client may be drawn several times in a round.") },
  select(selecting) {
    if (!selecting.options.replacement) return drawUniform(selecting, selecting.count);
    const picks: number[] = [];
    while (picks.length < selecting.count) {
      const drawn = drawUniform(selecting, 1);
      if (drawn.length === 0) break;
      picks.push(drawn[0]);
    }
    return picks;
  },
});

export const poissonSelection = defineSelection({
  name: "poisson",
  options: {},
  select({ clients, count, random, available }) {
    // The gaps between the chosen ids are geometric, so only the chosen cost a draw.
    const hazard = -log(1 - count / clients);
    const gap = (): number => Math.floor(exponential(random) / hazard);
    const picks: number[] = [];
    for (let client = gap(); client < clients; client += 1 + gap()) if (available(client)) picks.push(client);
    return picks;
  },
});

export const sequentialSelection = defineSelection({
  name: "sequential",
  options: {},
  state: () => ({ next: 0 }),
  select({ clients, count, available, state }) {
    const picks: number[] = [];
    const limit = Math.min(clients, count + searchLimit(count));
    for (let seen = 0; seen < limit && picks.length < count; seen++) {
      if (available(state.next)) picks.push(state.next);
      state.next = (state.next + 1) % clients;
      if (state.next === 0 && picks.length > 0) break;
    }
    return picks;
  },
});

export const roundRobinSelection = defineSelection({
  name: "round-robin",
  options: {},
  state: () => ({ taken: new Set<number>() }),
  select(selecting) {
    const picks = drawUntaken(selecting, selecting.count, selecting.state.taken);
    for (const client of picks) selecting.state.taken.add(client);
    return picks;
  },
});
