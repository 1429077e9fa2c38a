import type { Analysis } from "../api/types";
import { qualities, tint } from "../lib/colors";
import { count, score, shortName } from "../lib/format";
import { setView, useView } from "../lib/view";
import { Card } from "../ui/Card";
import { Select } from "../ui/Select";
import { basis } from "./basis";

const PALEST = 0.14; // so that the worst cell does not pass for an empty one

type Props = { analysis: Analysis; heat: NonNullable<Analysis["heat"]>; higher: boolean };

export function HeatMap({ analysis, heat: { across, down, cells }, higher }: Props) {
  const shown = useView().cell === "mean" ? "mean" : "best";
  const names = analysis.effects.map(({ param }) => param);
  const labels = (param: string) => analysis.factors.find(({ name }) => name === param)?.labels ?? [];
  const quality = qualities(
    cells.flat().flatMap((cell) => (cell ? [cell[shown]] : [])),
    higher,
  );
  return (
    <Card title="Heat map" hint={`The ${shown} ${basis(analysis)} of the configs with both values.`} chart>
      <div className="toolbar inset">
        <Select label="Across" value={across} options={names} onChange={(x) => setView({ x })} />
        <Select
          label="Down"
          value={down}
          options={names.filter((name) => name !== across)}
          onChange={(y) => setView({ y })}
        />
        <Select label="Cell" value={shown} options={["best", "mean"]} onChange={(cell) => setView({ cell })} />
      </div>
      <div className="inset scroll">
        <table className="matrix heat">
          <thead>
            <tr>
              <td className="hint number spread">{`${shortName(down, names)} ↓ ${shortName(across, names)} →`}</td>
              {labels(across).map((label) => (
                <th key={label}>{label.replace("…", "…\u200b")}</th>
              ))}
            </tr>
          </thead>
          <tbody>
            {labels(down).map((label, row) => (
              <tr key={label}>
                <th scope="row">{label}</th>
                {labels(across).map((key, column) => {
                  const cell = cells[row][column];
                  if (!cell) return <td key={key} title="No config with a score" className="none" />;
                  const share = PALEST + (1 - PALEST) * quality(cell[shown]) ** 1.5;
                  return (
                    <td
                      key={key}
                      title={count(cell.count, "config")}
                      data-strong={share > 0.7}
                      style={{ background: tint(share) }}
                    >
                      {score(cell[shown])}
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
