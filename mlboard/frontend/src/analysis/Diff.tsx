import type { Config, ConfigDetail, Run } from "../api/types";
import { useApi } from "../api/useApi";
import { keysOf } from "../lib/lists";
import { higherIsBetter, inOrder, isScored } from "../lib/metrics";
import { Card } from "../ui/Card";
import { MeanAndSpread } from "../ui/MeanAndSpread";
import { Pending } from "../ui/States";
import { differences } from "./differences";

const LISTED = 12;

const useDetail = ({ config }: Config) => useApi<ConfigDetail>(`/configs/${encodeURIComponent(config)}`);

export function Diff({ a, b, run }: { a: Config; b: Config; run: Run }) {
  const [first, second] = [useDetail(a), useDetail(b)];
  const [left, right] = [first.data?.metrics ?? {}, second.data?.metrics ?? {}];
  // Test scores stay out: this is where people choose between configs.
  const metrics = inOrder(keysOf([left, right]), run.select).filter((name) => !isScored(name));
  const scoreCell = (scores: Config["metrics"], other: Config["metrics"], metric: string) => {
    const lead = Number(scores[metric]?.mean) - Number(other[metric]?.mean);
    return (
      <td className={(higherIsBetter(run, metric) ? lead > 0 : lead < 0) ? "number better" : "number"}>
        <MeanAndSpread spread={scores[metric]} />
      </td>
    );
  };
  return (
    <Card title="Two configs" hint="All that differs, defaults included. Pick others in the leaderboard.">
      {!first.data || !second.data ? (
        <Pending answer={first.data ? second : first} />
      ) : (
        <table className="plain">
          <thead>
            <tr>
              <td />
              {[a, b].map(({ config, rank }) => (
                <th key={config} className="number">
                  {rank ? `#${rank}` : config}
                </th>
              ))}
            </tr>
          </thead>
          <tbody>
            {differences(first.data.blueprint, second.data.blueprint).map((row) => (
              <tr key={row.path} className="changed">
                <th scope="row">{row.path}</th>
                <td className="number">{row.a}</td>
                <td className="number">{row.b}</td>
              </tr>
            ))}
            {metrics.slice(0, LISTED).map((metric) => (
              <tr key={metric}>
                <th scope="row">{metric}</th>
                {scoreCell(left, right, metric)}
                {scoreCell(right, left, metric)}
              </tr>
            ))}
          </tbody>
        </table>
      )}
    </Card>
  );
}
