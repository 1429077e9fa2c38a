import type { Run, Summary } from "../api/types";
import { paramsText } from "../lib/format";
import { meansLike } from "../lib/metrics";
import { setView } from "../lib/view";
import { Card } from "../ui/Card";
import { MeanAndSpread } from "../ui/MeanAndSpread";
import { Status } from "../ui/Status";
import { headline } from "./Verdict";

export function Algorithms({ summaries, shown, run }: { summaries: Summary[]; shown: Summary; run: Run }) {
  const tested = summaries.map(({ test }) => headline(test, run.select)).find(Boolean);
  const like = (part: "selection" | "test", metric: string) =>
    meansLike(
      run,
      metric,
      summaries.map((summary) => summary[part]),
    );
  return (
    <Card title="Experiments and algorithms" hint="Each has its own winner. Choose one to analyse below.">
      <table className="plain">
        <thead>
          <tr>
            <th>Subject</th>
            <th>Status</th>
            <th>Winner</th>
            <th className="number">{run.select}</th>
            {tested && <th className="number">{tested}</th>}
          </tr>
        </thead>
        <tbody>
          {summaries.map((summary, index) => (
            <tr key={`${summary.experiment} ${summary.algorithm}`}>
              <td>
                <label className="field">
                  <input
                    type="radio"
                    name="algorithm"
                    checked={summary === shown}
                    onChange={() => setView({ algorithm: String(index), only: "", compare: "" })}
                  />
                  {[paramsText(summary.experiment_params), summary.algorithm].filter(Boolean).join(" · ")}
                </label>
              </td>
              <td>
                <Status status={summary.status} />
              </td>
              <td>{paramsText(summary.params)}</td>
              <td className="number">
                <MeanAndSpread spread={summary.selection[run.select]} like={like("selection", run.select)} />
              </td>
              {tested && (
                <td className="number">
                  <MeanAndSpread spread={summary.test[tested]} like={like("test", tested)} />
                </td>
              )}
            </tr>
          ))}
        </tbody>
      </table>
    </Card>
  );
}
