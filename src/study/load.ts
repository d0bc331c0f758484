import { experimentSchema, type Experiment } from "../experiment/schema";
import { located, parseSource, sourceOf, withChanges, type Mapping, type Source } from "../experiment/source";
import { buildWorld, type World } from "../experiment/world";
import type { Observer } from "./options";

export interface ExperimentOptions {
  /** Changes by dotted key, such as `{ "local.optimizer.lr": 0.1 }`. Null removes a key. */
  set?: Mapping;
}

export function experimentSource(experiment: Experiment | string, { set }: ExperimentOptions): Source {
  return withChanges(sourceOf(experiment), set);
}

/** Checks an experiment and reads its inputs. */
export async function loadWorld(source: Source, observer: Observer): Promise<World> {
  const settings = parseSource(experimentSchema, source);
  return buildWorld(settings, observer.contextFor(settings.seed)).catch((error: unknown) => {
    throw located(error, source);
  });
}
