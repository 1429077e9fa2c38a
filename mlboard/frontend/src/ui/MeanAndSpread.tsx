import type { Metric, Spread } from "../api/types";
import { score } from "../lib/format";

export const MeanAndSpread = ({ spread, like = spread?.mean }: { spread?: Spread; like?: Metric }) => (
  <span className="number spread">
    {score(spread?.mean, like)}
    {spread?.deviation != null && typeof spread.mean === "number" && (
      <small> ± {score(spread.deviation, like, 2)}</small>
    )}
  </span>
);
