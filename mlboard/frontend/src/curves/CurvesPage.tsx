import { useState } from "react";
import type { Run } from "../api/types";
import { ExportMenu } from "../jobs/ExportMenu";
import { JobFilter } from "../jobs/JobFilter";
import { useJobs } from "../jobs/useJobs";
import { splitList } from "../lib/lists";
import { inOrder } from "../lib/metrics";
import { setView, useView } from "../lib/view";
import { Card } from "../ui/Card";
import { Empty, Pending } from "../ui/States";
import { CurveControls, DEFAULTS } from "./CurveControls";
import { Legend } from "./Legend";
import { MetricChart } from "./MetricChart";

const zoom = (first?: number, last?: number) => setView({ first: String(first ?? ""), last: String(last ?? "") });

export function CurvesPage({ run }: { run: Run }) {
  const view = { ...DEFAULTS, ...useView() };
  const [focus, setFocus] = useState<number>();
  const { answer, rows, problem } = useJobs(run, !!view.filter);
  const words = (view.metrics ?? "").toLowerCase().match(/[^\s,]+/g) ?? [""];
  const metrics = inOrder(run.curve_metrics, run.select).filter((name) =>
    words.some((word) => name.toLowerCase().includes(word)),
  );
  const query = {
    jobs: view.pick ? splitList(view.pick) : view.filter ? rows.map(({ job }) => job) : undefined,
    group: view.group,
    limit: Number(view.lines),
    smoothing: Number(view.smooth ?? 0),
    first: Number(view.first) || undefined,
    last: Number(view.last) || undefined,
  };
  return (
    <div className="page">
      <div className="toolbar">
        <input
          type="search"
          aria-label="Filter metrics"
          placeholder="Filter metrics"
          value={view.metrics ?? ""}
          onChange={({ target }) => setView({ metrics: target.value })}
        />
        <JobFilter problem={problem} />
        <span className="grow" />
        <ExportMenu />
      </div>
      <CurveControls run={run} />
      {view.filter && !answer.data ? (
        <Pending answer={answer} />
      ) : !metrics.length ? (
        <Empty title={run.curve_metrics.length ? "No metric matches the filter." : "No epoch has finished yet."} />
      ) : (
        <div className="curves">
          <div className="charts">
            {metrics.map((metric) => (
              <Card key={metric} title={metric} tools={metric === run.select && <span className="chip">selects</span>}>
                <MetricChart
                  query={{ ...query, metric }}
                  height={metrics.length > 2 ? 260 : 480}
                  log={!!view.log}
                  focus={focus}
                  onZoom={zoom}
                />
              </Card>
            ))}
          </div>
          <Legend query={{ ...query, metric: metrics[0] }} onFocus={setFocus} />
        </div>
      )}
    </div>
  );
}
