type Changes = { [key: string]: Patch };

/** Nothing, a new value, changes by key, or a list's length or old positions with changes by new position. */
export type Patch = null | [unknown] | Changes | [number | number[], Changes];

/** The answer that a patch stands for. What has not changed stays the same object. */
export function patched(old: unknown, patch: Patch | undefined): unknown {
  if (patch == null) return old;
  if (!Array.isArray(patch)) {
    const entries = Object.entries(old as object);
    return Object.fromEntries(
      entries.map(([key, value]) => [key, Object.hasOwn(patch, key) ? patched(value, patch[key]) : value]),
    );
  }
  if (patch.length === 1) return patch[0];
  const [order, changes] = patch;
  const sources = typeof order === "number" ? Array.from({ length: order }, (_, index) => index) : order;
  return sources.map((source, index) => patched((old as unknown[])[source], changes[index]));
}
