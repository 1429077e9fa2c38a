import { useMemo } from "react";
import type { Config, Run, Summary } from "../api/types";
import { useApi } from "../api/useApi";
import { MetricChart } from "../curves/MetricChart";
import { paramsText } from "../lib/format";
import { useView } from "../lib/view";
import { Card } from "../ui/Card";
import { Empty, Pending } from "../ui/States";
import { AlgorithmPairs } from "./AlgorithmPairs";
import { Algorithms } from "./Algorithms";
import { Comparison } from "./Comparison";
import { Notes } from "./Notes";
import { OuterFolds } from "./OuterFolds";
import { Verdict } from "./Verdict";

export function AnalysisPage({ run }: { run: Run }) {
  const view = useView();
  const summaries = useApi<Summary[]>("/summary");
  const metric = run.trial_metrics.find((name) => name === view.metric) ?? run.select;
  const all = useApi<Config[]>(`/configs?${new URLSearchParams([run.select, metric].map((name) => ["metric", name]))}`);
  const summary = summaries.data?.[Number(view.algorithm ?? 0)] ?? summaries.data?.[0];
  const { experiment, algorithm } = summary ?? {};
  const configs = useMemo(
    () => (all.data ?? []).filter((config) => config.experiment === experiment && config.algorithm === algorithm),
    [all.data, experiment, algorithm],
  );
  if (!summaries.data || !all.data) return <Pending answer={summaries.data ? all : summaries} />;
  if (!summary) return <Empty title="No jobs yet." />;
  const { length } = summaries.data;
  const subject = length > 1 ? [paramsText(summary.experiment_params), algorithm].filter(Boolean).join(" · ") : "";
  return (
    <div className="page">
      {length > 1 && <Algorithms summaries={summaries.data} shown={summary} run={run} />}
      <Verdict summary={summary} configs={configs} run={run} subject={subject} />
      {summary.provisional && run.curve_metrics.includes(run.select) && (
        <Card
          title={`${run.select} so far`}
          hint="The run's leading configs. They enter the leaderboard once their jobs finish."
        >
          <MetricChart query={{ metric: run.select, group: "config", limit: 8 }} height={220} />
        </Card>
      )}
      {summary.outer_folds.length > 0 && <OuterFolds summary={summary} run={run} />}
      {length > 1 && <AlgorithmPairs experiment={summary.experiment} />}
      <Comparison run={run} configs={configs} metric={metric} />
      <Notes notes={run.notes} />
    </div>
  );
}
