import type { Config, Run } from "../api/types";
import { type Column, sorted, widthFor, withArrow } from "../lib/columns";
import { toNumber } from "../lib/format";
import { joinList, splitList, toggled } from "../lib/lists";
import { higherIsBetter, nameOf, splitOf } from "../lib/metrics";
import { setView, useView } from "../lib/view";
import { Card } from "../ui/Card";
import { DataTable } from "../ui/DataTable";
import { Link } from "../ui/Link";
import { MeanAndSpread } from "../ui/MeanAndSpread";
import { paramColumns } from "../ui/paramColumns";
import { Empty } from "../ui/States";

type Props = { run: Run; configs: Config[]; metric: string; varying: string[] };

function jobsText({ status, done, expected, dropped, diverged }: Config) {
  if (diverged) return diverged < expected ? `${diverged} diverged` : "diverged";
  if (status === "dropped") return status;
  return `${done}/${expected}${dropped ? `, ${dropped} dropped` : ""}`;
}

export function Leaderboard({ run, configs, metric, varying }: Props) {
  const view = useView();
  const scoreColumn = (id: string): Column<Config> => ({
    id,
    group: splitOf(id),
    label: nameOf(id),
    width: widthFor([withArrow(nameOf(id))], configs.some(({ expected }) => expected > 1) ? 134 : 90),
    numeric: true,
    descending: higherIsBetter(run, id),
    value: ({ metrics }) => toNumber(metrics[id]?.mean),
    cell: ({ metrics, status, provisional }) => (
      <span
        className={status === "done" ? "" : "partial"}
        title={provisional ? "Provisional: the best so far" : undefined}
      >
        <MeanAndSpread spread={metrics[id]} />
      </span>
    ),
  });
  const jobs = (config: Config) => (
    <Link
      to={{ ...view, page: "jobs", filter: `config=${config.config}` }}
      data-status={config.diverged ? "diverged" : config.status}
      title={`${config.status}: see its jobs`}
      className="jobs"
    >
      {jobsText(config)}
    </Link>
  );
  const place = ({ rank, selected }: Config) => <span className={selected ? "rank first" : "rank"}>{rank ?? "–"}</span>;
  const columns: Column<Config>[] = [
    { id: "rank", label: "#", width: 50, value: ({ rank }) => rank, cell: place },
    ...[...new Set([run.select, metric])].map((id) => scoreColumn(id)),
    ...paramColumns(configs).filter(({ id }) => varying.includes(id)),
    {
      id: "jobs",
      width: widthFor(
        [...new Set(configs.map(jobsText))].map((text) => text.slice(1)),
        66,
      ),
      numeric: true,
      value: ({ done }) => done,
      cell: jobs,
    },
  ];
  return (
    <Card
      title="Leaderboard"
      hint={`By ${run.select}: mean ± standard deviation over folds and seeds. ${configs.some(({ provisional }) => provisional) ? "Provisional: scores in italics are the best so far." : "Pick two to compare."}`}
      className="leaderboard"
      width={Math.max(
        500,
        columns.reduce((sum, { width }) => sum + width, 50),
      )}
    >
      <DataTable
        label="Configs"
        rows={sorted(configs, columns, view.order)}
        columns={columns}
        rowKey={({ config }) => config}
        sort={view.order}
        onSort={(order) => setView({ order })}
        picked={splitList(view.compare)}
        onPick={(config) => setView({ compare: joinList(splitList(toggled(view.compare, config)).slice(-2)) })}
        empty={<Empty title="No config has these values." />}
      />
    </Card>
  );
}
