import { isOrdinary } from "./format";
import { extent } from "./lists";

/** Positions run from 0 to 1. `width` is the room that the labels need, in pixels. */
export type Axis = {
  ticks: { at: number; label: string }[];
  width: number;
  position: (value: number) => number;
  value: (position: number) => number;
};

/** An axis with round ticks that spans any finite values. On a log scale they must be positive. */
export function axis(values: number[], wanted = 4, log = false): Axis {
  const [least, most] = values.length ? extent(values) : [1, 1];
  const power = Math.max(-300, Math.floor(Math.log10(Math.max(-least, most) || 1)));
  const unit = 10 ** power; // in this unit no difference overflows
  const scaled = log ? Math.log10 : (value: number) => value / unit;
  const margin = least === most ? 1 : Math.max(scaled(most) - scaled(least), 1e-4) * 0.04;
  const [low, high] = [scaled(least) - margin, scaled(most) + margin];
  const position = (value: number) => (scaled(value) - low) / (high - low);
  const inUnits = (end: number) => (log ? 10 ** (end - power) : end);
  const marks =
    log && high - low > 1
      ? decades(low, high, wanted)
      : steps(inUnits(low), inUnits(high), wanted).map((step) => Number((step * unit).toPrecision(12)));
  const shown = marks.filter((mark) => position(mark) >= 0 && position(mark) <= 1);
  const plain = shown.every(isOrdinary);
  const ticks = shown.map((mark) => ({
    at: position(mark),
    label: plain || !mark ? String(mark) : mark.toExponential().replace("+", ""),
  }));
  const value = (at: number) => (log ? 10 ** (low + at * (high - low)) : (low + at * (high - low)) * unit);
  return { ticks, position, value, width: 12 + 6.5 * Math.max(4, ...ticks.map(({ label }) => label.length)) };
}

/** The multiples of a round step, from `low` to `high`. */
function steps(low: number, high: number, wanted: number, smallest = 0) {
  const rough = (high - low) / wanted;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = Math.max(smallest, power * ([1, 2, 5].find((size) => size * power >= rough * 0.75) ?? 10));
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, index) => (first + index) * step);
}

function decades(low: number, high: number, wanted: number) {
  const digits = high - low < 3 ? [1, 2, 5] : [1];
  return steps(Math.floor(low), high, wanted + 1, 1).flatMap((power) => digits.map((n) => Number(`${n}e${power}`)));
}
