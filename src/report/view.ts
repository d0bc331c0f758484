/** What a page shows, as plain data. Every string is text: the report escapes it. */
import type { MetricsRow } from "../experiment/metrics";
import type { Scene } from "./scene";

/** One curve: a variant in one cell of the grid. */
export interface Series {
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

export interface StudyView {
  title: string;
  /** The shell command that reproduces the study, with its words already quoted. */
  command: string;
  series: Series[];
  table: Table;
  /** Metric and value, drawn as a line. The first metric leads the page. */
  target?: Record<string, number>;
  /** Paragraphs under the table. */
  notes?: string[];
  /** Shown above everything else. */
  warnings?: string[];
}
