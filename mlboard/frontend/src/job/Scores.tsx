import { useState } from "react";
import type { JobDetail, Run } from "../api/types";
import { MetricChart } from "../curves/MetricChart";
import { score } from "../lib/format";
import { inOrder, nameOf, splitOf } from "../lib/metrics";
import { setView, useView } from "../lib/view";
import { Card } from "../ui/Card";
import { Select } from "../ui/Select";

type Props = { job: JobDetail; run: Run };

export function Scores({ job, run }: Props) {
  const scores = job.latest ?? job.metrics;
  const names = Object.keys(scores);
  const splits = [...new Set(names.map(splitOf))];
  const hint = job.latest
    ? `Of the latest epoch, ${job.trained}.`
    : job.kind !== "network"
      ? ""
      : `Of epoch ${job.epoch}, chosen by ${run.select}. The weights are from the same epoch.`;
  return (
    <Card title="Scores" hint={hint}>
      <div className="scroll scores">
        <table className="plain">
          <thead>
            <tr>
              <td />
              {splits.map((split) => (
                <th key={split} className="number">
                  {split}
                </th>
              ))}
            </tr>
          </thead>
          <tbody>
            {[...new Set(names.map(nameOf))].map((name) => (
              <tr key={name}>
                <th scope="row">{name}</th>
                {splits.map((split) => (
                  <td key={split} className={`${split}/${name}` === run.select ? "number better" : "number"}>
                    {score(scores[split ? `${split}/${name}` : name])}
                  </td>
                ))}
              </tr>
            ))}
            <tr className="hint">
              <th scope="row">rows</th>
              {splits.map((split) => (
                <td key={split} className="number">
                  {job.sizes[split]?.toLocaleString("en")}
                </td>
              ))}
            </tr>
          </tbody>
        </table>
      </div>
    </Card>
  );
}

export function JobCurves({ job, run }: Props) {
  const view = useView();
  const metrics = inOrder(run.curve_metrics, run.select);
  const metric = metrics.find((name) => name === view.metric) ?? metrics[0];
  const choice = <Select label="Metric" value={metric} options={metrics} onChange={(metric) => setView({ metric })} />;
  return (
    <Card title="By epoch" tools={choice} chart>
      <MetricChart query={{ metric, jobs: [job.job] }} height={220} />
    </Card>
  );
}

export function LossTerms({ path }: { path: string }) {
  const [split, setSplit] = useState("train");
  const choice = <Select label="Rows" value={split} options={["train", "val"]} onChange={setSplit} />;
  return (
    <Card title="Loss terms" tools={choice} chart>
      <MetricChart path={`${path}/loss?split=${split}`} height={220} keyed />
    </Card>
  );
}
