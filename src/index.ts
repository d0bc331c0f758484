/** fedloom's public API. */
export { readRun, type Status, type StoredRun, type Summary } from "./coordinator/folder/stored-run";
export type { MetricsRow } from "./experiment/metrics";
export type { Experiment, Settings } from "./experiment/schema";
export type { TfjsLoss, TfjsModelBuilder } from "./models/tfjs";
export { InputError, RunError } from "./shared/errors";
export { availableKernels, type KernelSet } from "./shared/kernels";
export { inspect, type Inspection, type InspectOptions } from "./study/inspect";
export type { ExecutionOptions, RunEvent } from "./study/options";
export { resume, type ResumeOptions } from "./study/resume";
export { run, type RunOptions } from "./study/run";
export type { RunResult } from "./study/session";
export { diff, verify, type Agreement } from "./study/verify";
