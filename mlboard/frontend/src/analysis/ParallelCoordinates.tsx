import type { Config } from "../api/types";
import { axis } from "../lib/axis";
import { qualityColor } from "../lib/colors";
import { clipped, shortName } from "../lib/format";
import { splitList, toggled } from "../lib/lists";
import { useWidth } from "../lib/observe";
import { setView, useView } from "../lib/view";
import { Card } from "../ui/Card";
import { Empty } from "../ui/States";
import { type Factor, levelKey, type Point } from "./factors";

const HEIGHT = 340;
const [TOP, BOTTOM, SIDE] = [34, 14, 56];
const SHADES = 10; // lines of one shade share a path, so that thousands draw quickly

type Props = {
  factors: Factor[];
  points: Point[];
  metric: string;
  allowed: (config: Config) => boolean;
  picked: Config[];
};

export function ParallelCoordinates({ factors, points, metric, allowed, picked }: Props) {
  const { only } = useView();
  const [frame, width] = useWidth();
  const scores = axis(
    points.map(({ score }) => score),
    6,
  );
  const step = (width - SIDE - Math.max(SIDE, scores.width)) / factors.length;
  const x = (column: number) => SIDE + column * step;
  const y = (position: number) => Math.round(HEIGHT - BOTTOM - position * (HEIGHT - TOP - BOTTOM));
  const path = ({ config, score, quality }: Point) => {
    // Lines through the same value fan out a little, by quality, so that they do not hide each other.
    const fan = (quality - 0.5) * 22;
    const ys = [...factors.map(({ position }) => y(position(config)) - Math.round(fan)), y(scores.position(score))];
    const curve = (to: number, from: number) =>
      `C${x(from + 0.5)} ${ys[from]} ${x(from + 0.5)} ${to} ${x(from + 1)} ${to}`;
    return `M${x(0)} ${ys[0]}${ys.slice(1).map(curve).join("")}`;
  };
  const shown = points.filter(({ config }) => allowed(config));
  const shades = Map.groupBy(shown, ({ quality }) => Math.floor(quality * (SHADES - 0.001)));
  const marked = shown.filter(({ config }) => (picked.length ? picked.includes(config) : config.selected));
  const names = factors.map(({ name }) => name);
  return (
    <Card
      title="Parallel coordinates"
      hint="A line for each config, stronger for a better score. Click values to keep only those."
    >
      <div ref={frame} className="parallel" style={{ height: HEIGHT }}>
        {!points.length && <Empty title="No config has finished yet." />}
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
                const key = levelKey(factor, level);
                const style = {
                  left: x(column),
                  top: y((level + 0.5) / factor.labels.length),
                  maxWidth: Math.min(step - 8, 108),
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
