import { score } from "../lib/format";

const COLUMNS = ["found", "false alarms", "missed", "precision", "recall", "F1"];

type Props = { labels: string[]; counts: number[][]; scores: Record<string, number>[] };

export const LabelCounts = ({ labels, counts, scores }: Props) => (
  <div className="scroll scores">
    <table className="plain">
      <thead>
        <tr>
          <td />
          {COLUMNS.map((name) => (
            <th key={name} className="number">
              {name}
            </th>
          ))}
        </tr>
      </thead>
      <tbody>
        {labels.map((label, row) => {
          const [found, alarms, missed] = counts[row];
          const shares = ["precision", "recall", "f1"].map((name) => score(scores[row][name]));
          const cells = [...[found, alarms, missed].map((count) => count.toLocaleString("en")), ...shares];
          return (
            <tr key={label}>
              <th scope="row">{label}</th>
              {COLUMNS.map((name, column) => (
                <td key={name} className="number">
                  {cells[column]}
                </td>
              ))}
            </tr>
          );
        })}
      </tbody>
    </table>
  </div>
);
