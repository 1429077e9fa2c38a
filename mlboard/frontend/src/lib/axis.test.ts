import { expect, test } from "vitest";
import { axis } from "./axis";

const positive = [
  [0.91, 0.98],
  [5, 5],
  [1, 1 + 2e-16],
  [1e9, 1e9 + 1],
  [0.15, 1.9],
  [0.011, 9],
  [1e-40, 2e-40],
  [1e-44, 3e38],
  [1e-300, 1.7e308],
];
const signed = [[], [0, 0], [-1e9, 3], [-1.7e308, 1.7e308]];
const cases = [
  ...positive.map((values) => ({ values, log: true })),
  ...[...positive, ...signed].map((values) => ({ values, log: false })),
];

test.each(cases)("an axis for $values (log: $log) has a few ticks, each where its label says", ({ values, log }) => {
  const { ticks, position } = axis(values, 4, log);
  expect(ticks.length).toBeGreaterThan(1);
  expect(ticks.length).toBeLessThan(11);
  expect(new Set(ticks.map(({ label }) => label)).size).toBe(ticks.length);
  for (const { at, label } of ticks) expect(position(Number(label))).toBeCloseTo(at);
  for (const value of values) expect(Math.abs(position(value) - 0.5)).toBeLessThan(0.5);
});
