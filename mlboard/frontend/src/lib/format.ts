import type { Metric, Params } from "../api/types";

/** The API spells NaN and the infinities as strings, which `Number` reads. */
export const toNumber = (metric?: Metric | null) => (metric == null ? undefined : Number(metric));

export const isOrdinary = (value: number) => value === 0 || (Math.abs(value) >= 1e-3 && Math.abs(value) < 1e6);

/** A score. Its notation follows from its own size, or from that of the mean that it is a deviation of. */
export function score(metric?: Metric | null, like = metric, digits = 4): string {
  const value = toNumber(metric);
  if (value === undefined) return "–";
  if (!Number.isFinite(value)) return String(value).replace("Infinity", "∞");
  const size = Math.abs(Number(like));
  if (!isOrdinary(size) || Math.abs(value) >= 1e6) return value.toExponential(digits - 1).replace("+", "");
  return value.toFixed(size >= 1e4 ? 0 : size >= 100 ? 2 : 4);
}

/** A parameter's value, close to how a config spells it. */
export function valueText(value: unknown): string {
  if (value === undefined) return "–";
  if (typeof value === "number") {
    const short = Number.isInteger(value) ? value : Number(value.toPrecision(6));
    return short !== 0 && Math.abs(short) < 1e-3 ? short.toExponential() : String(short);
  }
  if (Array.isArray(value)) return `[${value.map(valueText).join(", ")}]`;
  if (value === null || typeof value !== "object") return String(value);
  const entries = Object.entries(value).map(([key, item]) => `${key}: ${valueText(item)}`);
  return `{${entries.join(", ")}}`;
}

export const clipped = (text: string, most: number) =>
  text.length > most ? `${text.slice(0, Math.max(1, most - 1))}…` : text;

/** The last part of a dotted name, where that tells it from the others. */
export function shortName(name: string, all: string[]) {
  const last = (text: string) => text.slice(text.lastIndexOf(".") + 1);
  const clear =
    /^\D/.test(last(name)) && last(name) !== "use" && all.every((o) => o === name || last(o) !== last(name));
  return clear ? last(name) : name;
}

export function paramsText(params: Params) {
  const names = Object.keys(params);
  return names.map((name) => `${shortName(name, names)} ${valueText(params[name])}`).join(" · ");
}

export function duration(seconds: number) {
  if (seconds < 9.95) return `${seconds.toFixed(seconds < 1 ? 2 : 1)} s`;
  const whole = Math.round(seconds);
  if (whole < 60) return `${whole} s`;
  if (whole < 3600) return `${Math.floor(whole / 60)} min ${whole % 60} s`;
  return `${Math.floor(whole / 3600)} h ${Math.floor((whole % 3600) / 60)} min`;
}

export function bytes(size: number) {
  const power = Math.min(4, Math.floor(Math.log10(size || 1) / 3));
  return `${(size / 1000 ** power).toFixed(power ? 1 : 0)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

export const clock = (time: number) =>
  new Date(time * 1000).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });

export const count = (number: number, noun: string) =>
  `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
