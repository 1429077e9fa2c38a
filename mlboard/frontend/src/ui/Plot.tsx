import type { ReactNode } from "react";
import type { Axis } from "../lib/axis";
import { useWidth } from "../lib/observe";

const [TOP, RIGHT, BOTTOM] = [8, 14, 40];

export type Place = (x: number, y: number) => [number, number];

type Props = { x: Axis; y: Axis; xLabel: string; yLabel: string; height?: number; children: (at: Place) => ReactNode };

/** Two labelled axes. The children draw within them, with a function from values to pixels. */
export function Plot({ x, y, xLabel, yLabel, height = 300, children }: Props) {
  const [frame, width] = useWidth();
  const left = y.width + 16;
  const across = (share: number) => left + share * (width - left - RIGHT);
  const down = (share: number) => TOP + (1 - share) * (height - TOP - BOTTOM);
  const at: Place = (a, b) => [+across(x.position(a)).toFixed(1), +down(y.position(b)).toFixed(1)];
  return (
    <div ref={frame} className="plot" style={{ height }}>
      {width > 0 && (
        <svg width={width} height={height} role="img" aria-label={`${yLabel} against ${xLabel}`}>
          {x.ticks.map((tick) => (
            <g key={tick.label} transform={`translate(${across(tick.at)})`}>
              <line y1={down(0)} y2={down(1)} className="grid" />
              <text y={down(0) + 16} textAnchor="middle">
                {tick.label}
              </text>
            </g>
          ))}
          {y.ticks.map((tick) => (
            <g key={tick.label} transform={`translate(0 ${down(tick.at)})`}>
              <line x1={across(0)} x2={across(1)} className="grid" />
              <text x={left - 6} y={4} textAnchor="end">
                {tick.label}
              </text>
            </g>
          ))}
          {children(at)}
          <text x={across(0.5)} y={height - 6} textAnchor="middle">
            {xLabel}
          </text>
          <text transform={`translate(10 ${down(0.5)}) rotate(-90)`} textAnchor="middle">
            {yLabel}
          </text>
        </svg>
      )}
    </div>
  );
}

/** A dashed line to compare with. */
export const Guide = ({ from, to }: Record<"from" | "to", number[]>) => (
  <path className="axis" strokeDasharray="4 4" d={`M${from}L${to}`} />
);

export const Dots = ({ points, color }: { points: number[][]; color?: string }) => (
  <path
    className="dots"
    style={{ stroke: color }}
    d={points.map((point) => `M${point}h0`).join("")}
    opacity={points.length > 400 ? 0.5 : 0.8}
    strokeWidth={Math.min(6, 2.5 + 36 / Math.sqrt(points.length))}
  />
);
