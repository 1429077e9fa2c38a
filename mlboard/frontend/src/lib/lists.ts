/** Lists in the URL are joined by commas, so commas within an item are escaped. */
export const splitList = (text?: string) =>
  text ? text.split(",").map((item) => item.replaceAll("%2C", ",").replaceAll("%25", "%")) : [];

export const joinList = (items: string[]) =>
  items.map((item) => item.replaceAll("%", "%25").replaceAll(",", "%2C")).join(",");

export function toggled(text: string | undefined, item: string) {
  const items = splitList(text);
  return joinList(items.includes(item) ? items.filter((other) => other !== item) : [...items, item]);
}

/** The keys that occur in any of the records, in order of appearance. */
export function keysOf(records: (object | undefined)[]) {
  const keys = new Set<string>();
  for (const record of records) for (const key in record) keys.add(key);
  return [...keys];
}

export const extent = (values: number[]): [number, number] => [
  values.reduce((low, value) => Math.min(low, value), Infinity),
  values.reduce((high, value) => Math.max(high, value), -Infinity),
];
