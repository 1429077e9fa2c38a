import type { Run } from "../api/types";

export const splitOf = (metric: string) => metric.slice(0, Math.max(0, metric.lastIndexOf("/")));

export const nameOf = (metric: string) => metric.slice(metric.lastIndexOf("/") + 1);

export const higherIsBetter = (run: Run, metric: string) => run.higher_is_better[nameOf(metric)] === true;

/** Whether a metric comes from rows that decide nothing. */
export const isScored = (metric: string) => !["train", "val"].includes(splitOf(metric));

/** The selecting metric first, then validation, scored splits and training. */
export function inOrder(metrics: string[], select: string) {
  const place = (metric: string) =>
    metric === select ? 0 : splitOf(metric) === "val" ? 1 : splitOf(metric) === "train" ? 3 : 2;
  return metrics.toSorted((a, b) => place(a) - place(b));
}
