/** Draws from a population that cost what they return, however large it is. */
import { below } from "../../shared/random";
import type { Population } from "./define";

/** How many unavailable clients a draw of `count` looks at before it settles for fewer. */
export function searchLimit(count: number): number {
  return 100_000 + 100 * count;
}

/** Up to `count` distinct available clients that are not `excluded`, uniformly and in random order. */
export function drawUniform(population: Population, count: number, excluded?: (client: number) => boolean): number[] {
  const { clients, random, available } = population;
  // A shuffle that stores only the entries it has moved.
  const moved = new Map<number, number>();
  const picks: number[] = [];
  let patience = searchLimit(count);
  for (let i = 0; i < clients && picks.length < count && patience > 0; i++) {
    const j = i + below(random, clients - i);
    const client = moved.get(j) ?? j;
    moved.set(j, moved.get(i) ?? i);
    if (excluded?.(client)) continue;
    if (available(client)) picks.push(client);
    else patience--;
  }
  return picks;
}

/** A cohort of clients not yet `taken` in this pass. When none of them is available, a new pass begins. */
export function drawUntaken(population: Population, count: number, taken: Set<number>): number[] {
  const picks = taken.size < population.clients ? drawUniform(population, count, (client) => taken.has(client)) : [];
  if (picks.length > 0) return picks;
  const fresh = drawUniform(population, count);
  if (fresh.length > 0) taken.clear();
  return fresh;
}
