import { memo, useMemo } from "react";
import type { Config, Run } from "../api/types";
import { ExportMenu } from "../jobs/ExportMenu";
import { count } from "../lib/format";
import { splitList } from "../lib/lists";
import { higherIsBetter, inOrder, isScored } from "../lib/metrics";
import { setView, useView } from "../lib/view";
import { Select } from "../ui/Select";
import { Diff } from "./Diff";
import { Effects } from "./Effects";
import { effect, factorsOf, restriction, scored } from "./factors";
import { HeatMap } from "./HeatMap";
import { Leaderboard } from "./Leaderboard";
import { ParallelCoordinates } from "./ParallelCoordinates";

type Props = { run: Run; configs: Config[]; metric: string };

/** The configs of one experiment and algorithm, side by side. */
export const Comparison = memo(function Comparison({ run, configs, metric }: Props) {
  const view = useView();
  const metrics = inOrder([...new Set([run.select, ...run.trial_metrics])], run.select);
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
        {isScored(metric) && (
          <output className="problem">Choosing a config by these rows spoils its test score.</output>
        )}
        {view.only && (
          <button type="button" onClick={() => setView({ only: "" })}>
            Only {splitList(view.only).join(", ")} ×
          </button>
        )}
        <ExportMenu />
      </div>
      <div className="columns">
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
});
