/** What a run would be like, without running it. */
import { costOfRound, memoryOfRun } from "../coordinator/forecast";
import { partitionSummary, type PartitionSummary } from "../data";
import type { Experiment, Settings } from "../experiment/schema";
import type { World } from "../experiment/world";
import { describeGraph, type GraphDescription } from "../network/analysis";
import { graphsAt } from "../network/topologies";
import { experimentSource, loadWorld, type ExperimentOptions } from "./load";
import { observe, type ExecutionOptions } from "./options";

export interface Inspection {
  /** With every default filled in. */
  experiment: Settings;
  clients: number;
  parameters: number;
  data?: { trainRows: number; testRows: number; validationRows: number; shape: number[]; outputs: number };
  partition?: PartitionSummary;
  /** The graph that the method really uses. For one that changes, that of the first exchange. */
  graph?: GraphDescription & { topology: string; changing: boolean };
  /** In a round in which nothing fails. Absent where a timer decides how many report. */
  bytesPerRound?: number;
  /** An estimate of the peak. */
  memoryBytes: number;
  warnings: string[];
}

export type InspectOptions = ExperimentOptions & Pick<ExecutionOptions, "workers" | "signal" | "onEvent">;

const LISTED_CLIENTS = 100;

function graphOf({ topology, settings }: World): Inspection["graph"] {
  if (topology === undefined) return undefined;
  const { edgeWeight } = settings.algorithm as { edgeWeight?: number };
  return {
    topology: topology.name,
    changing: topology.changing,
    ...describeGraph(graphsAt(topology, 1, 0)[0], edgeWeight),
  };
}

export async function inspect(experiment: Experiment | string, options: InspectOptions = {}): Promise<Inspection> {
  const observer = observe(options);
  const world = await loadWorld(experimentSource(experiment, options), observer);
  const { problem, layout } = world;
  const loaded = problem.type === "data" ? problem : undefined;
  return {
    experiment: world.settings,
    clients: world.clients,
    parameters: layout.trainableEnd - layout.trainableStart,
    data: loaded && {
      trainRows: loaded.dataset.train.rows - loaded.validation.length,
      testRows: loaded.dataset.test.rows,
      validationRows: loaded.validation.length,
      shape: loaded.dataset.shape,
      outputs: loaded.dataset.outputs,
    },
    partition: loaded && partitionSummary(loaded, LISTED_CLIENTS),
    graph: graphOf(world),
    bytesPerRound: costOfRound(world),
    memoryBytes: memoryOfRun(world, options.workers),
    warnings: observer.warnings,
  };
}
