import { valueText } from "../lib/format";
import { keysOf } from "../lib/lists";

const isRecord = (value: unknown): value is object => typeof value === "object" && value !== null;

/** Values by dotted path. A list of plain values stays whole, and a list of one node is that node. */
function flat(value: unknown, path = ""): [string, unknown][] {
  if (!isRecord(value) || (Array.isArray(value) && !value.some(isRecord))) return [[path, value]];
  if (Array.isArray(value) && value.length === 1) return flat(value[0], path);
  return Object.entries(value).flatMap(([key, item]) => flat(item, path ? `${path}.${key}` : key));
}

export function differences(first: object, second: object) {
  const [a, b] = [first, second].map((config) => Object.fromEntries(flat(config)));
  return keysOf([a, b])
    .filter((path) => JSON.stringify(a[path]) !== JSON.stringify(b[path]))
    .map((path) => ({ path, a: valueText(a[path]), b: valueText(b[path]) }));
}
