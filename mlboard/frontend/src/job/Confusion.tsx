import { tint } from "../lib/colors";

export function Confusion({ labels, counts }: { labels: string[]; counts: number[][] }) {
  return (
    <div className="inset scroll">
      <table className="matrix" data-few={labels.length < 5}>
        <thead>
          <tr>
            <td />
            {labels.map((label) => (
              <th key={label}>{label}</th>
            ))}
          </tr>
        </thead>
        <tbody>
          {labels.map((truth, row) => {
            const total = counts[row].reduce((sum, count) => sum + count, 0);
            return (
              <tr key={truth}>
                <th scope="row">{truth}</th>
                {labels.map((predicted, column) => {
                  const count = counts[row][column];
                  const share = count && Math.sqrt(count / total); // so that rare mistakes still show
                  return (
                    <td
                      key={predicted}
                      data-strong={share > 0.7}
                      data-zero={!count}
                      style={{ background: tint(share) }}
                    >
                      {count}
                    </td>
                  );
                })}
              </tr>
            );
          })}
        </tbody>
      </table>
    </div>
  );
}
