import type { Run, Spread, Summary } from "../api/types";
import { keysOf } from "../lib/lists";
import { nameOf } from "../lib/metrics";
import { Card } from "../ui/Card";
import { Chips } from "../ui/Chips";
import { MeanAndSpread } from "../ui/MeanAndSpread";
import { Status } from "../ui/Status";

export function OuterFolds({ summary, run }: { summary: Summary; run: Run }) {
  const folds = summary.outer_folds;
  const tests = folds.map(({ test }) => test);
  const selects = (metric: string) => Number(nameOf(metric) === nameOf(run.select));
  const metrics = keysOf(tests)
    .sort((a, b) => selects(b) - selects(a))
    .slice(0, 6);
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
