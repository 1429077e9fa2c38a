import type { Analysis } from "../api/types";
import { axis } from "../lib/axis";
import { clipped, score } from "../lib/format";
import { extent } from "../lib/lists";
import { useWidth } from "../lib/observe";
import { Card } from "../ui/Card";
import { basis } from "./basis";
import type { Point } from "./Comparison";

const HEIGHT = 182;
const BOTTOM = 34;

type Props = { analysis: Analysis; points: Point[]; higher: boolean };

export function Effects(props: Props) {
  return (
    <Card
      title="Each parameter's effect"
      hint={`A dot for each config's ${basis(props.analysis)}, and a bar at the mean. The share is how much of its variance the parameter explains alone.`}
      chart
    >
      <div className="effects">
        {props.analysis.effects.map((effect) => (
          <Strip key={effect.param} effect={effect} {...props} />
        ))}
      </div>
    </Card>
  );
}

/** A range takes two lines. Labels that are too wide for their step take turns between the lines. */
function Label({ label, step, lower }: { label: string; step: number; lower?: boolean }) {
  const lines = label.replace("…", "…\n").split("\n");
  return lines.map((line, index) => (
    <text key={line} y={HEIGHT - (index || lower ? 5 : 18)} textAnchor="middle">
      {clipped(line, (lower === undefined ? step : 2 * step) / 5.8)}
    </text>
  ));
}

function Strip({ effect, analysis, points, higher }: Props & { effect: Analysis["effects"][number] }) {
  const { param, labels, share } = effect;
  const means = effect.means.map((mean) => mean ?? NaN);
  const column = analysis.factors.findIndex(({ name }) => name === param);
  const [frame, width] = useWidth();
  const scores = axis(points.map((point) => point.score));
  const step = (width - scores.width) / labels.length;
  const staggered = !labels.join().includes("…") && labels.some((label) => label.length > step / 5.8);
  const x = (level: number) => scores.width + (level + 0.5) * step;
  const top = (at: number) => 4 + (1 - at) * (HEIGHT - BOTTOM - 4);
  const y = (value: number) => top(scores.position(value));
  const half = Math.min(18, step * 0.36);
  const scatter = (index: number) => (((index * 0.618) % 1) - 0.5) * 1.5 * half;
  const dots = points.map(
    (point, index) => `M${(x(point.levels[column]) + scatter(index)).toFixed(1)} ${y(point.score).toFixed(1)}h0`,
  );
  const best = extent(means.filter(Number.isFinite))[higher ? 1 : 0];
  return (
    <figure data-wide={labels.length > 4}>
      <figcaption>
        <b title={param}>{param}</b>
        <progress value={share} max={1} aria-label={`Variance explained by ${param}`} />
        <span className="number">{Math.round(100 * share)}%</span>
      </figcaption>
      <div ref={frame}>
        <svg width={width} height={HEIGHT} role="img" aria-label={`Scores by ${param}`}>
          {scores.ticks.map(({ at, label }) => (
            <g key={label} transform={`translate(0 ${top(at)})`}>
              <line x1={scores.width} x2={width} className="grid" />
              <text x={scores.width - 6} y={4} textAnchor="end">
                {label}
              </text>
            </g>
          ))}
          <path
            className="dots"
            d={dots.join("")}
            opacity={points.length > 40 ? 0.45 : 0.8}
            strokeWidth={Math.min(5, 1 + 36 / Math.sqrt(points.length))}
          />
          {labels.map((label, level) => (
            <g key={label} transform={`translate(${x(level)})`}>
              <title>{`${label}: mean ${score(means[level])}`}</title>
              {Number.isFinite(means[level]) && (
                <path
                  d={`M${-half} ${y(means[level])}H${half}`}
                  className={means[level] === best ? "mean best" : "mean"}
                />
              )}
              <Label label={label} step={step} lower={staggered ? level % 2 === 1 : undefined} />
            </g>
          ))}
        </svg>
      </div>
    </figure>
  );
}
