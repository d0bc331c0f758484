import { stream, uniform } from "../shared/random";

/** How far through its training a turn fails, in [0, 1), or undefined if it does not. The same for every algorithm. */
export function dropoutPoint(seed: number, client: number, turn: number, chance: number): number | undefined {
  if (chance === 0) return undefined;
  const draw = uniform(stream(seed, "turn dropout", client, turn));
  return draw < chance ? draw / chance : undefined;
}
