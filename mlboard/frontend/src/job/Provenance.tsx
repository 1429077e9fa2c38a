import type { JobDetail } from "../api/types";
import { Card } from "../ui/Card";
import { Facts } from "../ui/Facts";

type Origin = {
  git?: { commit?: string; diff?: string; untracked?: string[] } | null;
  packages?: object;
  hardware?: object;
};

export function Provenance({ job }: { job: JobDetail }) {
  const { git, packages = {}, hardware = {} } = job.provenance as Origin;
  const main = {
    commit: git?.commit ?? "not in a git repository",
    "data fingerprint": job.data.fingerprint,
    ...(git?.untracked?.length ? { "not tracked by git": git.untracked.join(", ") } : {}),
    seed: job.seed,
    ...(job.inexact ? { "warm starts are inexact": job.inexact } : {}),
  };
  const more: [string, object][] = [
    ["Packages", packages],
    ["Source files", job.code],
  ];
  return (
    <Card title="Provenance" hint="Of the launch that trained this job.">
      <div className="inset">
        <Facts facts={{ ...main, ...hardware }} />
        {more
          .filter(([, facts]) => Object.keys(facts).length)
          .map(([title, facts]) => (
            <details key={title}>
              <summary>
                {title} ({Object.keys(facts).length})
              </summary>
              <Facts facts={facts} />
            </details>
          ))}
        {git?.diff && (
          <details>
            <summary>Uncommitted changes</summary>
            <pre>{git.diff}</pre>
          </details>
        )}
      </div>
    </Card>
  );
}
