import type { Member } from "../api/types";
import { JobLink } from "../jobs/columns";
import { Card } from "../ui/Card";
import { Chips } from "../ui/Chips";

export const Members = ({ members }: { members: Member[] }) => (
  <Card title="Members" hint="The ensemble predicts the weighted mean of these jobs' predictions.">
    <table className="plain">
      <tbody>
        {members.map(({ job, weight, params }) => (
          <tr key={job}>
            <td>
              <JobLink job={job} />
            </td>
            <td>
              <Chips params={params} />
            </td>
            <td>
              <progress value={weight} max={1} aria-label={`Weight of ${job}`} />
            </td>
            <td className="number">{(100 * weight).toFixed(1)}%</td>
          </tr>
        ))}
      </tbody>
    </table>
  </Card>
);
