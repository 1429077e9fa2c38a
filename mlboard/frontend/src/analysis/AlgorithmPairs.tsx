import type { AlgorithmPair } from "../api/types";
import { useApi } from "../api/useApi";
import { score } from "../lib/format";
import { Card } from "../ui/Card";

export function AlgorithmPairs({ experiment }: { experiment: string }) {
  const { data = [] } = useApi<AlgorithmPair[]>("/comparison");
  const pairs = data.filter((pair) => pair.experiment === experiment);
  if (!pairs.length) return null;
  return (
    <Card
      title="Do the algorithms differ?"
      hint="A paired t-test over folds, corrected for overlapping training rows, with Holm's adjustment."
    >
      <table className="plain">
        <thead>
          <tr>
            <th>Pair</th>
            <th>Metric</th>
            <th className="number">Difference</th>
            <th className="number">95% interval</th>
            <th className="number">p</th>
          </tr>
        </thead>
        <tbody>
          {pairs.map(({ first, second, metric, difference, low, high, p_adjusted, reason }) => (
            <tr key={`${first} ${second} ${metric}`}>
              <td>
                {first} − {second}
              </td>
              <td>{metric}</td>
              <td className="number">{score(difference)}</td>
              <td className="number">
                {reason ? <span className="hint">{reason}</span> : `${score(low)} to ${score(high)}`}
              </td>
              <td className="number">{score(p_adjusted)}</td>
            </tr>
          ))}
        </tbody>
      </table>
    </Card>
  );
}
