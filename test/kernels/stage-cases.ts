/** Seeded calls of the kernels in native/stages.h, by name. */
import type { Case, Draw } from "./draw";

export const stagePasses: Record<string, (d: Draw) => Case["run"]> = {};
