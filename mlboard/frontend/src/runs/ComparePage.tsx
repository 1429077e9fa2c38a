import type { SideBySide } from "../api/types";
import { repeated, useApi } from "../api/useApi";
import { ScaleControls } from "../curves/CurveControls";
import { MetricChart } from "../curves/MetricChart";
import { lineOptions, zoomOf } from "../curves/zoom";
import { splitList } from "../lib/lists";
import { inOrder } from "../lib/metrics";
import { useView } from "../lib/view";
import { Card } from "../ui/Card";
import { Link } from "../ui/Link";
import { Menu } from "../ui/Menu";
import { Empty, Pending } from "../ui/States";
import { RunChanges } from "./RunChanges";

const FORMATS = { csv: "CSV", markdown: "Markdown", latex: "LaTeX" };

export function ComparePage() {
  const view = useView();
  const runs = repeated("run", splitList(view.runs));
  const answer = useApi<SideBySide>(`api/compare?${runs}`, undefined, !!view.runs);
  if (!view.runs) return <Empty title="Tick some runs to compare them." />;
  if (!answer.data) return <Pending answer={answer} />;
  const { tables, metrics, select } = answer.data;
  return (
    <div className="page">
      <div className="toolbar">
        <h1>Runs side by side</h1>
        <Link to={{ runs: view.runs }} className="grow">
          Choose others
        </Link>
        <Menu label="Export">
          {Object.entries(FORMATS).map(([format, name]) => (
            <a key={format} href={`api/compare/results?${runs}&format=${format}`} download>
              Winners ({name})
            </a>
          ))}
        </Menu>
      </div>
      {tables.map((table, index) => (
        <TextTable key={table.title} table={index ? table : { ...table, title: "Winners" }} />
      ))}
      <div className="toolbar">
        <span className="hint grow">A line for each run's best config: the mean of its trials.</span>
        <ScaleControls />
      </div>
      <div className="charts overlay">
        {inOrder(metrics, select).map((metric) => (
          <Card key={metric} title={metric} chart>
            <MetricChart
              path={`api/compare/curves?${runs}`}
              query={{ ...lineOptions(view), metric }}
              height={260}
              keyed
              {...zoomOf(view, metric)}
            />
          </Card>
        ))}
      </div>
      <RunChanges compared={answer.data} />
    </div>
  );
}

/** A table as the command line prints it. */
function TextTable({ table: { title, columns, notes } }: { table: SideBySide["tables"][number] }) {
  const rows = [...(columns[0]?.cells.keys() ?? [])];
  return (
    <Card title={title} hint={notes.join(" ")}>
      <table className="plain tight">
        <thead>
          <tr>
            {columns.map(({ header, numeric }) => (
              <th key={header} className={numeric ? "number" : undefined}>
                {header}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row) => (
            <tr key={row}>
              {columns.map(({ header, numeric, cells }) => (
                <td key={header} className={numeric ? "number spread" : undefined}>
                  {cells[row]}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </Card>
  );
}
