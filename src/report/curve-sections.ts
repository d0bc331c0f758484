/** The curves of a page, cell by cell. */
import { styleAt, type Figure } from "./canvas";
import { curveOf } from "./curves";
import { lineFigure, type Line } from "./line-figure";
import { AXES, labelOf } from "./measures";
import type { Section } from "./page";
import { axesOf, panelsOf, type Panel } from "./panels";
import { verticalSpan } from "./scales";
import type { Series } from "./view";

/** Up to this many cells, every metric is drawn. Past it, only the leading one. */
const FEW_CELLS = 4;
/** Figures that a page holds of the leading metric. The others are only saved as files. */
const LEADING_FIGURES = 36;
const POINTS_A_FIGURE = 600;
const MAX_OVERLAID = 12;

/** A grid over one variant is a comparison of its cells, so they share a figure. */
function overlaid(series: readonly Series[]): readonly Series[] {
  const isSweep = series.length > 1 && series.length <= MAX_OVERLAID && series.every(({ name }) => name === series[0].name);
  return isSweep ? series.map((one) => ({ ...one, name: one.cell ?? one.name, cell: undefined })) : series;
}

export function curveSections(given: readonly Series[], target: Record<string, number> = {}): Section[] {
  const series = overlaid(given.filter(({ seeds }) => seeds.length > 0));
  const targets = new Map(Object.entries(target));
  const [leading, ...others] = panelsOf(series, [...targets.keys()]);
  if (leading === undefined) return [];
  const names = [...new Set(series.map(({ name }) => name))];
  const cells = [...new Set(series.map(({ cell }) => cell))];

  function linesOf(cell: string | undefined, { metrics }: Panel, across: string): Line[] {
    const own = series.filter((one) => one.cell === cell);
    const limit = Math.max(60, Math.min(240, POINTS_A_FIGURE / (own.length * metrics.length)));
    const lines = own.flatMap(({ name, seeds }) =>
      metrics.map((metric, i) => ({
        name: metrics.length > 1 ? labelOf(metric) : name,
        style: styleAt(metrics.length > 1 ? i : names.indexOf(name)),
        curve: curveOf(seeds, across, metric, limit),
      })),
    );
    // A method that spends none of this axis, such as time without devices, has no curve along it.
    return lines.filter(({ curve }) => curve.points.some(({ x }) => across === "round" || x > 0));
  }

  /** Cell by cell, on one vertical scale. */
  function figuresOf(panel: Panel, across: string): Figure[] {
    const [metric] = panel.metrics;
    const lines = cells.map((cell) => linesOf(cell, panel, across));
    const target = targets.get(metric);
    const span = verticalSpan(metric, lines.flat().map(({ curve }) => curve), target);
    return cells.flatMap((heading, i) => {
      const name = `${panel.name} by ${AXES.get(across) ?? across} ${heading ?? ""}`;
      const chart = { name, heading, across, metric, label: panel.label, span, lines: lines[i], target };
      return lines[i].length > 0 ? [lineFigure(chart)] : [];
    });
  }

  const main = axesOf(series, leading).flatMap((across) => figuresOf(leading, across));
  const rest = cells.length > FEW_CELLS ? [] : others.flatMap((panel) => figuresOf(panel, "round"));
  const room = Math.min(LEADING_FIGURES, Math.floor(LEADING_FIGURES / cells.length) * cells.length || Infinity);
  return [
    { title: leading.label, figures: main.slice(0, room), savedOnly: main.slice(room) },
    { title: "Other metrics", figures: rest },
  ];
}
