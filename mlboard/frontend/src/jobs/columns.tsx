import type { Job, Run } from "../api/types";
import { type Column, widthFor, withArrow } from "../lib/columns";
import { duration, score, toNumber } from "../lib/format";
import { splitList } from "../lib/lists";
import { higherIsBetter, inOrder, nameOf, splitOf } from "../lib/metrics";
import { useView, type View } from "../lib/view";
import { Link } from "../ui/Link";
import { paramColumns } from "../ui/paramColumns";
import { Progress, Status } from "../ui/Status";

const DEFAULT_METRICS = 12;

/** `hidden` is the default, which may change as the run goes on. */
export type JobColumn = Column<Job> & { hidden?: boolean };

/** What the user has ticked holds whatever the default is. Saved views may have `columns`, which reverses it. */
export function isShown({ id, hidden }: { id: string; hidden?: boolean }, view: View) {
  const [shown, left, reversed] = [view.show, view.hide, view.columns].map((list) => splitList(list).includes(id));
  return shown || (!left && !hidden !== reversed);
}

export const metricsOf = (run: Run) =>
  inOrder([...new Set([...run.final_metrics, ...run.curve_metrics])], run.select).map((id, index) => ({
    id,
    hidden: index >= DEFAULT_METRICS,
  }));

export function JobLink({ job }: { job: string }) {
  const view = useView();
  return (
    <Link to={{ ...view, page: "job", job }} className="id">
      {job}
    </Link>
  );
}

const Epochs = ({ job }: { job: Job }) => (
  <span className="epochs">
    <Progress value={job.progress} status={job.status} />
    {job.trained}/{job.epochs}
  </span>
);

const Failure = ({ error, headline }: Job) => (
  <span className="problem" title={error ?? ""}>
    {headline}
  </span>
);

export function jobColumns(run: Run, jobs: Job[]): JobColumn[] {
  const field = (id: keyof Job, width: number, more: Partial<JobColumn> = {}): JobColumn => ({
    id,
    width,
    value: (job) => job[id],
    ...more,
  });
  return [
    field("job", widthFor([`${jobs[0]?.job}  `]), { cell: ({ job }) => <JobLink job={job} /> }),
    field("status", run.outcomes["stopped early"] ? 140 : 120, {
      value: ({ outcome }) => outcome,
      texts: ({ status, dropped }) => [dropped ? "dropped" : status],
      cell: ({ outcome }) => <Status status={outcome} />,
    }),
    field("progress", widthFor([`bar and ${jobs[0]?.epochs}/${jobs[0]?.epochs}`], 120), {
      value: ({ trained }) => trained,
      texts: ({ trained, epochs }) => [`${trained}/${epochs}`],
      cell: (job) => <Epochs job={job} />,
    }),
    field("error", 220, { hidden: !run.counts.failed, cell: Failure }),
    ...paramColumns(jobs).filter(({ id }) => id !== "seed"),
    field("seed", 70, { hidden: !run.params.includes("seed") }),
    field("fold", 64, { hidden: jobs.every(({ fold }) => fold === null) }),
    field("role", 66, { hidden: jobs.every(({ role }) => role === "trial") }),
    field("outer", 72, { hidden: jobs.every(({ outer }) => outer === null) }),
    field("epoch", 78, { group: "selected", numeric: true }),
    ...metricsOf(run).map(({ id, hidden }) => ({ ...metricColumn(run, id), hidden })),
    field("trained", 86, { numeric: true, hidden: true }),
    field("device", 82),
    field("seconds", 94, { numeric: true, hidden: true, cell: ({ seconds }) => duration(seconds) }),
    field("config", 130, { hidden: true }),
  ];
}

function metricColumn(run: Run, id: string): Column<Job> {
  const value = (job: Job) => toNumber((job.latest ?? job.metrics)[id]);
  const [group, label] = [splitOf(id), nameOf(id)];
  return {
    id,
    group,
    label,
    width: widthFor([withArrow(label), group], 88),
    numeric: true,
    descending: higherIsBetter(run, id),
    value,
    exported: ({ metrics }) => toNumber(metrics[id]), // an epoch's value would pass for a final score
    texts: (job) => [score(value(job))],
    cell: (job) =>
      job.latest?.[id] === undefined ? score(value(job)) : <i title="The latest epoch's value">{score(value(job))}</i>,
  };
}
