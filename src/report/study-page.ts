/** The page of a study. */
import { curveSections } from "./curve-sections";
import type { Page } from "./page";
import type { StudyView } from "./view";
import { worldSection } from "./world-section";

export function studyPage({ title, command, series, table, target, notes, warnings = [] }: StudyView): Page {
  return {
    title,
    warnings,
    sections: [
      { title: "Results", table, paragraphs: notes },
      ...curveSections(series, target),
      worldSection(series),
      { title: "Reproduce", command },
    ],
  };
}
