import { useMemo } from "react";
import type { Run } from "../api/types";
import { sorted, toCsv } from "../lib/columns";
import { count } from "../lib/format";
import { splitList, toggled } from "../lib/lists";
import { saveFile } from "../lib/save";
import { setView, useView } from "../lib/view";
import { DataTable } from "../ui/DataTable";
import { Link } from "../ui/Link";
import { Empty, Pending } from "../ui/States";
import { ColumnMenu } from "./ColumnMenu";
import { isShown } from "./columns";
import { ExportMenu } from "./ExportMenu";
import { JobFilter } from "./JobFilter";
import { useJobs } from "./useJobs";

export function JobsPage({ run }: { run: Run }) {
  const view = useView();
  const { answer, columns, rows: matching, problem } = useJobs(run);
  const rows = useMemo(() => sorted(matching, columns, view.sort), [matching, columns, view.sort]);
  if (!answer.data) return <Pending answer={answer} />;
  const shown = columns.filter((column) => isShown(column, view));
  const total = answer.data.length;
  return (
    <div className="page fill">
      <div className="toolbar">
        <JobFilter problem={problem} />
        <span className="hint grow">
          {rows.length < total && `${rows.length.toLocaleString("en")} of `}
          {count(total, "job")}
        </span>
        {(view.pick || view.filter) && (
          <Link className="button" to={{ ...view, page: "curves", group: "job" }}>
            Show their curves
          </Link>
        )}
        <ColumnMenu columns={columns} shown={shown} />
        <ExportMenu saveShown={() => saveFile(`${run.id}-jobs.csv`, toCsv(rows, shown))} />
      </div>
      <div className="card">
        <DataTable
          label="Jobs"
          rows={rows}
          columns={shown}
          rowKey={({ job }) => job}
          sort={view.sort}
          onSort={(sort) => setView({ sort })}
          picked={splitList(view.pick)}
          onPick={(job) => setView({ pick: toggled(view.pick, job) })}
          empty={<Empty title={total ? "No job matches the filter." : "No jobs yet."} />}
        />
      </div>
    </div>
  );
}
