import type { SplitReport } from "../api/types";
import { axis } from "../lib/axis";
import { lineColor } from "../lib/colors";
import { count, score } from "../lib/format";
import { Card } from "../ui/Card";
import { Guide, Plot } from "../ui/Plot";

const SHARES = axis([0, 1], 5);

export function Calibration({
  bins: { of, predicted, observed, rows },
}: {
  bins: NonNullable<SplitReport["calibration"]>;
}) {
  const most = Math.max(...rows);
  return (
    <Card
      title="Calibration"
      hint={`The probability of ${of}, in ten bins. A larger dot stands for more rows.`}
      className="half"
      chart
    >
      <div className="inset">
        <Plot x={SHARES} y={SHARES} xLabel="predicted probability" yLabel="observed share">
          {(at) => {
            const points = predicted.map((chance, bin) => at(chance, observed[bin]));
            return (
              <>
                <Guide from={at(0, 0)} to={at(1, 1)} />
                <polyline className="trace" stroke={lineColor(0)} points={points.join(" ")} />
                {points.map(([x, y], bin) => (
                  <circle
                    key={predicted[bin]}
                    cx={x}
                    cy={y}
                    r={2.5 + 6 * Math.sqrt(rows[bin] / most)}
                    fill={lineColor(0)}
                  >
                    <title>{`${count(rows[bin], "row")}: ${score(predicted[bin])} predicted, ${score(observed[bin])} observed`}</title>
                  </circle>
                ))}
              </>
            );
          }}
        </Plot>
      </div>
    </Card>
  );
}
