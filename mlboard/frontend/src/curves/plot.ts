import type uPlot from "uplot";
import type { Curves } from "../api/types";
import { type Axis, axis } from "../lib/axis";
import { lineColor } from "../lib/colors";

const GRID = { stroke: "#8b8d9822", width: 1 };
const AXIS = { stroke: "#80838d", font: "11px Inter, sans-serif", grid: GRID, ticks: { show: false }, gap: 6 };
const FARTHEST = 100; // heights of the chart
const DASH = [4, 4];
const WHOLE_STEPS = [0, 1, 2, 3, 4, 5, 6].flatMap((power) => [1, 2, 5].map((step) => step * 10 ** power));

/** `range` is the span of values to show. Without one, `fitAll` also makes room for the lines that flatten the others. */
export type Scale = { log?: boolean; range?: number[]; fitAll?: boolean };

/**
 * The lines, then the lows and highs of their bands, as positions on their axis: uPlot's own scales lose their labels
 * at the values of a diverging job. A log scale has no place for values at or below zero.
 */
export function plotted({ epochs, series, limits }: Curves, { log = false, range, fitAll }: Scale) {
  const lines = [
    ...series.map(({ values }) => values),
    ...series.flatMap(({ low, high }) => (low && high ? [low, high] : [])),
  ];
  const fits = (value: number | null): value is number => value !== null && (!log || value > 0);
  const all = lines.flatMap((line) => line.filter(fits));
  const usual = limits && !fitAll ? all.filter((value) => value >= limits[0] && value <= limits[1]) : [];
  const y = axis(range?.every(fits) ? range : usual.length ? usual : all, 5, log);
  // A canvas cannot draw to a point that is astronomically far away.
  const position = (value: number) => Math.max(-FARTHEST, Math.min(FARTHEST, y.position(value)));
  const data: uPlot.AlignedData = [
    epochs,
    ...lines.map((line) => line.map((value) => (fits(value) ? position(value) : null))),
  ];
  const drawn = data.slice(1, 1 + series.length) as (number | null)[][];
  return {
    y,
    data,
    isEmpty: !all.length,
    outside: drawn.filter((line) => line.some((at) => at !== null && (at < 0 || at > 1))).length,
    notPositive: series.flatMap(({ values }) => values.filter((value) => value !== null && !fits(value))).length,
  };
}

/** What the options depend on. While it stays the same, new data goes into the same plot. */
export const shapeOf = ({ series }: Curves) =>
  series.map(({ place, low, diverged }) => `${place}${diverged ? "d" : ""}${low ? "b" : ""}`).join();

/** A value between two gaps has no line to show it. */
function lonePoints(plot: uPlot, index: number) {
  const line = plot.data[index];
  const lone = [...line.keys()].filter((at) => line[at] != null && line[at - 1] == null && line[at + 1] == null);
  return lone.length ? lone : null;
}

export const bandOpacity = (bands: number) => (bands > 12 ? 0.03 : bands > 3 ? 0.085 : 0.15);

export function plotOptions(shape: string, y: () => Axis): Omit<uPlot.Options, "width" | "height"> {
  const lines = shape
    .split(",")
    .map((item) => ({ place: Number.parseInt(item, 10), dashed: item.includes("d"), band: item.endsWith("b") }));
  const banded = lines.filter(({ band }) => band);
  const edge = { stroke: "transparent", width: 0, points: { show: false } };
  const drawn = lines.map(({ place, dashed }) => ({
    stroke: lineColor(place),
    dash: dashed ? DASH : undefined,
    width: lines.length > 30 ? 1 : 1.75,
    points: { show: false, size: 5, fill: lineColor(place), filter: lonePoints },
  }));
  const opacity = bandOpacity(banded.length);
  return {
    padding: [10, 14, 0, 0],
    legend: { show: false },
    cursor: { y: false, points: { show: false }, drag: { setScale: false, x: true, y: true, uni: 30 } },
    scales: {
      x: { time: false, range: (_, low, high) => (low < high ? [low, high] : [low - 1, high + 1]) },
      y: { range: [0, 1] },
    },
    axes: [
      { ...AXIS, incrs: WHOLE_STEPS, size: 28 },
      {
        ...AXIS,
        size: () => Math.max(56, y().width + 6),
        splits: () => y().ticks.map(({ at }) => at),
        values: () => y().ticks.map(({ label }) => label),
      },
    ],
    series: [{}, ...drawn, ...banded.flatMap(() => [{ ...edge }, { ...edge }])],
    bands: banded.map(({ place }, index) => {
      const low = 1 + lines.length + 2 * index;
      return { series: [low + 1, low], fill: lineColor(place, opacity) };
    }),
  };
}

/** The line nearest to the cursor, among the first `lines` series. */
export function nearest(plot: uPlot, lines: number) {
  const { idx, top = -1, left = -1 } = plot.cursor;
  if (idx == null || left < 0) return undefined;
  let best: { line: number; index: number; left: number; top: number } | undefined;
  for (let line = 0; line < lines; line++) {
    const value = plot.data[line + 1][idx];
    if (value == null) continue;
    const y = plot.valToPos(Math.max(0, Math.min(1, value)), "y");
    if (best && Math.abs(y - top) >= Math.abs(best.top - top)) continue;
    best = { line, index: idx, left: plot.valToPos(plot.data[0][idx], "x"), top: y };
  }
  return best && { ...best, left: best.left + plot.over.offsetLeft, top: best.top + plot.over.offsetTop };
}

/** Fade all lines and bands but those of one series, or none. */
export function emphasise(plot: uPlot, { series }: Curves, line: number | undefined) {
  const owners = [...series.keys(), ...series.flatMap(({ low }, index) => (low ? [index, index] : []))];
  const alphas = owners.map((owner) => (line === undefined || owner === line ? 1 : 0.25));
  const drawn = plot.series.slice(1);
  if (drawn.every(({ alpha }, index) => alpha === alphas[index])) return;
  for (const [index, line] of drawn.entries()) line.alpha = alphas[index];
  plot.redraw(false);
}
