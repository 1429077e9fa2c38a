import type { Spread, Summary } from "../api/types";
import { keysOf } from "../lib/lists";
import { Card } from "../ui/Card";
import { Chips } from "../ui/Chips";
import { MeanAndSpread } from "../ui/MeanAndSpread";
import { Status } from "../ui/Status";

export function OuterFolds({ summary }: { summary: Summary }) {
  const folds = summary.outer_folds;
  const metrics = keysOf(folds.map(({ test }) => test)).slice(0, 6);
  const cells = (test: Record<string, Spread>) =>
    metrics.map((metric) => (
      <td key={metric} className="number">
        <MeanAndSpread spread={test[metric]} />
      </td>
    ));
  return (
    <Card
      title="Nested cross-validation"
      hint="Each outer fold chose a config on its inner folds, and scored it on rows that took no part in the choice."
    >
      <table className="plain">
        <thead>
          <tr>
            <th>Outer fold</th>
            <th>Its choice</th>
            {metrics.map((metric) => (
              <th key={metric} className="number">
                {metric}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {folds.map((fold) => (
            <tr key={fold.outer}>
              <td>
                {fold.outer} {fold.status !== "done" && <Status status={fold.status} />}
              </td>
              <td>
                <Chips params={fold.params} />
              </td>
              {cells(fold.test)}
            </tr>
          ))}
        </tbody>
        <tfoot>
          <tr>
            <th>Estimate</th>
            <td className="hint">
              {keysOf([summary.test]).length
                ? "for the whole procedure, search included"
                : "once all outer folds are done"}
            </td>
            {cells(summary.test)}
          </tr>
        </tfoot>
      </table>
    </Card>
  );
}
