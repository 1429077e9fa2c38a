import { tint } from "../lib/colors";
import { count, score, yardstick } from "../lib/format";
import { extent, mean } from "../lib/lists";
import { setView, useView } from "../lib/view";
import { Card } from "../ui/Card";
import { Select } from "../ui/Select";
import { type Factor, type Point, qualities } from "./factors";

/** The factors come strongest first. */
type Props = { factors: Factor[]; points: Point[]; metric: string; higher: boolean };

export function HeatMap({ factors, points, metric, higher }: Props) {
  const view = useView();
  const across = factors.find(({ name }) => name === view.x) ?? factors[0];
  const others = factors.filter((factor) => factor !== across);
  const down = others.find(({ name }) => name === view.y) ?? others[0];
  const cell = view.cell === "mean" ? "mean" : "best";
  const cells = down.labels.map(() => across.labels.map((): number[] => []));
  for (const { config, score } of points) cells[down.level(config)][across.level(config)].push(score);
  const combined = (scores: number[]) => (cell === "mean" ? mean(scores) : extent(scores)[higher ? 1 : 0]);
  const values = cells.flat().map(combined).filter(Number.isFinite);
  const [quality, like] = [qualities(values, higher), yardstick(values, higher)];
  const names = (group: Factor[]) => group.map(({ name }) => name);
  return (
    <Card title="Heat map" hint={`The ${cell} ${metric} of the configs with both values.`}>
      <div className="toolbar inset">
        <Select label="Across" value={across.name} options={names(factors)} onChange={(x) => setView({ x })} />
        <Select label="Down" value={down.name} options={names(others)} onChange={(y) => setView({ y })} />
        <Select label="Cell" value={cell} options={["best", "mean"]} onChange={(cell) => setView({ cell })} />
      </div>
      <div className="inset scroll">
        <table className="matrix heat">
          <thead>
            <tr>
              <td />
              {across.labels.map((label) => (
                <th key={label}>{label}</th>
              ))}
            </tr>
          </thead>
          <tbody>
            {down.labels.map((label, row) => (
              <tr key={label}>
                <th scope="row">{label}</th>
                {across.labels.map((key, column) => {
                  const group = cells[row][column];
                  const share = group.length ? quality(combined(group)) ** 1.5 : 0;
                  return (
                    <td
                      key={key}
                      title={count(group.length, "config")}
                      data-strong={share > 0.7}
                      style={{ background: tint(share) }}
                    >
                      {group.length ? score(combined(group), like) : ""}
                    </td>
                  );
                })}
              </tr>
            ))}
          </tbody>
        </table>
      </div>
    </Card>
  );
}
