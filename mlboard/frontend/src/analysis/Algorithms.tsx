import type { Run, Summary } from "../api/types";
import { paramsText } from "../lib/format";
import { setView } from "../lib/view";
import { Card } from "../ui/Card";
import { MeanAndSpread } from "../ui/MeanAndSpread";
import { Status } from "../ui/Status";
import { headline } from "./Verdict";

export function Algorithms({ summaries, shown, run }: { summaries: Summary[]; shown: Summary; run: Run }) {
  const tested = summaries.map(({ test }) => headline(test, run.select)).find(Boolean);
  return (
    <Card title="Experiments and algorithms" hint="Each has its own winner. Choose one to analyse below.">
      <table className="plain">
        <thead>
          <tr>
            <th>Subject</th>
            <th>Status</th>
            <th>{summaries.some(({ provisional }) => provisional) ? "Leading so far" : "Winner"}</th>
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
              <td>{paramsText((summary.leader ?? summary).params)}</td>
              <td className="number">
                <span className={summary.provisional ? "partial" : ""}>
                  <MeanAndSpread spread={(summary.leader ?? summary).selection[run.select]} />
                </span>
              </td>
              {tested && (
                <td className="number">
                  <MeanAndSpread spread={summary.test[tested]} />
                </td>
              )}
            </tr>
          ))}
        </tbody>
      </table>
    </Card>
  );
}
