import type { Config, Run } from "../api/types";
import { type Column, sorted } from "../lib/columns";
import { toNumber } from "../lib/format";
import { joinList, splitList, toggled } from "../lib/lists";
import { higherIsBetter, meansLike, nameOf, splitOf } from "../lib/metrics";
import { setView, useView } from "../lib/view";
import { Card } from "../ui/Card";
import { DataTable } from "../ui/DataTable";
import { Link } from "../ui/Link";
import { MeanAndSpread } from "../ui/MeanAndSpread";
import { paramColumns } from "../ui/paramColumns";
import { Empty } from "../ui/States";

type Props = { run: Run; configs: Config[]; metric: string; varying: string[] };

export function Leaderboard({ run, configs, metric, varying }: Props) {
  const view = useView();
  const scoreColumn = (id: string, like: number): Column<Config> => ({
    id,
    group: splitOf(id),
    label: nameOf(id),
    width: configs.some(({ expected }) => expected > 1) ? 140 : 90,
    numeric: true,
    descending: higherIsBetter(run, id),
    value: ({ metrics }) => toNumber(metrics[id]?.mean),
    cell: ({ metrics, status }) => (
      <span className={status === "done" ? "" : "partial"}>
        <MeanAndSpread spread={metrics[id]} like={like} />
      </span>
    ),
  });
  const jobs = ({ config, status, done, expected }: Config) => (
    <Link
      to={{ ...view, page: "jobs", filter: `config=${config}` }}
      data-status={status}
      title={`${status}: see its jobs`}
      className="jobs"
    >
      {status === "dropped" ? status : `${done}/${expected}`}
    </Link>
  );
  const place = ({ rank, selected }: Config) => <span className={selected ? "rank first" : "rank"}>{rank ?? "–"}</span>;
  const scores = configs.map(({ metrics }) => metrics);
  const columns: Column<Config>[] = [
    { id: "rank", label: "#", width: 50, value: ({ rank }) => rank, cell: place },
    ...[...new Set([run.select, metric])].map((id) => scoreColumn(id, meansLike(run, id, scores))),
    ...paramColumns(configs).filter(({ id }) => varying.includes(id)),
    {
      id: "jobs",
      width: configs.some(({ status }) => status === "dropped") ? 78 : 62,
      numeric: true,
      value: ({ done }) => done,
      cell: jobs,
    },
  ];
  return (
    <Card
      title="Leaderboard"
      hint={`By ${run.select}: mean ± standard deviation over folds and seeds. Pick two to compare.`}
      className="leaderboard"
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
