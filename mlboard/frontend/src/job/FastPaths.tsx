import type { JobDetail } from "../api/types";
import { Card } from "../ui/Card";

export function FastPaths({ job }: { job: JobDetail }) {
  const paths = Object.entries(job.fast_paths);
  if (!paths.length) return null;
  return (
    <Card title="Fast paths" hint="Each gives what plain PyTorch gives, apart from rounding.">
      <table className="plain">
        <tbody>
          {paths.map(([name, used]) => (
            <tr key={name}>
              <th scope="row">{name}</th>
              <td className={used === "yes" ? "better" : undefined}>{used === "yes" ? used : `no: ${used}`}</td>
            </tr>
          ))}
        </tbody>
      </table>
    </Card>
  );
}
