import { useState } from "react";
import type { Run } from "../api/types";
import { ExportMenu } from "../jobs/ExportMenu";
import { JobFilter, NoJobs } from "../jobs/JobFilter";
import { useChosenJobs } from "../jobs/useJobs";
import { splitList } from "../lib/lists";
import { inOrder } from "../lib/metrics";
import { setView, useView } from "../lib/view";
import { Card } from "../ui/Card";
import { Empty, Pending } from "../ui/States";
import { CurveControls, DEFAULTS } from "./CurveControls";
import { Legend } from "./Legend";
import { MetricChart } from "./MetricChart";
import { lineOptions, zoomOf } from "./zoom";

export function CurvesPage({ run }: { run: Run }) {
  const view = { ...DEFAULTS, ...useView() };
  const [focus, setFocus] = useState<number>();
  const { answer, jobs, problem } = useChosenJobs(run);
  const words = (view.metrics ?? "").toLowerCase().match(/[^\s,]+/g) ?? [""];
  const metrics = inOrder(run.curve_metrics, run.select).filter((name) =>
    words.some((word) => name.toLowerCase().includes(word)),
  );
  const choice = { jobs, group: view.group, limit: Number(view.lines) };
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
      ) : jobs?.length === 0 ? (
        <NoJobs />
      ) : !metrics.length ? (
        <Empty title={run.curve_metrics.length ? "No metric matches the filter." : "No epoch has finished yet."} />
      ) : (
        <div className="curves">
          <div className="charts">
            {metrics.map((metric) => (
              <Card
                key={metric}
                title={metric}
                tools={metric === run.select && <span className="chip">selects</span>}
                chart
              >
                <MetricChart
                  query={{ ...choice, ...lineOptions(view), metric }}
                  height={metrics.length > 2 ? 260 : 480}
                  hidden={splitList(view.off)}
                  focus={focus}
                  {...zoomOf(view, metric)}
                />
              </Card>
            ))}
          </div>
          <Legend query={{ ...choice, metrics }} onFocus={setFocus} />
        </div>
      )}
    </div>
  );
}
