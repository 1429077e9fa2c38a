import { useMemo } from "react";
import type { Analysis, Config, Run } from "../api/types";
import { ExportMenu } from "../jobs/ExportMenu";
import { splitList } from "../lib/lists";
import { higherIsBetter, inOrder, isScored } from "../lib/metrics";
import { setView, useView } from "../lib/view";
import { Select } from "../ui/Select";
import { Diff } from "./Diff";
import { Effects } from "./Effects";
import { HeatMap } from "./HeatMap";
import { Leaderboard } from "./Leaderboard";
import { ParallelCoordinates } from "./ParallelCoordinates";

/** A config with the score that the charts compare. */
export type Point = Config & { score: number };

/** The configs of one experiment and algorithm, side by side. */
export function Comparison({ run, analysis, metrics }: { run: Run; analysis: Analysis; metrics: string[] }) {
  const view = useView();
  const { configs, factors, metric, heat } = analysis;
  const higher = higherIsBetter(run, metric);
  const kept = useMemo(() => configs.filter(({ kept }) => kept), [configs]);
  const points = useMemo(() => configs.filter((config): config is Point => config.score !== null), [configs]);
  const shown = useMemo(() => points.filter(({ kept }) => kept), [points]);
  const picked = splitList(view.compare).flatMap((id) => kept.find(({ config }) => config === id) ?? []);
  const pair = [...new Set([...picked, ...kept.slice(0, 2)])].slice(0, 2);
  return (
    <>
      <div className="toolbar">
        <Select
          label="Compare configs by"
          value={metric}
          options={inOrder(metrics, run.select)}
          onChange={(metric) => setView({ metric })}
        />
        {analysis.provisional && (
          <span className="status" data-status="interrupted">
            provisional
          </span>
        )}
        <span className="hint grow">
          {higher ? "Higher" : "Lower"} is better. {analysis.note}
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
        <Leaderboard run={run} configs={kept} metric={metric} varying={factors.map(({ name }) => name)} />
        {factors.length > 0 && (
          <ParallelCoordinates analysis={analysis} points={points} picked={picked} higher={higher} />
        )}
      </div>
      {factors.length > 0 && shown.length > 1 && <Effects analysis={analysis} points={shown} higher={higher} />}
      <div className="columns">
        {heat && <HeatMap analysis={analysis} heat={heat} higher={higher} />}
        {pair.length === 2 && <Diff key={pair.map(({ config }) => config).join()} pair={pair} run={run} />}
      </div>
    </>
  );
}
