import { useMemo } from "react";
import type { Config, Run, Summary } from "../api/types";
import { useApi } from "../api/useApi";
import { ExportMenu } from "../jobs/ExportMenu";
import { count, paramsText } from "../lib/format";
import { keysOf, splitList } from "../lib/lists";
import { higherIsBetter, inOrder } from "../lib/metrics";
import { setView, useView } from "../lib/view";
import { Select } from "../ui/Select";
import { Empty, Pending } from "../ui/States";
import { Contests } from "./Contests";
import { Diff } from "./Diff";
import { Effects } from "./Effects";
import { effect, factorsOf, restriction, scored } from "./factors";
import { HeatMap } from "./HeatMap";
import { Leaderboard } from "./Leaderboard";
import { Notes } from "./Notes";
import { OuterFolds } from "./OuterFolds";
import { ParallelCoordinates } from "./ParallelCoordinates";
import { Verdict } from "./Verdict";

export function AnalysisPage({ run }: { run: Run }) {
  const view = useView();
  const summaries = useApi<Summary[]>("/summary");
  const all = useApi<Config[]>("/configs");
  const summary = summaries.data?.[Number(view.contest ?? 0)] ?? summaries.data?.[0];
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
      {length > 1 && <Contests summaries={summaries.data} shown={summary} run={run} />}
      <Verdict summary={summary} configs={configs} run={run} subject={subject} />
      {summary.outer_folds.length > 0 && <OuterFolds summary={summary} />}
      <Comparison run={run} configs={configs} />
      <Notes notes={run.notes} />
    </div>
  );
}

function Comparison({ run, configs }: { run: Run; configs: Config[] }) {
  const view = useView();
  const metrics = useMemo(
    () => inOrder(keysOf([{ [run.select]: 0 }, ...configs.map((c) => c.metrics)]), run.select),
    [configs, run.select],
  );
  const metric = metrics.find((name) => name === view.metric) ?? run.select;
  const higher = higherIsBetter(run, metric);
  const factors = useMemo(() => factorsOf(configs), [configs]);
  const points = useMemo(() => scored(configs, metric, higher), [configs, metric, higher]);
  const allowed = restriction(factors, splitList(view.only));
  const shown = points.filter(({ config }) => allowed(config));
  const effects = factors.map((factor) => effect(factor, shown)).sort((a, b) => b.share - a.share);
  const picked = splitList(view.compare).flatMap((id) => configs.find(({ config }) => config === id) ?? []);
  const pair = [...new Set([...picked, ...configs.slice(0, 2)])].slice(0, 2);
  return (
    <>
      <div className="toolbar">
        <Select
          label="Compare configs by"
          value={metric}
          options={metrics}
          onChange={(metric) => setView({ metric })}
        />
        <span className="hint grow">
          {higher ? "Higher" : "Lower"} is better.
          {points.length < configs.length &&
            ` The charts leave out ${count(configs.length - points.length, "config")} without a final, finite score.`}
        </span>
        {view.only && (
          <button type="button" onClick={() => setView({ only: "" })}>
            Only {splitList(view.only).join(", ")} ×
          </button>
        )}
        <ExportMenu />
      </div>
      <div className="columns wide-first">
        <Leaderboard
          run={run}
          configs={configs.filter(allowed)}
          metric={metric}
          varying={factors.map(({ name }) => name)}
        />
        {factors.length > 0 && (
          <ParallelCoordinates factors={factors} points={points} metric={metric} allowed={allowed} picked={picked} />
        )}
      </div>
      {factors.length > 0 && shown.length > 1 && (
        <Effects effects={effects} points={shown} metric={metric} higher={higher} />
      )}
      <div className="columns">
        {factors.length > 1 && shown.length > 1 && (
          <HeatMap factors={effects.map(({ factor }) => factor)} points={shown} metric={metric} higher={higher} />
        )}
        {pair.length === 2 && <Diff key={pair.map(({ config }) => config).join()} a={pair[0]} b={pair[1]} run={run} />}
      </div>
    </>
  );
}
