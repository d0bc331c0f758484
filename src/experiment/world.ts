/** The simulated world of one run: plain data, built once by the coordinator and handed to every worker. */
import type { z } from "zod";
import { methods, type Method } from "../algorithms";
import type { topology } from "../algorithms/decentralized/options";
import { loadData, sizeOf, type LoadedData } from "../data";
import { buildObjective, type Objective } from "../models/objectives";
import { prepareModel, type Recipe } from "../models/prepare";
import { buildDevices, type Devices } from "../network/devices";
import { buildFaults, type Faults } from "../network/faults";
import type { Topology } from "../network/topologies";
import type { LoadContext } from "../shared/context";
import { InputError, invariant } from "../shared/errors";
import { makeLayout, type Layout } from "../shared/layout";
import { createVector } from "../shared/slabs";
import type { Vector } from "../shared/vectors";
import { checkWorld, completeSettings } from "./checks";
import { prepareTopology } from "./graph";
import type { Settings } from "./schema";

export type Problem = ({ type: "data"; recipe: Recipe } & LoadedData) | { type: "objective"; objective: Objective };

export interface World {
  settings: Settings;
  clients: number;
  layout: Layout;
  /** x⁰ */
  initial: Vector;
  problem: Problem;
  /** Absent for a method that has no graph. */
  topology?: Topology;
  faults: Faults;
  devices: Devices;
  /** Whether messages or participants can go missing. */
  faulty: boolean;
}

export function methodOf({ algorithm }: Settings): Method {
  const method = methods.find(({ name }) => name === algorithm.type);
  invariant(method, `a method named ${algorithm.type}`);
  return method;
}

/** A client's training rows. An objective counts as one. */
export function clientSize({ problem }: World, client: number): number {
  return problem.type === "data" ? sizeOf(problem.partition, client) : 1;
}

async function buildProblem(
  settings: Settings,
  context: LoadContext,
): Promise<Pick<World, "clients" | "layout" | "initial" | "problem">> {
  const { data, model, objective: analytic } = settings;
  if (analytic !== undefined) {
    const extra = (["data", "model", "engine"] as const).find((key) => settings[key] !== undefined);
    if (extra) throw new InputError(`${extra}: an experiment with an objective takes no ${extra}. Remove one of them.`);
    const objective = buildObjective(analytic, settings.clients, context);
    const layout = makeLayout("float64", [{ name: "x", shape: [objective.dimensions], trainable: true }]);
    const initial = createVector("float64", layout.size);
    initial.set(objective.start);
    return { clients: objective.clients, layout, initial, problem: { type: "objective", objective } };
  }
  if (data === undefined) throw new InputError("data: missing. Give data and a model, or an objective.");
  if (model === undefined) throw new InputError("model: missing. Give one, such as `model: linear`.");
  settings.engine ??= model.type === "tfjs" ? { type: "tfjs", backend: "auto" } : { type: "kernels" };
  const loaded = await loadData(data, settings.clients, context);
  const { recipe, layout, initial } = await prepareModel(model, settings.engine, loaded.dataset, context);
  return { clients: loaded.partition.clients, layout, initial, problem: { type: "data", recipe, ...loaded } };
}

/** Reads every input, fills the remaining defaults into `settings`, and refuses what cannot run. */
export async function buildWorld(settings: Settings, context: LoadContext): Promise<World> {
  const base = await buildProblem(settings, context);
  const faults = buildFaults(settings.network, base.clients, context);
  const devices = buildDevices(settings.devices, settings.network, base.clients, context);
  const faulty = faults.any || !devices.alwaysAvailable || devices.sources.dropout !== 0;
  const world: World = { settings, ...base, faults, devices, faulty };
  const method = methodOf(settings);
  completeSettings(world, method);
  checkWorld(world, method, context);
  if (method.kind === "neighbors" || method.kind === "pairwise") {
    const options = settings.algorithm as { topology: z.output<typeof topology>; edgeWeight?: number };
    world.topology = prepareTopology(method, options, world.clients, context);
  }
  return world;
}
