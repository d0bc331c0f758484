/** fedloom's public API. `api/` holds its report. */
export type { AuditResult } from "./algorithms/audit";
export type { WorkerUsage } from "./coordinator/executors";
export { readRun, type Status, type StoredRun, type Summary } from "./coordinator/folder/stored-run";
export type { MetricsRow } from "./experiment/metrics";
export type { Experiment, Settings } from "./experiment/schema";
export type { TfjsLoss, TfjsModelBuilder } from "./models/tfjs";
export { InputError, RunError } from "./shared/errors";
export { availableKernels, type KernelSet } from "./shared/kernels";
export { serveCluster, type WorkerOptions } from "./study/cluster";
export {
  compare,
  report,
  resumeStudy,
  verifyStudy,
  type CompareOptions,
  type Estimate,
  type ReportOptions,
  type SeedResult,
  type Study,
  type StudyEvent,
  type StudyExecutionOptions,
  type StudyResult,
  type Trial,
  type VariantResult,
} from "./study/compare";
export { inspect, type Inspection, type InspectOptions } from "./study/inspect";
export type { ExperimentOptions } from "./study/load";
export type { ExecutionOptions, RunEvent } from "./study/options";
export type { RunResult } from "./study/results";
export { resume, type ResumeOptions } from "./study/resume";
export { run, type RunOptions } from "./study/run";
export { diff, verify, type Agreement } from "./study/verify";
