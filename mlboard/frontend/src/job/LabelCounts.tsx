import { score } from "../lib/format";

const COLUMNS = ["found", "false alarms", "missed", "precision", "recall"];

export const LabelCounts = ({ labels, counts }: { labels: string[]; counts: number[][] }) => (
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
          const shares = [alarms, missed].map((wrong) => score(found && found / (found + wrong)));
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
