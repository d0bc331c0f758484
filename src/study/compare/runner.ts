/** Where a study's runs execute. Outcomes do not depend on it. */
import type { ExecutionOptions } from "../options";
import type { Job, Outcome } from "./job";
import { localRunner } from "./local-runner";

export interface Runner {
  /** How many jobs make progress at once. */
  lanes: number;
  /**
   * May be called for any number of jobs at a time; the runner queues them. Once the options' signal has fired, a job
   * settles soon: as `interrupted`, or by rejecting.
   */
  run(job: Job): Promise<Outcome>;
  /** Called after every job has settled. */
  close(): Promise<void>;
}

export function chooseRunner(options: ExecutionOptions): Promise<Runner> {
  return Promise.resolve(localRunner(options));
}
