/** What a reader of a study's results must be told. It follows from the findings, so a resumed study tells the same. */
import type { Checked, CheckedEntry } from "./check";
import type { Outcome } from "./job";
import { labelOf } from "./names";
import { distinct } from "./plan";
import type { Findings } from "./results";
import { doubtAbout } from "./tuning";

export function runWarnings({ variant }: CheckedEntry, { status, summary }: Outcome): string[] {
  const messages = [...summary.warnings, ...(status === "failed" ? [summary.message] : [])];
  return messages.map((message) => `${variant}: ${message}`);
}

export function warningsOf(plan: Checked, findings: Findings): string[] {
  const all = distinct(plan.entries).flatMap((entry) => {
    const { trials, outcomes } = findings[entry.folder];
    const finished = plan.seeds.filter((seed) => outcomes.has(seed));
    // A search is over once a run has used its choice.
    const searches = plan.tune.perSeed ? finished : finished.slice(0, 1).map(() => plan.tune.seed);
    const doubts = searches.flatMap((seed) => {
      const doubt = doubtAbout(
        plan,
        entry,
        trials.filter((trial) => trial.seed === seed),
      );
      return doubt === undefined ? [] : [`${labelOf(entry)}${plan.tune.perSeed ? `, seed ${seed}` : ""}: ${doubt}`];
    });
    return [...doubts, ...finished.flatMap((seed) => runWarnings(entry, outcomes.get(seed) as Outcome))];
  });
  return [...new Set(all)];
}
