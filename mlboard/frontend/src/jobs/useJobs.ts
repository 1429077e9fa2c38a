import { useMemo } from "react";
import type { Job, Run } from "../api/types";
import { useApi } from "../api/useApi";
import { filtered } from "../lib/filter";
import { useView } from "../lib/view";
import { jobColumns } from "./columns";

/** The run's jobs under the view's filter. */
export function useJobs(run: Run, enabled = true) {
  const { filter } = useView();
  const answer = useApi<Job[]>("/jobs", undefined, enabled);
  const all = answer.data;
  const columns = useMemo(() => jobColumns(run, all ?? []), [run, all]);
  const matching = useMemo(() => (all ? filtered(all, columns, filter) : { rows: [] }), [all, columns, filter]);
  return { answer, columns, ...matching };
}
