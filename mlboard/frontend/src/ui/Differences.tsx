import type { ReactNode } from "react";
import type { Difference } from "../api/types";

/** A column for each of `names`. The children are further rows. */
export function Differences({ names, rows, children }: { names: string[]; rows: Difference[]; children?: ReactNode }) {
  return (
    <table className="plain differences">
      <thead>
        <tr>
          <td />
          {names.map((name) => (
            <th key={name} className="number">
              {name}
            </th>
          ))}
        </tr>
      </thead>
      <tbody>
        {rows.map(({ path, values }) => (
          <tr key={path} className="changed">
            <th scope="row">{path}</th>
            {names.map((name, index) => (
              <td key={name} className="number">
                {values[index] ?? "–"}
              </td>
            ))}
          </tr>
        ))}
        {children}
      </tbody>
    </table>
  );
}
