/** Defaults and refusals that depend on more than one key. */
import type { Method } from "../algorithms";
import { byOptions } from "../algorithms/definition";
import type { FederatedMethod } from "../algorithms/federated/define";
import type { AsynchronousOptions, FederatedOptions, SynchronousOptions } from "../algorithms/federated/options";
import { allLocals } from "../algorithms/local";
import { fixHorizon } from "../algorithms/optimizers/schedules";
import type { LoadContext } from "../shared/context";
import { InputError } from "../shared/errors";
import type { World } from "./world";

export const isFederated = (method: Method): method is Extract<Method, { kind: "synchronous" | "asynchronous" }> =>
  method.kind === "synchronous" || method.kind === "asynchronous";

export function completeSettings({ settings, clients, faulty, problem }: World, method: Method): void {
  const { local, algorithm, rounds } = settings;
  settings.clients = clients;
  settings.evaluate.drift ??= problem.type === "objective";
  if ((local.epochs ?? local.steps) === undefined) local[problem.type === "data" ? "epochs" : "steps"] = 1;
  for (const { optimizer } of allLocals(local)) fixHorizon(optimizer.schedule, rounds);
  if (isFederated(method)) fixHorizon((algorithm as FederatedOptions).server.schedule, rounds);
  if (method.kind === "synchronous") (algorithm as SynchronousOptions).cohort ??= clients;
  if (method.kind === "neighbors" || method.kind === "groups") method.complete?.(algorithm, { clients, faulty });
}

function refuse(key: string, reason: string): never {
  throw new InputError(`${key}: ${reason}`);
}

export function checkWorld(world: World, method: Method, context: LoadContext): void {
  checkLocal(world);
  checkEvaluation(world, method);
  if (isFederated(method)) checkFederated(world, method);
  else checkDecentralized(world, method);
  if (method.kind === "synchronous") checkSynchronous(world, context);
  if (method.kind === "asynchronous") checkAsynchronous(world, method, context);
  if (world.settings.stop.simulatedSeconds !== undefined && !world.devices.timed && method.kind !== "asynchronous") {
    context.warn("stop.simulatedSeconds has no effect, because nothing takes time. Set devices.secondsPerExample.");
  }
}

/** The length of the vector that a federated client keeps between turns. */
export function clientStateLength({ layout }: World, method: FederatedMethod): number {
  return (
    layout.size - layout.sharedEnd + (method.clientState?.length ?? 0) * (layout.sharedEnd - layout.trainableStart)
  );
}

function checkLocal({ settings: { local }, clients }: World): void {
  for (const { optimizer, lrRule } of allLocals(local)) {
    if (optimizer.type === "sgd" && optimizer.nesterov && optimizer.momentum === 0)
      refuse("local.optimizer", "nesterov needs a momentum above 0.");
    if (lrRule.type === "armijo" && (optimizer.type !== "sgd" || optimizer.momentum > 0)) {
      refuse("local.lrRule", "armijo tests a plain gradient step, so it needs sgd without momentum.");
    }
  }
  const share = local.groups.reduce((total, { fraction = 0 }) => total + fraction, 0);
  if (share > 1 + 1e-9) refuse("local.groups", `the fractions add up to ${share}. Make them add up to 1 at most.`);
  local.groups.forEach(({ clients: ids = [] }, i) => {
    const stray = ids.find((id) => id >= clients);
    if (stray !== undefined)
      refuse(`local.groups[${i}].clients`, `there is no client ${stray}. Ids run from 0 to ${clients - 1}.`);
  });
}

function checkEvaluation({ settings: { evaluate, data } }: World, method: Method): void {
  if (evaluate.fineTune && !data?.holdout)
    refuse("evaluate.fineTune", "clients need rows of their own to be scored on. Set data.holdout.");
  if (evaluate.diversity && !isFederated(method))
    refuse("evaluate.diversity", `it measures a round's cohort, and ${method.name} has none.`);
}

function checkFederated({ settings }: World, method: FederatedMethod): void {
  if (settings.objective?.type === "consensus")
    refuse("objective", "consensus has no gradient and no global model. Use a decentralized algorithm.");
  const { server } = settings.algorithm as FederatedOptions;
  if (server.type === "sgd" && server.nesterov && server.momentum === 0)
    refuse("algorithm.server", "nesterov needs a momentum above 0.");
  const reason = method.refuse?.(settings.algorithm, settings.local);
  if (reason !== undefined) refuse("algorithm", reason);
}

/** The most clients that a selection rule may score, at some 50 bytes each in every round. */
const MOST_SCORED = 10_000_000;
/** The most turns that a round may hold, at some 200 bytes each. */
const MOST_TURNS = 20_000_000;

function checkSynchronous(world: World, context: LoadContext): void {
  const { cohort = 0, selection, overSelection, deadline } = world.settings.algorithm as SynchronousOptions;
  if (cohort > world.clients && !(selection.type === "uniform" && selection.replacement)) {
    refuse(
      "algorithm.cohort",
      `${cohort} is more than the ${world.clients} clients. Lower it, or leave it out to take them all.`,
    );
  }
  if (cohort * overSelection > MOST_TURNS)
    refuse("algorithm.cohort", `a round holds at most ${MOST_TURNS} turns. Give a smaller cohort.`);
  if (overSelection > 1 && selection.type === "poisson")
    refuse("algorithm.overSelection", "poisson selection has no fixed cohort to fill. Use uniform.");
  if ((selection.type === "by-size" || selection.type === "high-loss") && world.clients > MOST_SCORED) {
    refuse(
      "algorithm.selection",
      `${selection.type} scores every client, which works for up to ${MOST_SCORED}. Use uniform.`,
    );
  }
  if (deadline && deadline.minReports > cohort)
    refuse("algorithm.deadline.minReports", `it cannot exceed the cohort of ${cohort}.`);
  if (deadline && !world.devices.timed)
    context.warn("algorithm.deadline has no effect, because nothing takes time. Set devices.secondsPerExample.");
}

function checkAsynchronous(world: World, method: FederatedMethod, context: LoadContext): void {
  const { arrivals, selection } = world.settings.algorithm as AsynchronousOptions;
  if (selection.type === "sequential" && clientStateLength(world, method) > 0) {
    refuse(
      "algorithm.selection",
      "sequential can start a client that is still in flight, and these clients keep state. Use uniform.",
    );
  }
  if (arrivals.type === "concurrency" && arrivals.clients > Math.min(world.clients, MOST_TURNS)) {
    refuse(
      "algorithm.arrivals.clients",
      `at most ${Math.min(world.clients, MOST_TURNS)} clients can be in flight here. Lower it.`,
    );
  }
  if (!world.devices.timed)
    context.warn("Turns take no time, so no report is ever stale. Set devices.secondsPerExample.");
}

function checkDecentralized(
  { layout, settings }: World,
  method: Exclude<Method, { kind: "synchronous" | "asynchronous" }>,
): void {
  const averages = method.kind !== "pairwise" && byOptions(method.averages, settings.algorithm, false);
  // Frozen weights never take a step, so only statistics can be pushed out of range.
  const statistic = layout.tensors.find(({ name, trainable, personal }) => !trainable && !personal && /var/.test(name));
  if (statistic && !averages) {
    refuse(
      "algorithm",
      `${method.name} adds steps to mixed models, which can make the variance ${statistic.name} negative. ` +
        "Use group norm, or keep the statistics on the nodes with `model.personal: [batch-norm]`.",
    );
  }
  if (method.kind === "groups" && settings.network.messageLoss === 1) {
    refuse("network.messageLoss", `${method.name} sends a lost message again, so it must be below 1.`);
  }
}
