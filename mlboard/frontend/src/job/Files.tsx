import type { JobDetail } from "../api/types";
import { apiUrl } from "../api/useApi";
import { bytes } from "../lib/format";
import { useView } from "../lib/view";
import { Card } from "../ui/Card";
import { Empty } from "../ui/States";

export function Files({ job }: { job: JobDetail }) {
  const { run } = useView();
  const url = (key: string) => apiUrl({ run }, `/files/${key.split("/").map(encodeURIComponent).join("/")}`);
  const apart = job.storage && job.files.some(({ bytes }) => bytes === null);
  return (
    <Card
      title="Weights and checkpoints"
      hint={`As the run stores them: each file holds all jobs of the stack.${apart ? ` They are in the run's storage, ${job.storage}.` : ""}`}
    >
      {!job.files.length && <Empty title="Nothing is stored yet." />}
      <table className="plain">
        <tbody>
          {job.files.map((file) => (
            <tr key={file.key}>
              <td>
                {file.holds}
                <p className="hint id">{file.key}</p>
              </td>
              <td className="number">
                {file.bytes === null ? (
                  <span className="hint">{job.storage ? "in storage" : "not in the run's folder"}</span>
                ) : (
                  <a href={url(file.key)} download>
                    Download, {bytes(file.bytes)}
                  </a>
                )}
              </td>
            </tr>
          ))}
        </tbody>
      </table>
    </Card>
  );
}
