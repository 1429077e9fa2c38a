import type { SplitReport } from "../api/types";
import { lineColor } from "../lib/colors";
import { score } from "../lib/format";

const SIZE = 290;
const [LEFT, TOP] = [52, 8];
const TICKS = [0, 0.25, 0.5, 0.75, 1];

const x = (rate: number) => LEFT + rate * SIZE;
const y = (rate: number) => TOP + (1 - rate) * SIZE;

export const Roc = ({ curves }: { curves: SplitReport["roc"] }) => (
  <div className="roc inset">
    <svg width={LEFT + SIZE + 12} height={TOP + SIZE + 40} role="img" aria-label="ROC curves">
      {TICKS.map((tick) => (
        <g key={tick}>
          <path className="grid" d={`M${x(0)} ${y(tick)}H${x(1)}M${x(tick)} ${y(0)}V${y(1)}`} />
          <text x={LEFT - 6} y={y(tick) + 4} textAnchor="end">
            {tick}
          </text>
          <text x={x(tick)} y={y(0) + 16} textAnchor="middle">
            {tick}
          </text>
        </g>
      ))}
      <path className="axis" strokeDasharray="4 4" d={`M${x(0)} ${y(0)}L${x(1)} ${y(1)}`} />
      {curves.map((curve, index) => (
        <polyline
          key={curve.label}
          stroke={lineColor(index)}
          points={curve.x.map((rate, at) => `${x(rate)},${y(curve.y[at])}`).join(" ")}
        />
      ))}
      <text x={x(0.5)} y={y(0) + 34} textAnchor="middle">
        false positive rate
      </text>
      <text transform={`translate(10 ${y(0.5)}) rotate(-90)`} textAnchor="middle">
        true positive rate
      </text>
    </svg>
    <ul>
      {curves.map(({ label, area }, index) => (
        <li key={label}>
          <span className="swatch" style={{ background: lineColor(index) }} />
          <span className="grow">{label}</span>
          <span className="number">{score(area)}</span>
        </li>
      ))}
    </ul>
  </div>
);
