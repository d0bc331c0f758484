/** Partitions that do not look at labels. */
import { z } from "zod";
import { InputError } from "../../shared/errors";
import { exp, log } from "../../shared/math";
import { exponential, normal, shuffle } from "../../shared/random";
import { nonNegative, positive } from "../../shared/schema";
import { byGroup, cut } from "../split";
import { apportion, clientsWithOwnRows, definePartition, evenSizes, type PartitionInput } from "./define";

export const iid = definePartition({
  name: "iid",
  options: {},
  share: (input) => cut(shuffle(input.random, input.rows), evenSizes(input.rows.length, clientsWithOwnRows(input))),
});

export const contiguous = definePartition({
  name: "contiguous",
  options: {},
  share: (input) => cut(input.rows, evenSizes(input.rows.length, clientsWithOwnRows(input))),
});

export const roundRobin = definePartition({
  name: "round-robin",
  options: {},
  share(input) {
    const clients = clientsWithOwnRows(input);
    return Array.from(evenSizes(input.rows.length, clients), (size, client) =>
      new Int32Array(size).map((_, turn) => input.rows[turn * clients + client]),
    );
  },
});

export const broadcast = definePartition({ name: "broadcast", options: {}, share: () => ({ kind: "broadcast" }) });

export const natural = definePartition({
  name: "natural",
  options: {},
  share({ rows, owners }) {
    if (owners) return { kind: "named", lists: byGroup(rows, owners), names: owners.names };
    throw new InputError(
      `data.partition: "natural" needs data that names each row's client. ` +
        `Set data.source.client to that column or array, or choose another partition.`,
    );
  },
});

/** Random rows: one for each client, and the rest by weight. Logarithms keep extreme weights finite. */
function byWeight(input: PartitionInput, logWeight: (client: number) => number): Int32Array[] {
  const logs = new Float64Array(clientsWithOwnRows(input)).map((_, client) => logWeight(client));
  const largest = logs.reduce((a, b) => Math.max(a, b));
  const weights = logs.map((value) => exp(value - largest));
  const sizes = apportion(input.rows.length - logs.length, weights).map((size) => size + 1);
  return cut(shuffle(input.random, input.rows), shuffle(input.random, sizes));
}

export const powerLaw = definePartition({
  name: "power-law",
  options: {
    exponent: positive.max(100).optional().describe("The k-th largest client has weight k^-exponent. 1 if unset."),
    alpha: z
      .number()
      .min(0.001)
      .max(1)
      .optional()
      .describe("In place of exponent: weights are drawn with density alpha·w^(alpha-1) on (0, 1], as in FLSim."),
  },
  share(input, { exponent, alpha }) {
    if (alpha === undefined) return byWeight(input, (client) => -(exponent ?? 1) * log(client + 1));
    if (exponent !== undefined) throw new InputError("data.partition: give exponent or alpha, not both.");
    return byWeight(input, () => -exponential(input.random) / alpha);
  },
});

export const logNormal = definePartition({
  name: "log-normal",
  options: { sigma: nonNegative.max(100).default(1).describe("The standard deviation of the logarithm of a size.") },
  share: (input, { sigma }) => byWeight(input, () => sigma * normal(input.random)),
});
