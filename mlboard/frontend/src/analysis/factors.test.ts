import { expect, test } from "vitest";
import type { Config, Metric, Params } from "../api/types";
import { differences } from "./differences";
import { effect, factorsOf, restriction, scored } from "./factors";

const config = (params: Params, mean: Metric, status = "done") =>
  ({ params, status, metrics: { m: { mean, deviation: null, count: 1 } } }) as unknown as Config;

const grid = [0, 1].flatMap((a) => [0, 1].map((b) => config({ a, b, fixed: 7 }, 2 * a + b)));

test("independent effects share the variance by their squares", () => {
  const effects = factorsOf(grid).map((factor) => effect(factor, scored(grid, "m", true)));
  expect(effects.map(({ share }) => share)).toEqual([0.8, 0.2]);
  expect(effects[0].means).toEqual([0.5, 2.5]);
});

test("unfinished and diverged configs are not compared", () => {
  const points = scored([config({}, 1), config({}, 2), config({}, "NaN"), config({}, 0, "running")], "m", false);
  expect(points.map(({ score, quality }) => [score, quality])).toEqual([
    [1, 1],
    [2, 0],
  ]);
});

test("sampled numbers fall into the ranges that their labels name", () => {
  const configs = Array.from({ length: 20 }, (_, index) => config({ n: 20 - index }, 0));
  const [{ labels, level }] = factorsOf(configs);
  expect(labels).toHaveLength(6);
  for (const config of configs) {
    const [low, high] = labels[level(config)].split("…").map(Number);
    expect(Math.min(high, Math.max(low, Number(config.params.n)))).toBe(config.params.n);
  }
});

test("chosen values widen within a parameter and narrow across them", () => {
  expect(grid.filter(restriction(factorsOf(grid), ["a=0", "a=1", "b=1"]))).toEqual([grid[1], grid[3]]);
});

test("a diff names nested settings, and those that one side lacks", () => {
  expect(differences({ m: { h: [1, 2], same: 1 } }, { m: { h: [1], same: 1 }, p: [{ use: "x" }] })).toEqual([
    { path: "m.h", a: "[1, 2]", b: "[1]" },
    { path: "p.use", a: "–", b: "x" },
  ]);
});
