/** Loads every experiment of a study and evaluates its round 0, so that no mistake shows only hours later. */
import { availableParallelism, totalmem } from "node:os";
import { memoryOfRun } from "../../coordinator/forecast";
import type { Execution } from "../../coordinator/executors";
import { startSimulation } from "../../coordinator/simulation";
import { valueOf, type MetricsRow } from "../../experiment/metrics";
import { located, type Mapping } from "../../experiment/source";
import type { World } from "../../experiment/world";
import { sceneOf, type Scene } from "../../report";
import { InputError, messageOf } from "../../shared/errors";
import { loadWorld } from "../load";
import { executionOf, observe, type ExecutionOptions, type RunEvent } from "../options";
import { originOf, type Origin } from "../provenance";
import { withoutTestRows } from "./job";
import { isCost, onValidation } from "./measures";
import { labelOf, withKeys, type Entry, type LocatedPlan, type Plan } from "./plan";
import { extremesOf } from "./search";
import { isTuned, trialSettings } from "./tuning";

export interface CheckedEntry extends Entry {
  origin: Origin;
  scene: Scene;
}

/** A plan whose defaults follow from what its runs measure. */
export interface Checked extends Plan {
  rankBy: string;
  metrics: string[];
  tune: Plan["tune"] & { by: string };
  entries: CheckedEntry[];
}

/** The first of these that every run measures leads the table. */
const HEADLINES = [
  "deployedAccuracy",
  "deployedLoss",
  "clientAccuracyMean",
  "clientLossMean",
  "suboptimality",
  "consensus",
];

/** Results in their own right, with no twin on validation rows. */
const HELD_OUT = /^(worstNodeAccuracy$|(client|unseen|fineTuned|unseenFineTuned)(Accuracy|Loss))/;

/** Round 0. The simulation itself refuses `named` metrics, by the study's key, that the run will not measure. */
async function firstRow(world: World, execution: Execution, named: Map<string, string>): Promise<MetricsRow> {
  const { stop } = world.settings;
  const target = { ...stop.target, ...Object.fromEntries([...named.keys()].map((metric) => [metric, 0])) };
  const watching = { ...world, settings: { ...world.settings, stop: { ...stop, target } } };
  const simulation = await startSimulation(watching, execution).catch((error: unknown) => {
    const [, metric, reason] = /^stop\.target\.(.*?): (.*)/s.exec(messageOf(error)) ?? [];
    throw named.has(metric) ? new InputError(`${named.get(metric)}: ${reason}`) : error;
  });
  await simulation.close();
  return simulation.progress.rows[0];
}

function checkTuning({ plan, locate }: LocatedPlan, by: string): void {
  const { tune, seeds, target = {} } = plan;
  const refuse = (key: string, reason: string): never => {
    throw new InputError(`${locate(["tune", key])}tune.${key}: ${reason}`);
  };
  if (!tune.perSeed && seeds.includes(tune.seed))
    refuse("seed", `${tune.seed} is one of the study's seeds. Give another.`);
  if (onValidation(by) !== by) refuse("by", `${by} is measured on the test rows. Give ${onValidation(by)}.`);
  const heldOut = (isCost(by) ? Object.keys(target) : [by]).find((metric) => HELD_OUT.test(metric));
  if (heldOut !== undefined)
    refuse(
      "by",
      `${heldOut} is measured on rows that the results use. Give a metric such as deployedValidationAccuracy.`,
    );
}

/** Also tells which entries need a machine to themselves. */
export async function checkPlan(
  source: LocatedPlan,
  options: ExecutionOptions,
): Promise<{ plan: Checked; large: Set<string> }> {
  const { plan, locate, locateIn } = source;
  const { seeds, target, tune } = plan;
  const execution = executionOf(options, (message) => options.onEvent?.({ type: "warning", message }));
  const lanes = Math.max(1, options.workers ?? availableParallelism());
  const costly = [plan.rankBy, tune.by].findIndex((name) => name !== undefined && isCost(name));
  if (costly >= 0 && target === undefined) {
    const path = [["rankBy"], ["tune", "by"]][costly];
    throw new InputError(`${locate(path)}${path.join(".")}: this is the cost of reaching a target. Give \`target\`.`);
  }

  async function load(index: number, value: Mapping, named?: Map<string, string>, isTrial = false) {
    options.signal?.throwIfAborted();
    const label = labelOf(plan.entries[index]);
    // Warnings come with the runs, which tell whom they concern.
    const onEvent = (event: RunEvent): void => void (event.type === "download" && options.onEvent?.(event));
    const observer = observe({ ...options, onEvent });
    const experiment = { value, directory: ".", locate: locateIn(index) };
    const world = await loadWorld(experiment, observer);
    const keys = new Map(
      [...(named ?? [])].map(([metric, key]) => [metric, `${locate(key.split("."))}in ${label}, ${key}`]),
    );
    const row =
      named &&
      (await firstRow(isTrial ? withoutTestRows(world) : world, { ...execution, workers: 0 }, keys).catch(
        (error: unknown) => {
          throw [...keys.values()].some((key) => messageOf(error).startsWith(key)) ? error : located(error, experiment);
        },
      ));
    return { world, row, origin: originOf(world, observer.checksums) };
  }

  const named = new Map([
    ...(plan.metrics ?? []).map((metric): [string, string] => [metric, "metrics"]),
    ...(plan.rankBy === undefined || isCost(plan.rankBy) ? [] : [[plan.rankBy, "rankBy"] as [string, string]]),
    ...Object.keys(target ?? {}).map((metric): [string, string] => [metric, `target.${metric}`]),
  ]);
  const [entries, large]: [CheckedEntry[], Set<string>] = [[], new Set()];
  let common = HEADLINES;
  for (const [index, entry] of plan.entries.entries()) {
    const { world, row, origin } = await load(index, withKeys(entry.experiment, { seed: seeds[0] }), named);
    common = common.filter((metric) => row && valueOf(row, metric) !== undefined);
    entries.push({ ...entry, origin, scene: sceneOf(world) });
    // Native TensorFlow runs in processes of its own, on every core or GPU.
    if (origin.engine === "tfjs-native" || lanes * memoryOfRun(world, 0) > totalmem() / 2) large.add(entry.folder);
  }

  const [headline = "trainLoss"] = common;
  const targeted = Object.keys(target ?? {});
  const rankBy = plan.rankBy ?? (target && !headline.startsWith("deployed") ? "rounds" : headline);
  const shown = isCost(rankBy) ? targeted : [rankBy, ...targeted];
  const by = tune.by ?? onValidation(rankBy);
  if (entries.some(isTuned)) checkTuning(source, by);
  const scored = new Map((isCost(by) ? targeted.map(onValidation) : [by]).map((metric) => [metric, "tune.by"]));
  for (const [index, entry] of entries.entries()) {
    for (const [i, values] of (isTuned(entry) ? extremesOf(entry.spaces) : []).entries()) {
      const settings = trialSettings(plan, by, entry, tune.perSeed ? seeds[0] : tune.seed, values);
      await load(index, settings, i === 0 ? scored : undefined, true);
    }
  }
  return {
    plan: { ...plan, rankBy, metrics: plan.metrics ?? [...new Set(shown)], tune: { ...tune, by }, entries },
    large,
  };
}
