import type { SideBySide } from "../api/types";
import { Card } from "../ui/Card";
import { Differences } from "../ui/Differences";

export function RunChanges({ compared: { runs, config, environment, code } }: { compared: SideBySide }) {
  if (runs.length < 2) return null;
  const isSame = !code.length && !environment.length;
  return (
    <>
      <Card title="Configs" hint={config.length ? "Where they differ, as written." : "They are the same."}>
        {config.length > 0 && <Differences names={runs} rows={config} />}
      </Card>
      <Card
        title="Code"
        hint={
          isSame
            ? "The files, the commit, the packages and the hardware are the same."
            : `Files are compared with those of ${runs[0]}.`
        }
      >
        {environment.length > 0 && <Differences names={runs} rows={environment} />}
        {code.map(({ run, file, change, lines }) => (
          <details key={`${run} ${file}`} className="inset" open={lines.length < 60}>
            <summary>
              {file} is {change} in {run}
            </summary>
            <pre className="diff">
              {[...lines.entries()].map(([number, line]) => (
                <div key={number} data-sign={line[0]}>
                  {line}
                </div>
              ))}
              {!lines.length && "The run folders keep no copy of it that can be compared."}
            </pre>
          </details>
        ))}
      </Card>
    </>
  );
}
