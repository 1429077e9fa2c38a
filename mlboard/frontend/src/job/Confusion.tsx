import { tint } from "../lib/colors";
import { setView, useView } from "../lib/view";

const ROOM = 64; // characters that fit across the headings

export function Confusion({ labels, counts }: { labels: string[]; counts: number[][] }) {
  const { wrong } = useView();
  const upright = labels.length * Math.max(...labels.map(({ length }) => length)) > ROOM;
  return (
    <div className="inset scroll">
      <table className="matrix" data-few={labels.length < 5} data-upright={upright}>
        <thead>
          <tr>
            <td />
            {labels.map((label) => (
              <th key={label}>
                <span>{label}</span>
              </th>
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
                      <button
                        type="button"
                        disabled={!count}
                        aria-label={`${count} of ${truth} predicted as ${predicted}`}
                        aria-pressed={wrong === `${row}-${column}`}
                        onClick={() => setView({ wrong: `${row}-${column}` })}
                      >
                        {count}
                      </button>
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
