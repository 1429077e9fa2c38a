import { score } from "../lib/format";

type Props = { rows: number[]; columns: Record<string, (number | null)[] | undefined> };

export function RowTable({ rows, columns }: Props) {
  const shown = Object.entries(columns).filter(([, values]) => values);
  return (
    <div className="scroll rows">
      <table className="plain">
        <thead>
          <tr>
            <th>row of the data, from 0</th>
            {shown.map(([name]) => (
              <th key={name} className="number">
                {name}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row, index) => (
            <tr key={row}>
              <th scope="row">{row}</th>
              {shown.map(([name, values]) => (
                <td key={name} className="number">
                  {score(values?.[index])}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}
