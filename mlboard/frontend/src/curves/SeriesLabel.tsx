import type { Series } from "../api/types";
import { shortName, valueText } from "../lib/format";

export function SeriesLabel({ series: { params, role, fold } }: { series: Series }) {
  const facts = { ...params, ...(fold != null && { fold }), ...(role !== "trial" && { role }) };
  const names = Object.keys(facts);
  return (
    <span className="pairs">
      {!names.length && "the only config"}
      {Object.entries(facts).map(([name, value]) => (
        <span key={name}>
          {shortName(name, names)} <b>{valueText(value)}</b>
        </span>
      ))}
    </span>
  );
}
