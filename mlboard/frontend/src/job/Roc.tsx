import type { SplitReport } from "../api/types";
import { axis } from "../lib/axis";
import { lineColor } from "../lib/colors";
import { score } from "../lib/format";
import { Card } from "../ui/Card";
import { Guide, Plot } from "../ui/Plot";

const RATES = axis([0, 1], 5);
const ROUNDED = " This run stored its probabilities in half precision, so the areas can be below the reported AUROC.";

export const Roc = ({ curves, rounded }: { curves: SplitReport["roc"]; rounded: boolean }) => (
  <Card title="ROC" hint={`Each class against the rest, with the area under its curve.${rounded ? ROUNDED : ""}`} chart>
    <div className="roc inset">
      <Plot x={RATES} y={RATES} xLabel="false positive rate" yLabel="true positive rate">
        {(at) => (
          <>
            <Guide from={at(0, 0)} to={at(1, 1)} />
            {curves.map(({ label, x, y }, index) => (
              <polyline
                key={label}
                className="trace"
                stroke={lineColor(index)}
                points={x.map((rate, step) => at(rate, y[step])).join(" ")}
              />
            ))}
          </>
        )}
      </Plot>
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
  </Card>
);
