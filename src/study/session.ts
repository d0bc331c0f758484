/** Drives a simulation to its end against the wall clock: files, checkpoints, interruptions and crashed workers. */
import { join } from "node:path";
import { setImmediate } from "node:timers/promises";
import type { Execution } from "../coordinator/executors";
import { latestCheckpoint, type RunFolder } from "../coordinator/folder/run-folder";
import { FILES, type Status, type Summary } from "../coordinator/folder/stored-run";
import { startSimulation, type Simulation } from "../coordinator/simulation";
import type { MetricsRow } from "../experiment/metrics";
import type { World } from "../experiment/world";
import { saveTfjsModel } from "../models/tfjs";
import { DivergedError, messageOf, RunError, WorkerCrash } from "../shared/errors";
import { tensorIn } from "../shared/layout";
import { encodeSafetensors } from "../shared/safetensors";
import type { Vector } from "../shared/vectors";
import { FORMAT_VERSION, packageVersion } from "../shared/versions";
import type { Observer } from "./options";
import { originOf } from "./provenance";

export interface RunResult {
  status: Exclude<Status, "running">;
  /** Of the latest evaluation. */
  digest: string;
  /** Every evaluation, as in metrics.jsonl. */
  metrics: MetricsRow[];
  /** The final model by tensor name, for a completed run. */
  model?: Record<string, { shape: number[]; values: Float32Array | Float64Array }>;
  summary: Summary;
}

export interface Session {
  world: World;
  execution: Execution;
  observer: Observer;
  signal?: AbortSignal;
  /** When this session began, by `performance.now()`, moved back by the time that earlier ones took. */
  startedAt: number;
  output?: {
    folder: RunFolder;
    /** The text of experiment.yaml. */
    experiment: string;
    report: boolean;
    /** For a new run: takes the folder over. Called once round 0 has worked, and before the first write. */
    claim?: () => void;
  };
}

const CHECKPOINT_MILLISECONDS = 30_000;
/** How long an inline run may keep signals and timers waiting. */
const BUSY_MILLISECONDS = 50;
const RESTARTS = 2;

function summarize(
  { world, observer, startedAt }: Session,
  simulation: Simulation,
  status: Status,
  message?: string,
): Summary {
  const { round, rows, best } = simulation.progress;
  const metrics = rows[rows.length - 1];
  const { numericsVersion, checksums, engine, versions } = originOf(world, observer.checksums);
  return {
    formatVersion: FORMAT_VERSION,
    numericsVersion,
    status,
    stoppedBy: status === "completed" ? simulation.stoppedBy() : undefined,
    message,
    round,
    digest: metrics.digest,
    metrics,
    best: best && { metric: best.metric, value: best.value, round: best.round },
    checksums,
    versions: { fedloom: packageVersion(), node: process.versions.node, ...versions },
    engine,
    kernels: simulation.kernels,
    workers: simulation.workers,
    wallClockSeconds: Math.round(performance.now() - startedAt) / 1000,
    peakMemoryBytes: process.resourceUsage().maxRSS * 1024,
    warnings: observer.warnings,
  };
}

async function start(session: Session): Promise<Simulation> {
  const { world, execution, observer, output } = session;
  const saved = output && !output.claim ? latestCheckpoint(output.folder.directory, observer.warn) : undefined;
  const simulation = await startSimulation(world, execution, saved).finally(() => saved?.close());
  if (output === undefined) return simulation;
  try {
    const { round, rows } = simulation.progress;
    output.claim?.();
    output.claim = undefined;
    output.folder.writeSummary(summarize(session, simulation, "running"));
    output.folder.write(FILES.experiment, output.experiment);
    output.folder.rewind(
      round,
      rows,
      world.settings.save.clientLog ? (saved?.provenance.clientLogBytes ?? 0) : undefined,
    );
    return simulation;
  } catch (error) {
    await simulation.close();
    throw error;
  }
}

/** Runs rounds until the run stops or is interrupted. Returns whether it stopped. */
async function runRounds(session: Session, simulation: Simulation, report: () => void): Promise<boolean> {
  const { world, observer, signal, output } = session;
  const { save, checkpoint } = world.settings;
  const { progress } = simulation;
  let [savedRound, savedAt, yieldedAt] = [progress.round, performance.now(), performance.now()];

  async function saveCheckpoint(): Promise<void> {
    if (output === undefined || savedRound === progress.round) return;
    output.folder.checkpoint(progress.round, await simulation.snapshot(), output.experiment);
    output.folder.writeSummary(summarize(session, simulation, "running"));
    [savedRound, savedAt] = [progress.round, performance.now()];
    observer.emit({ type: "checkpoint", round: savedRound });
  }
  async function saveModel(): Promise<void> {
    if (save.everyRound)
      output?.folder.writeRoundModel(progress.round, encodeSafetensors(world.layout, await simulation.model()));
  }

  await saveModel();
  while (simulation.stoppedBy() === undefined && !signal?.aborted) {
    const turns = await simulation.advance();
    if (progress.exhausted !== undefined) break;
    if (save.clientLog) output?.folder.appendTurns(progress.round, turns());
    await saveModel();
    observer.emit({ type: "round", round: progress.round });
    report();
    const now = performance.now();
    if (
      checkpoint.every === undefined
        ? now - savedAt >= CHECKPOINT_MILLISECONDS
        : progress.round % checkpoint.every === 0
    )
      await saveCheckpoint();
    if (now - yieldedAt >= BUSY_MILLISECONDS) yieldedAt = await setImmediate(now);
  }
  // Before the closing evaluation, which a run that is later extended would not have made.
  await saveCheckpoint();
  return simulation.stoppedBy() !== undefined;
}

async function finish(
  session: Session,
  simulation: Simulation,
  status: RunResult["status"],
  message?: string,
): Promise<RunResult> {
  const { world, output } = session;
  const { layout, problem } = world;
  const final: Vector | undefined =
    status === "completed" ? (await simulation.model()).slice(0, layout.size) : undefined;
  if (output !== undefined) {
    const { folder } = output;
    if (simulation.progress.best) folder.write(FILES.best, encodeSafetensors(layout, simulation.bestModel));
    if (final) folder.write(FILES.model, encodeSafetensors(layout, final));
    if (final && problem.type === "data" && problem.recipe.engine === "tfjs") {
      await saveTfjsModel({
        plan: problem.recipe.plan,
        layout,
        data: problem.dataset,
        model: final,
        directory: join(folder.directory, "tfjs"),
      });
    }
  }
  const summary = summarize(session, simulation, status, message);
  output?.folder.writeSummary(summary);
  const model =
    final &&
    Object.fromEntries(
      layout.tensors.map((tensor) => [tensor.name, { shape: tensor.shape, values: tensorIn(final, tensor) }]),
    );
  return { status, digest: summary.digest, metrics: simulation.progress.rows, model, summary };
}

async function attempt(session: Session, simulation: Simulation, told: { round: number }): Promise<RunResult> {
  const { observer, output } = session;
  const { progress } = simulation;
  let written = progress.rows.length;
  const report = (): void => {
    for (; written < progress.rows.length; written++) output?.folder.appendMetrics(progress.rows[written]);
    // A replay after a crash meets rows that the caller has seen.
    const row = progress.rows[written - 1];
    if (row.round > told.round) observer.emit({ type: "metrics", row });
    told.round = Math.max(told.round, row.round);
  };
  try {
    report();
    if (!(await runRounds(session, simulation, report))) return await finish(session, simulation, "interrupted");
    await simulation.conclude();
    report();
  } catch (error) {
    if (!(error instanceof DivergedError)) throw error;
    return finish(session, simulation, "diverged", error.message);
  }
  if (progress.exhausted === undefined) return finish(session, simulation, "completed");
  const message = `The run ended after round ${progress.round}: ${progress.exhausted}.`;
  if (progress.round === 0) return finish(session, simulation, "failed", message);
  observer.warn(message);
  return finish(session, simulation, "completed");
}

export async function drive(session: Session): Promise<RunResult> {
  const { world, observer, output } = session;
  const told = { round: -1 };
  for (let [restarts, furthest] = [0, -1]; ; restarts++) {
    const simulation = await start(session);
    const { progress, workers, kernels } = simulation;
    try {
      if (told.round < 0) {
        const { clients, layout, settings } = world;
        const sizes = {
          clients,
          parameters: layout.trainableEnd - layout.trainableStart,
          round: progress.round,
          rounds: settings.rounds,
        };
        observer.emit({
          type: "start",
          algorithm: settings.algorithm.type,
          ...sizes,
          workers,
          engine: originOf(world, {}).engine,
          kernels,
        });
      }
      return await attempt(session, simulation, told);
    } catch (error) {
      if (progress.round > furthest) [restarts, furthest] = [0, progress.round];
      if (error instanceof WorkerCrash && restarts < RESTARTS) {
        observer.warn(`${error.message} The run goes back to its last checkpoint.`);
        continue;
      }
      try {
        output?.folder.writeSummary(summarize(session, simulation, "failed", messageOf(error)));
      } catch (second) {
        // The first error is the one to tell, and on a full disk it is the same.
        if (!(second instanceof RunError)) throw second;
      }
      throw error;
    } finally {
      await simulation.close();
    }
  }
}
