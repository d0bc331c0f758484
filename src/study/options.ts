/** How a run executes and what it tells its caller. None of it changes a result. */
import { z } from "zod";
import type { Execution } from "../coordinator/executors";
import { DEFAULT_STATE_BYTES } from "../coordinator/loop";
import type { MetricsRow } from "../experiment/metrics";
import { parseSource } from "../experiment/source";
import type { LoadContext } from "../shared/context";
import { chooseKernels, type KernelSet } from "../shared/kernels";
import { nonNegative, wholeNumber } from "../shared/schema";

export type RunEvent =
  | {
      type: "start";
      algorithm: string;
      clients: number;
      parameters: number;
      round: number;
      rounds: number;
      workers: number;
      engine: string;
      kernels: string;
    }
  | { type: "round"; round: number }
  | { type: "metrics"; row: MetricsRow }
  | { type: "checkpoint"; round: number }
  | { type: "download"; name: string; bytes: number; totalBytes?: number }
  | { type: "warning"; message: string };

export interface ExecutionOptions {
  /** Threads, or processes for native TensorFlow. 0 runs inline. By default one for each core, or 0 for a tiny problem. */
  workers?: number;
  kernels?: KernelSet | "auto";
  /** How much federated client state stays in memory before it spills to disk. 2048 by default. */
  stateMemoryMb?: number;
  /** Ends the run after the round in progress, with a checkpoint and the status `interrupted`. */
  signal?: AbortSignal;
  /** Without it, warnings go to `process.emitWarning`. */
  onEvent?: (event: RunEvent) => void;
}

export const KERNEL_CHOICES = ["auto", "avx512", "avx2", "neon", "portable"] as const;

const executionSchema = z.object({
  workers: wholeNumber.max(1024).optional(),
  kernels: z.enum(KERNEL_CHOICES).default("auto"),
  stateMemoryMb: nonNegative.default(DEFAULT_STATE_BYTES / 2 ** 20),
});

/** Collects what loading and running have to say, and passes it on. */
export interface Observer {
  warnings: string[];
  checksums: Record<string, string>;
  emit(event: RunEvent): void;
  warn: (message: string) => void;
  contextFor(seed: number): LoadContext;
}

export function observe({ onEvent, signal }: ExecutionOptions): Observer {
  const [warnings, checksums]: [string[], Record<string, string>] = [[], {}];
  const emit =
    onEvent ??
    ((event: RunEvent): void =>
      void (event.type === "warning" && process.emitWarning(event.message, "FedloomWarning")));
  const warn = (message: string): void => {
    if (warnings.includes(message)) return;
    warnings.push(message);
    emit({ type: "warning", message });
  };
  return {
    warnings,
    checksums,
    emit,
    warn,
    contextFor: (seed) => ({
      seed,
      signal,
      warn,
      checksum: (name, sha256) => void (checksums[name] = sha256),
      download: (progress) => emit({ type: "download", ...progress }),
    }),
  };
}

export function executionOf(options: ExecutionOptions, warn: (message: string) => void): Execution {
  const { workers, kernels, stateMemoryMb } = parseSource(executionSchema, {
    value: { ...options },
    directory: ".",
    locate: () => "",
  });
  return { workers, kernels: chooseKernels(kernels, warn), stateBytes: stateMemoryMb * 2 ** 20 };
}
