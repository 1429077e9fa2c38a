import type { Config, Params, Run } from "../api/types";
import { useApi } from "../api/useApi";
import { keysOf } from "../lib/lists";
import { higherIsBetter, inOrder } from "../lib/metrics";
import { Card } from "../ui/Card";
import { MeanAndSpread } from "../ui/MeanAndSpread";
import { Pending } from "../ui/States";
import { differences } from "./differences";

const LISTED = 12;

const useBlueprint = ({ config }: Config) => useApi<Params>(`/configs/${encodeURIComponent(config)}`);

export function Diff({ a, b, run }: { a: Config; b: Config; run: Run }) {
  const [first, second] = [useBlueprint(a), useBlueprint(b)];
  // Test scores stay out: this is where people choose between configs.
  const metrics = inOrder(keysOf([a.metrics, b.metrics]), run.select).filter((name) => /^(val|train)\//.test(name));
  const scoreCell = (own: Config, other: Config, metric: string) => {
    const lead = Number(own.metrics[metric]?.mean) - Number(other.metrics[metric]?.mean);
    return (
      <td className={(higherIsBetter(run, metric) ? lead > 0 : lead < 0) ? "number better" : "number"}>
        <MeanAndSpread spread={own.metrics[metric]} />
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
            {differences(first.data, second.data).map((row) => (
              <tr key={row.path} className="changed">
                <th scope="row">{row.path}</th>
                <td className="number">{row.a}</td>
                <td className="number">{row.b}</td>
              </tr>
            ))}
            {metrics.slice(0, LISTED).map((metric) => (
              <tr key={metric}>
                <th scope="row">{metric}</th>
                {scoreCell(a, b, metric)}
                {scoreCell(b, a, metric)}
              </tr>
            ))}
          </tbody>
        </table>
      )}
    </Card>
  );
}
