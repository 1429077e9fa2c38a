import type { Spread } from "../api/types";
import { score } from "../lib/format";

export const MeanAndSpread = ({ spread }: { spread?: Spread }) => (
  <span className="number spread">
    {score(spread?.mean)}
    {spread?.deviation != null && typeof spread.mean === "number" && (
      <small> ± {score(spread.deviation, spread.mean, 2)}</small>
    )}
  </span>
);
