import { axis } from "../lib/axis";
import { clipped, score } from "../lib/format";
import { extent } from "../lib/lists";
import { useWidth } from "../lib/observe";
import { Card } from "../ui/Card";
import type { Effect, Point } from "./factors";

const HEIGHT = 170;
const BOTTOM = 22;

type Props = { points: Point[]; higher: boolean };

export function Effects({ effects, metric, ...props }: Props & { effects: Effect[]; metric: string }) {
  return (
    <Card
      title="Each parameter's effect"
      hint={`A dot for each config's ${metric}, and a bar at the mean. The share is how much of its variance the parameter explains alone.`}
    >
      <div className="effects">
        {effects.map((effect) => (
          <Strip key={effect.factor.name} effect={effect} {...props} />
        ))}
      </div>
    </Card>
  );
}

function Strip({ effect: { factor, means, share }, points, higher }: Props & { effect: Effect }) {
  const [frame, width] = useWidth();
  const scores = axis(points.map((point) => point.score));
  const step = (width - scores.width) / factor.labels.length;
  const x = (level: number) => scores.width + (level + 0.5) * step;
  const top = (at: number) => 4 + (1 - at) * (HEIGHT - BOTTOM - 4);
  const y = (value: number) => top(scores.position(value));
  const half = Math.min(18, step * 0.36);
  const scatter = (index: number) => (((index * 0.618) % 1) - 0.5) * 1.5 * half;
  const dots = points.map(
    (point, index) => `M${(x(factor.level(point.config)) + scatter(index)).toFixed(1)} ${y(point.score).toFixed(1)}h0`,
  );
  const best = extent(means.filter(Number.isFinite))[higher ? 1 : 0];
  return (
    <figure>
      <figcaption>
        <b title={factor.name}>{factor.name}</b>
        <progress value={share} max={1} aria-label={`Variance explained by ${factor.name}`} />
        <span className="number">{Math.round(100 * share)}%</span>
      </figcaption>
      <div ref={frame}>
        <svg width={width} height={HEIGHT} role="img" aria-label={`Scores by ${factor.name}`}>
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
          {factor.labels.map((label, level) => (
            <g key={label} transform={`translate(${x(level)})`}>
              <title>{`${label}: mean ${score(means[level])}`}</title>
              {Number.isFinite(means[level]) && (
                <path
                  d={`M${-half} ${y(means[level])}H${half}`}
                  className={means[level] === best ? "mean best" : "mean"}
                />
              )}
              <text y={HEIGHT - 5} textAnchor="middle">
                {clipped(label, step / 5.6)}
              </text>
            </g>
          ))}
        </svg>
      </div>
    </figure>
  );
}
