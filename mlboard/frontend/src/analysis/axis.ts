import { extent } from "../lib/lists";

/** An axis that spans the values: round ticks, and each value's position from 0 to 1. */
export function axis(values: number[], wanted = 4) {
  let [low, high] = extent(values);
  const margin = Math.max(high - low, Math.abs(high) * 1e-4) * 0.04 || 1;
  [low, high] = [low - margin, high + margin];
  const rough = (high - low) / wanted;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((size) => size * power >= rough * 0.75) ?? 10);
  const first = Math.ceil(low / step);
  const length = Math.floor(high / step) - first + 1;
  const ticks = Array.from({ length }, (_, index) => Number(((first + index) * step).toPrecision(12)));
  return { ticks, position: (value: number) => (value - low) / (high - low) };
}

export const clipped = (text: string, most: number) =>
  text.length > most ? `${text.slice(0, Math.max(1, most - 1))}…` : text;
