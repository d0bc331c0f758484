/** fedloom's public API. */
export type { Status, Summary } from "./coordinator/folder/stored-run";
export type { MetricsRow } from "./experiment/metrics";
export type { Experiment, Settings } from "./experiment/schema";
export type { TfjsLoss, TfjsModelBuilder } from "./models/tfjs";
export { InputError, RunError } from "./shared/errors";
export { availableKernels, type KernelSet } from "./shared/kernels";
export { inspect, type Inspection, type InspectOptions } from "./study/inspect";
export type { ExecutionOptions, RunEvent } from "./study/options";
export { run, type RunOptions } from "./study/run";
export type { RunResult } from "./study/session";
