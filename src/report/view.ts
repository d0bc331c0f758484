/** What a page shows, as plain data. Every string is text: the report escapes it. */
import type { MetricsRow } from "../experiment/metrics";
import type { Scene } from "./scene";

/** One curve: a variant in one cell of the grid. */
export interface Series {
  /** Series of one id are the same runs, shown in several cells. */
  id?: string;
  /** Such as the variant's name. Series of one name share a colour. */
  name: string;
  /** The cell of the grid, such as `network.messageLoss = 0.1`. Each cell gets figures of its own. */
  cell?: string;
  /** The rows of each seed. A seed that stopped early has fewer. */
  seeds: MetricsRow[][];
  /** The world of any one seed. Pictures that are alike are drawn once. */
  scene?: Scene;
}

export interface Table {
  header: string[];
  rows: string[][];
}

export interface Mark {
  at: number | string;
  /** Absent where there is no result. */
  value?: number;
  low?: number;
  high?: number;
  isPartial?: boolean;
}

/** One number against a setting. */
export interface Sweep {
  /** Gives the unit and, unless there is a `label`, the axis's name. */
  metric: string;
  label?: string;
  /** The setting's name. */
  across: string;
  heading: string;
  footnote: string;
  /** What a mark that `isPartial` means. */
  partial?: string;
  /** Marks are joined unless they are scattered. */
  lines: { name: string; marks: Mark[]; isScattered?: boolean }[];
}

export interface StudyView {
  title: string;
  /** The shell command that reproduces the study, with its words already quoted. */
  command: string;
  /** Each with the run folder of its first seed, which may hold a timeline and audits. */
  series: (Series & { directory: string })[];
  table: Table;
  /** Metric and value, drawn as a line. */
  target?: Record<string, number>;
  /** The metric of the first curves. By default the target's first. */
  leading?: string;
  grid: Sweep[];
  tuning: Sweep[];
  /** Paragraphs under the table. */
  notes: string[];
  /** Shown above everything else. */
  warnings: string[];
}
