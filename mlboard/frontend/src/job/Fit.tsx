import type { SplitReport } from "../api/types";
import { axis } from "../lib/axis";
import { lineColor } from "../lib/colors";
import { count } from "../lib/format";
import { Card } from "../ui/Card";
import { Dots, Guide, Plot } from "../ui/Plot";
import { Empty } from "../ui/States";
import { RowTable } from "./RowTable";

const WORST = 20;

export function Fit({ fit, rows }: { fit: SplitReport["fits"][number]; rows: number }) {
  const { target, finite, row, actual, predicted, residual } = fit;
  if (!finite) {
    return (
      <Card title="Predicted against true">
        <Empty title="No prediction is finite." />
      </Card>
    );
  }
  const [both, guesses] = [axis([...actual, ...predicted], 5), axis(predicted, 5)];
  const hint = [
    row.length < finite ? `The ${WORST} worst rows, and an even sample of the others.` : "A dot for each row.",
    finite < rows && `Left out: ${count(rows - finite, "row")} without a finite prediction.`,
  ];
  return (
    <>
      <Card title="Predicted against true" hint={hint.filter(Boolean).join(" ")} className="third" chart>
        <div className="inset">
          <Plot x={both} y={both} xLabel={`true ${target}`} yLabel="predicted">
            {(at) => (
              <>
                <Guide from={at(both.value(0), both.value(0))} to={at(both.value(1), both.value(1))} />
                <Dots points={actual.map((truth, index) => at(truth, predicted[index]))} color={lineColor(0)} />
              </>
            )}
          </Plot>
        </div>
      </Card>
      <Card title="Residuals" hint="The true value less the predicted." className="third" chart>
        <div className="inset">
          <Plot x={guesses} y={axis([0, ...residual], 5)} xLabel={`predicted ${target}`} yLabel="residual">
            {(at) => (
              <>
                <Guide from={at(guesses.value(0), 0)} to={at(guesses.value(1), 0)} />
                <Dots points={predicted.map((guess, index) => at(guess, residual[index]))} color={lineColor(0)} />
              </>
            )}
          </Plot>
        </div>
      </Card>
      <Card title="Largest errors" className="third">
        <RowTable rows={row.slice(0, WORST)} columns={{ true: actual, predicted, residual }} />
      </Card>
    </>
  );
}
