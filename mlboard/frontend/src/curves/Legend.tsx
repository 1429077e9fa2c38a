import type { CurveQuery, Curves } from "../api/types";
import { useApi } from "../api/useApi";
import { lineColor } from "../lib/colors";
import { useView } from "../lib/view";
import { Link } from "../ui/Link";
import { SeriesLabel } from "./SeriesLabel";

const LISTED = 100;

export function Legend({ query, onFocus }: { query: CurveQuery; onFocus: (place?: number) => void }) {
  const view = useView();
  const { data } = useApi<Curves>("/curves", query);
  const { series = [], total = 0 } = data ?? {};
  const all = total.toLocaleString("en");
  return (
    <aside className="card legend" aria-label="Legend">
      <header>
        <div>
          <h2>{series.length < total ? `Best ${series.length} of ${all} lines` : `All lines (${all})`}</h2>
          <p className="hint">
            Best config first.
            {series.some(({ low }) => low) && " A line is the mean of its jobs; its band spans them all."}
          </p>
        </div>
      </header>
      <ul>
        {series.slice(0, LISTED).map((line) => {
          const jobs = { page: "jobs", filter: line.config ? `config=${line.config}` : view.filter };
          return (
            <li key={line.place}>
              <Link
                to={{ ...view, ...(line.job ? { page: "job", job: line.job } : jobs) }}
                onMouseEnter={() => onFocus(line.place)}
                onFocus={() => onFocus(line.place)}
                onMouseLeave={() => onFocus()}
                onBlur={() => onFocus()}
              >
                <span className="swatch" style={{ background: lineColor(line.place) }} />
                <SeriesLabel series={line} />
              </Link>
            </li>
          );
        })}
      </ul>
    </aside>
  );
}
