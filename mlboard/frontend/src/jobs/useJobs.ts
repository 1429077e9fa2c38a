import { useMemo } from "react";
import type { Job, Run } from "../api/types";
import { repeated, useApi } from "../api/useApi";
import { filtered } from "../lib/filter";
import { splitList } from "../lib/lists";
import { nameOf } from "../lib/metrics";
import { useView, type View } from "../lib/view";
import { isShown, jobColumns, metricsOf } from "./columns";

const LONGEST_QUERY = 6000; // beyond it, servers and proxies refuse an address

/** Only the metrics that the table shows, sorts by or filters on are fetched. */
function path(run: Run, view: View) {
  const named = `${view.filter ?? ""} ${view.sort?.replace(/^-/, "") ?? ""}`.toLowerCase().split(/[\s"=<>!|/]+/);
  const metrics = metricsOf(run);
  const wanted = metrics.filter((metric) => isShown(metric, view) || named.includes(nameOf(metric.id).toLowerCase()));
  const query = String(repeated("metric", [run.select, ...wanted.map(({ id }) => id)]));
  return wanted.length === metrics.length || query.length > LONGEST_QUERY ? "/jobs" : `/jobs?${query}`;
}

/** The run's jobs under the view's filter. */
export function useJobs(run: Run, enabled = true) {
  const view = useView();
  const answer = useApi<Job[]>(path(run, view), undefined, enabled);
  const [all, filter] = [answer.data, view.filter];
  const columns = useMemo(() => jobColumns(run, all ?? []), [run, all]);
  const matching = useMemo(() => (all ? filtered(all, columns, filter) : { rows: [] }), [all, columns, filter]);
  return { answer, columns, ...matching };
}

/** The ids of the jobs that are ticked and pass the filter, or nothing if there are neither ticks nor a filter. */
export function useChosenJobs(run: Run) {
  const { filter, pick } = useView();
  const { answer, rows, problem } = useJobs(run, !!filter);
  const picked = pick ? splitList(pick) : undefined;
  const jobs = filter ? rows.map(({ job }) => job).filter((job) => picked?.includes(job) ?? true) : picked;
  return { answer, jobs, problem };
}
