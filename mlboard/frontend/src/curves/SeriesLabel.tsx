import type { Line } from "../api/types";
import { paramsText, shortName, valueText } from "../lib/format";

const factsOf = ({ params, role, fold }: Line) => ({
  ...params,
  ...(fold != null && { fold }),
  ...(role !== "trial" && { role }),
});

/** What became of the line's jobs, as pairs of an outcome and its text. */
function marksOf({ jobs, diverged, dropped, stopped }: Line) {
  const counts = Object.entries({ diverged: diverged ? jobs : 0, dropped, "stopped early": stopped });
  return counts.filter(([, some]) => some).map(([mark, some]) => [mark, jobs > 1 ? `${some} ${mark}` : mark]);
}

export const seriesText = (line: Line) =>
  [line.label, paramsText(factsOf(line)), ...marksOf(line).map(([, text]) => text)].filter(Boolean).join(" · ");

export function SeriesLabel({ line }: { line: Line }) {
  const facts = factsOf(line);
  const names = Object.keys(facts);
  return (
    <span className="pairs">
      {line.label ? <b>{line.label}</b> : !names.length && "the only config"}
      {Object.entries(facts).map(([name, value]) => (
        <span key={name}>
          {shortName(name, names)} <b>{valueText(value)}</b>
        </span>
      ))}
      {marksOf(line).map(([mark, text]) => (
        <span key={mark} className="mark" data-status={mark}>
          {text}
        </span>
      ))}
    </span>
  );
}
