import type { Job, Run } from "../api/types";
import { type Column, widthFor } from "../lib/columns";
import { duration, score, toNumber, yardstick } from "../lib/format";
import { keysOf } from "../lib/lists";
import { higherIsBetter, inOrder, nameOf, splitOf } from "../lib/metrics";
import { useView } from "../lib/view";
import { Link } from "../ui/Link";
import { paramColumns } from "../ui/paramColumns";
import { Progress, Status } from "../ui/Status";

const DEFAULT_METRICS = 12;

/** `hidden` is the default, which the view's `columns` reverses. */
export type JobColumn = Column<Job> & { hidden?: boolean };

export const jobStatus = (job: Job) => (job.dropped ? "dropped" : job.status);

function JobLink({ job }: { job: string }) {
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

const Failure = ({ error }: Job) => (
  <span className="problem" title={error ?? ""}>
    {error?.trim().split("\n").at(-1)}
  </span>
);

export function jobColumns(run: Run, jobs: Job[]): JobColumn[] {
  const field = (id: keyof Job, width: number, more: Partial<JobColumn> = {}): JobColumn => ({
    id,
    width,
    value: (job) => job[id],
    ...more,
  });
  const metrics = inOrder(keysOf(jobs.map((job) => job.latest ?? job.metrics)), run.select);
  return [
    field("job", widthFor([`${jobs[0]?.job}  `]), { cell: ({ job }) => <JobLink job={job} /> }),
    field("status", 120, { value: jobStatus, cell: (job) => <Status status={jobStatus(job)} /> }),
    field("trained", 120, { label: "progress", cell: (job) => <Epochs job={job} /> }),
    field("error", 220, { hidden: !run.counts.failed, cell: Failure }),
    ...paramColumns(jobs).filter(({ id }) => id !== "seed"),
    field("seed", 60, { hidden: !run.params.includes("seed") }),
    field("fold", 56, { hidden: jobs.every(({ fold }) => fold === null) }),
    field("role", 64, { hidden: jobs.every(({ role }) => role === "trial") }),
    field("outer", 64, { hidden: jobs.every(({ outer }) => outer === null) }),
    field("epoch", 72, { group: "selected", numeric: true }),
    ...metrics.map((metric, index) => ({ ...metricColumn(run, metric, jobs), hidden: index >= DEFAULT_METRICS })),
    field("device", 76),
    field("seconds", 88, { numeric: true, hidden: true, cell: ({ seconds }) => duration(seconds) }),
    field("config", 130, { hidden: true }),
  ];
}

function metricColumn(run: Run, id: string, jobs: Job[]): Column<Job> {
  const descending = higherIsBetter(run, id);
  const value = (job: Job) => toNumber((job.latest ?? job.metrics)[id]);
  let like: number | undefined; // most columns are never drawn
  const cell = (job: Job) => {
    like ??= yardstick(jobs.map(value), descending);
    const text = score(value(job), like);
    return job.latest?.[id] === undefined ? text : <i title="The latest epoch's value">{text}</i>;
  };
  const [group, label] = [splitOf(id), nameOf(id)];
  return { id, group, label, width: widthFor([label, group], 88), numeric: true, descending, value, cell };
}
