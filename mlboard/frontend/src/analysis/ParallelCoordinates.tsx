import type { Analysis, Config } from "../api/types";
import { axis } from "../lib/axis";
import { qualities, qualityColor } from "../lib/colors";
import { clipped, shortName } from "../lib/format";
import { splitList, toggled } from "../lib/lists";
import { useWidth } from "../lib/observe";
import { setView, useView } from "../lib/view";
import { Card } from "../ui/Card";
import { Empty } from "../ui/States";
import { basis } from "./basis";
import type { Point } from "./Comparison";

const HEIGHT = 340;
const [TOP, BOTTOM, SIDE] = [34, 14, 56];
const SHADES = 10; // lines of one shade share a path, so that thousands draw quickly

type Props = { analysis: Analysis; points: Point[]; picked: Config[]; higher: boolean };

export function ParallelCoordinates({ analysis, points, picked, higher }: Props) {
  const { factors, metric } = analysis;
  const quality = qualities(
    points.map(({ score }) => score),
    higher,
  );
  const { only } = useView();
  const [frame, width] = useWidth();
  const scores = axis(
    points.map(({ score }) => score),
    6,
  );
  const step = (width - SIDE - Math.max(SIDE, scores.width)) / factors.length;
  const x = (column: number) => SIDE + column * step;
  const y = (position: number) => Math.round(HEIGHT - BOTTOM - position * (HEIGHT - TOP - BOTTOM));
  const path = ({ positions, score }: Point) => {
    // Lines through the same value fan out a little, by quality, so that they do not hide each other.
    const fan = (quality(score) - 0.5) * 22;
    const ys = [...positions.map((position) => y(position) - Math.round(fan)), y(scores.position(score))];
    const curve = (to: number, from: number) =>
      `C${x(from + 0.5)} ${ys[from]} ${x(from + 0.5)} ${to} ${x(from + 1)} ${to}`;
    return `M${x(0)} ${ys[0]}${ys.slice(1).map(curve).join("")}`;
  };
  const shown = points.filter(({ kept }) => kept);
  const shades = Map.groupBy(shown, ({ score }) => Math.floor(quality(score) * (SHADES - 0.001)));
  const marked = shown.filter((config) => (picked.length ? picked.includes(config) : config.selected));
  const names = factors.map(({ name }) => name);
  return (
    <Card
      title="Parallel coordinates"
      hint={`A line for each config, stronger for a better ${basis(analysis)}. Click values to keep only those.`}
      chart
    >
      <div ref={frame} className="parallel" style={{ height: HEIGHT }}>
        {!points.length && <Empty title={`No config has a finite ${metric}${analysis.provisional ? " yet" : ""}.`} />}
        {width > 0 && points.length > 0 && (
          <>
            <svg width={width} height={HEIGHT} role="img" aria-label={`${metric} by parameter values`}>
              {[...shades]
                .sort(([a], [b]) => a - b)
                .map(([shade, group]) => (
                  <path
                    key={shade}
                    d={group.map(path).join("")}
                    stroke={qualityColor((shade / (SHADES - 1)) ** 2)}
                    opacity={0.55 + shade / 22}
                    strokeWidth={Math.min(1.25, 250 / shown.length + 0.08)}
                  />
                ))}
              <path className="marked" d={marked.map(path).join("")} />
              {[...names.map((name) => shortName(name, names)), metric].map((name, column) => (
                <g key={name} transform={`translate(${x(column)})`}>
                  <line y1={TOP - 6} y2={HEIGHT - BOTTOM} className="axis" />
                  <text y={16} className="title">
                    {clipped(name, step / 6.5)}
                  </text>
                </g>
              ))}
              {scores.ticks.map(({ at, label }) => (
                <text key={label} x={x(factors.length) + 8} y={y(at) + 4}>
                  {label}
                </text>
              ))}
            </svg>
            {factors.flatMap((factor, column) =>
              factor.labels.map((label, level) => {
                const key = `${factor.name}=${label}`;
                const style = {
                  left: x(column),
                  top: y((level + 0.5) / factor.labels.length),
                  maxWidth: Math.min(step - 4, 112),
                };
                return (
                  <button
                    type="button"
                    key={key}
                    title={key}
                    style={style}
                    aria-pressed={splitList(only).includes(key)}
                    onClick={() => setView({ only: toggled(only, key) })}
                  >
                    {label}
                  </button>
                );
              }),
            )}
          </>
        )}
      </div>
    </Card>
  );
}
