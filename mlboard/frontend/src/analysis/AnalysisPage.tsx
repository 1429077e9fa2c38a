import type { Analysis, Run, Summary } from "../api/types";
import { useApi } from "../api/useApi";
import { MetricChart } from "../curves/MetricChart";
import { Members } from "../job/Members";
import { paramsText } from "../lib/format";
import { splitList } from "../lib/lists";
import { useView } from "../lib/view";
import { Card } from "../ui/Card";
import { Empty, Pending } from "../ui/States";
import { AlgorithmPairs } from "./AlgorithmPairs";
import { Algorithms } from "./Algorithms";
import { Comparison } from "./Comparison";
import { Notes } from "./Notes";
import { OuterFolds } from "./OuterFolds";
import { SearchProgress } from "./SearchProgress";
import { Verdict } from "./Verdict";

export function AnalysisPage({ run }: { run: Run }) {
  const view = useView();
  const summaries = useApi<Summary[]>("/summary");
  const metrics = [...new Set([run.select, ...run.trial_metrics, ...run.curve_metrics])];
  const chosen = /^\d+$/.test(view.algorithm ?? "") ? Number(view.algorithm) : 0;
  const analysis = useApi<Analysis>("/analysis", {
    subject: chosen,
    metric: metrics.find((name) => name === view.metric),
    only: splitList(view.only),
    across: view.x,
    down: view.y,
  });
  if (!summaries.data) return <Pending answer={summaries} />;
  const summary = summaries.data[chosen] ?? summaries.data[0];
  if (!summary) return <Empty title="No jobs yet." />;
  if (!analysis.data) return <Pending answer={analysis} />;
  const several = summaries.data.length > 1;
  const subject = [paramsText(summary.experiment_params), summary.algorithm].filter(Boolean).join(" · ");
  return (
    <div className="page">
      {several && <Algorithms summaries={summaries.data} shown={summary} run={run} />}
      <Verdict summary={summary} run={run} subject={several ? subject : ""} />
      <div className="columns">
        {summary.provisional && run.curve_metrics.includes(run.select) && (
          <Card title={`${run.select} so far`} hint="The run's leading configs, by epoch." chart>
            <MetricChart query={{ metric: run.select, group: "config", limit: 8 }} height={220} keyed />
          </Card>
        )}
        {analysis.data.searches.length > 0 && <SearchProgress searches={analysis.data.searches} metric={run.select} />}
      </div>
      {summary.outer_folds.length > 0 && <OuterFolds summary={summary} run={run} />}
      {summary.members.length > 0 ? (
        <Members members={summary.members} />
      ) : (
        <Comparison run={run} analysis={analysis.data} metrics={metrics} />
      )}
      {several && <AlgorithmPairs experiment={summary.experiment} />}
      <Notes notes={run.notes} />
    </div>
  );
}
