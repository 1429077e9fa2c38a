import type { LegendLines, Line } from "../api/types";
import { useApi } from "../api/useApi";
import { lineColor } from "../lib/colors";
import { termFor } from "../lib/filter";
import { splitList, toggled } from "../lib/lists";
import { setView, useView, type View } from "../lib/view";
import { Link } from "../ui/Link";
import { SeriesLabel, seriesText } from "./SeriesLabel";

const Swatch = ({ line }: { line: Line }) => (
  <span className="swatch" data-dashed={line.diverged} style={{ background: lineColor(line.place) }} />
);

/** A small legend, below one chart. */
export const Key = ({ lines }: { lines: Line[] }) => (
  <ul className="key">
    {lines.map((line) => (
      <li key={line.key}>
        <Swatch line={line} />
        <SeriesLabel line={line} />
      </li>
    ))}
  </ul>
);

/** Where the jobs of a line are listed. */
function jobsOf(line: Line, view: View, hasRoles: boolean): View {
  if (line.job) return { ...view, page: "job", job: line.job };
  const values = line.config ? { config: line.config } : line.params;
  const terms = Object.entries({ ...values, ...(hasRoles && { role: line.role }) }).map((pair) => termFor(...pair));
  const filter = [view.filter, ...terms, line.diverged && "status=diverged"].filter(Boolean).join(" ");
  return { ...view, page: "jobs", filter };
}

export function Legend({ query, onFocus }: { query: object; onFocus: (place?: number) => void }) {
  const view = useView();
  const { lines = [], shown = 0, total = 0 } = useApi<LegendLines>("/legend", query).data ?? {};
  const all = total.toLocaleString("en");
  const hasRoles = lines.some(({ role }) => role !== "trial");
  return (
    <aside className="card legend" aria-label="Legend">
      <header>
        <div>
          <h2>{shown < total ? `Best ${shown} of ${all} lines` : `All lines (${all})`}</h2>
          <p className="hint">
            Best config first.
            {lines.some(({ jobs }) => jobs > 1) && " A line is the mean of its jobs; its band spans them all."}
            {lines.some(({ diverged }) => diverged) && " Diverged jobs are dashed, and set no scale."}
          </p>
        </div>
      </header>
      <ul>
        {lines.map((line) => (
          <li key={line.key}>
            <input
              type="checkbox"
              aria-label={`Draw ${seriesText(line)}`}
              checked={!splitList(view.off).includes(line.key)}
              onChange={() => setView({ off: toggled(view.off, line.key) })}
            />
            <Link
              to={jobsOf(line, view, hasRoles)}
              onMouseEnter={() => onFocus(line.place)}
              onFocus={() => onFocus(line.place)}
              onMouseLeave={() => onFocus()}
              onBlur={() => onFocus()}
            >
              <Swatch line={line} />
              <SeriesLabel line={line} />
            </Link>
          </li>
        ))}
      </ul>
    </aside>
  );
}
