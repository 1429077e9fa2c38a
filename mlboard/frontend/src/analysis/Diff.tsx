import type { Config, ConfigDifferences, Run } from "../api/types";
import { repeated, useApi } from "../api/useApi";
import { keysOf } from "../lib/lists";
import { higherIsBetter, inOrder } from "../lib/metrics";
import { Card } from "../ui/Card";
import { Differences } from "../ui/Differences";
import { MeanAndSpread } from "../ui/MeanAndSpread";
import { Pending } from "../ui/States";

const LISTED = 12;

/** Test scores stay out: this is where people choose between configs. */
export function Diff({ pair, run }: { pair: Config[]; run: Run }) {
  const ids = pair.map(({ config }) => config);
  const answer = useApi<ConfigDifferences>(`/differences?${repeated("config", ids)}`);
  const { settings, scores = [] } = answer.data ?? {};
  const cell = (metric: string, side: number) => {
    const lead = Number(scores[side][metric]?.mean) - Number(scores[1 - side][metric]?.mean);
    const better = higherIsBetter(run, metric) ? lead > 0 : lead < 0;
    return (
      <td className={`number ${better ? "better" : ""} ${pair[side].provisional ? "partial" : ""}`}>
        <MeanAndSpread spread={scores[side][metric]} />
      </td>
    );
  };
  return (
    <Card title="Two configs" hint="All that differs, defaults included. Pick others in the leaderboard.">
      {!settings ? (
        <Pending answer={answer} />
      ) : (
        <Differences names={pair.map(({ config, rank }) => (rank ? `#${rank}` : config))} rows={settings}>
          {inOrder(keysOf(scores), run.select)
            .slice(0, LISTED)
            .map((metric) => (
              <tr key={metric}>
                <th scope="row">{metric}</th>
                {cell(metric, 0)}
                {cell(metric, 1)}
              </tr>
            ))}
        </Differences>
      )}
    </Card>
  );
}
