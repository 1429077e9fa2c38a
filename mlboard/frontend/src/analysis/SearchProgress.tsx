import type { Analysis } from "../api/types";
import { axis } from "../lib/axis";
import { lineColor } from "../lib/colors";
import { Card } from "../ui/Card";
import { Dots, Plot } from "../ui/Plot";

const numbered = (scores: (number | null)[]) =>
  scores.flatMap((score, index): [number, number][] => (score === null ? [] : [[index + 1, score]]));

export function SearchProgress({ searches, metric }: { searches: Analysis["searches"]; metric: string }) {
  const points = searches.flatMap(({ scores }) => numbered(scores));
  const x = axis([1, ...searches.map(({ scores }) => scores.length)], 8);
  const each = searches.length > 1 ? " Each outer fold searches on its own, in its own colour." : "";
  return (
    <Card title="The search" hint={`A dot for each finished trial, and a line for the best so far.${each}`} chart>
      <div className="inset">
        <Plot
          x={{ ...x, ticks: x.ticks.filter(({ label }) => Number.isInteger(Number(label))) }}
          y={axis(points.map(([, score]) => score))}
          xLabel="trials"
          yLabel={metric}
          height={220}
        >
          {(at) =>
            searches.map(({ outer, scores, best }, index) => {
              const corners = numbered(best).map((point) => at(...point));
              return (
                <g key={outer}>
                  <Dots points={numbered(scores).map((point) => at(...point))} color={lineColor(index)} />
                  <path
                    className="trace"
                    stroke={lineColor(index)}
                    d={corners.map(([left, top], step) => (step ? `H${left}V${top}` : `M${left} ${top}`)).join("")}
                  />
                </g>
              );
            })
          }
        </Plot>
      </div>
    </Card>
  );
}
