import type { Config } from "../api/types";
import { plainText, sorted } from "../lib/columns";
import { toNumber, valueText } from "../lib/format";
import { keysOf, mean } from "../lib/lists";

const MOST_LEVELS = 12;
const BINS = 6;

/** A config with its score, and its `quality`: from 0 for the worst to 1 for the best, by rank. */
export type Point = { config: Config; score: number; quality: number };

/** A parameter that varies, as a few ordered levels. Many different numbers are put in ranges. */
export type Factor = {
  name: string;
  labels: string[];
  level: (config: Config) => number;
  /** From 0 to 1 along an axis on which each level has an equal stretch. */
  position: (config: Config) => number;
};

/** Only finished configs with a finite mean: a mean over some of the folds would not compare. */
export function scored(configs: Config[], metric: string, higherIsBetter: boolean): Point[] {
  const points = configs
    .filter(({ status }) => status === "done")
    .map((config) => ({ config, score: toNumber(config.metrics[metric]?.mean) ?? NaN }))
    .filter(({ score }) => Number.isFinite(score));
  const quality = qualities(
    points.map(({ score }) => score),
    higherIsBetter,
  );
  return points.map((point) => ({ ...point, quality: quality(point.score) }));
}

export function qualities(scores: number[], higherIsBetter: boolean) {
  const order = [...new Set(scores)].sort((a, b) => (higherIsBetter ? a - b : b - a));
  const places = new Map(order.map((score, place) => [score, order.length > 1 ? place / (order.length - 1) : 1]));
  return (score: number) => places.get(score) ?? 0;
}

export const factorsOf = (configs: Config[]) =>
  keysOf(configs.map(({ params }) => params))
    .map((name) => factor(name, configs))
    .filter(({ labels }) => labels.length > 1);

function factor(name: string, configs: Config[]): Factor {
  const distinct = new Map(configs.map(({ params }) => [plainText(params[name]), params[name]]));
  const values = sorted([...distinct.values()], [{ id: "value", width: 0, value: (value) => value }], "value");
  const places = new Map(values.map((value, place) => [plainText(value), place]));
  const place = ({ params }: Config) => places.get(plainText(params[name])) ?? 0;
  const position = (config: Config) => (place(config) + 0.5) / values.length;
  if (values.length <= MOST_LEVELS) return { name, labels: values.map(valueText), level: place, position };
  const short = (value: unknown) =>
    valueText(typeof value === "number" && value % 1 ? Number(value.toPrecision(2)) : value);
  const start = (bin: number) => Math.ceil((bin * values.length) / BINS);
  const labels = Array.from(
    { length: BINS },
    (_, bin) => `${short(values[start(bin)])}…${short(values[start(bin + 1) - 1])}`,
  );
  return { name, labels, level: (config) => Math.floor((place(config) * BINS) / values.length), position };
}

/** The mean score at each level, and the share of the scores' variance that those means explain (eta squared). */
export function effect(factor: Factor, points: Point[]) {
  const groups = factor.labels.map((): number[] => []);
  for (const { config, score } of points) groups[factor.level(config)].push(score);
  const overall = mean(points.map(({ score }) => score));
  const means = groups.map(mean);
  const total = points.reduce((sum, { score }) => sum + (score - overall) ** 2, 0);
  const between = points.reduce((sum, { config }) => sum + (means[factor.level(config)] - overall) ** 2, 0);
  const varies = points.some(({ score }) => score !== points[0].score);
  return { factor, means, share: varies ? between / total : 0 };
}

export type Effect = ReturnType<typeof effect>;

export const levelKey = (factor: Factor, level: number) => `${factor.name}=${factor.labels[level]}`;

/** Whether a config has one of the chosen levels of each factor that has any chosen. */
export function restriction(factors: Factor[], chosen: string[]) {
  const active = factors.filter((factor) => factor.labels.some((_, level) => chosen.includes(levelKey(factor, level))));
  return (config: Config) => active.every((factor) => chosen.includes(levelKey(factor, factor.level(config))));
}
