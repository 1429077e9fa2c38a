import type { SplitReport } from "../api/types";
import { useApi } from "../api/useApi";
import { count } from "../lib/format";
import { setView, useView } from "../lib/view";
import { Card } from "../ui/Card";
import { Select } from "../ui/Select";
import { Pending } from "../ui/States";
import { Confusion } from "./Confusion";
import { LabelCounts } from "./LabelCounts";
import { Roc } from "./Roc";

export function Predictions({ path }: { path: string }) {
  const view = useView();
  const answer = useApi<SplitReport[]>(path);
  if (!answer.data) {
    return (
      <Card title="Predictions">
        <Pending answer={answer} />
      </Card>
    );
  }
  const reports = answer.data.filter(({ labels, roc }) => labels.length || roc.length);
  const report = reports.find(({ split }) => split === (view.split ?? "val")) ?? reports.at(0);
  if (!report) return null;
  const splits = reports.map(({ split }) => split);
  const choice = (
    <Select label="Split" value={report.split} options={splits} onChange={(split) => setView({ split })} />
  );
  return (
    <div className="columns">
      {report.confusion && (
        <Card
          title="Confusion matrix"
          hint={`${count(report.rows, "row")}: the true class down, the predicted across.`}
          tools={choice}
        >
          <Confusion labels={report.labels} counts={report.confusion} />
        </Card>
      )}
      {report.label_counts && (
        <Card title="By label" hint={`${count(report.rows, "row")}, each with any number of labels.`} tools={choice}>
          <LabelCounts labels={report.labels} counts={report.label_counts} />
        </Card>
      )}
      {report.roc.length > 0 && (
        <Card
          title="ROC"
          hint="Each class against the rest, with the area under its curve."
          tools={!report.labels.length && choice}
        >
          <Roc curves={report.roc} />
        </Card>
      )}
    </div>
  );
}
