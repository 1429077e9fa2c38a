import type { SplitReport } from "../api/types";
import { useApi } from "../api/useApi";
import { count } from "../lib/format";
import { setView, useView } from "../lib/view";
import { Card } from "../ui/Card";
import { Select } from "../ui/Select";
import { Pending } from "../ui/States";
import { Calibration } from "./Calibration";
import { CellRows } from "./CellRows";
import { Confusion } from "./Confusion";
import { Fit } from "./Fit";
import { LabelCounts } from "./LabelCounts";
import { Roc } from "./Roc";

export function Predictions({ path }: { path: string }) {
  const view = useView();
  const answer = useApi<SplitReport[]>(`${path}/predictions`);
  if (!answer.data) {
    return (
      <Card title="Predictions">
        <Pending answer={answer} />
      </Card>
    );
  }
  const reports = answer.data.filter(({ labels, roc, fits }) => labels.length || roc.length || fits.length);
  const report = reports.find(({ split }) => split === (view.split ?? "val")) ?? reports.at(0);
  if (!report) return null;
  const { split, labels, confusion, label_counts, label_scores, calibration, fits } = report;
  const fit = fits.find(({ target }) => target === view.target) ?? fits.at(0);
  const [actual, predicted] = (view.wrong ?? "").split("-").map(Number);
  return (
    <>
      <div className="toolbar">
        <h2>Predictions</h2>
        <Select
          label="Split"
          value={split}
          options={reports.map(({ split }) => split)}
          onChange={(split) => setView({ split })}
        />
        {fit && fits.length > 1 && (
          <Select
            label="Target"
            value={fit.target}
            options={fits.map(({ target }) => target)}
            onChange={(target) => setView({ target })}
          />
        )}
        <span className="hint">{count(report.rows, "row")}</span>
      </div>
      <div className="columns">
        {confusion && (
          <Card title="Confusion matrix" hint="The true class down, the predicted across. A cell opens its rows." chart>
            <Confusion labels={labels} counts={confusion} />
          </Card>
        )}
        {confusion?.[actual]?.[predicted] !== undefined && (
          <CellRows key={`${split} ${view.wrong}`} path={path} report={report} actual={actual} predicted={predicted} />
        )}
        {label_counts && label_scores && (
          <Card title="By label" hint="Each row has any number of labels.">
            <LabelCounts labels={labels} counts={label_counts} scores={label_scores} />
          </Card>
        )}
        {report.roc.length > 0 && <Roc curves={report.roc} rounded={report.rounded} />}
        {calibration && <Calibration bins={calibration} />}
        {fit && <Fit fit={fit} rows={report.rows} />}
      </div>
    </>
  );
}
