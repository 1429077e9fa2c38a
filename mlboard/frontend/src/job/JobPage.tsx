import { use } from "react";
import { MomentContext, untilChanged } from "../api/live";
import type { JobDetail, Run } from "../api/types";
import { apiUrl, useApi } from "../api/useApi";
import { jobStatus } from "../jobs/columns";
import { duration } from "../lib/format";
import { useView } from "../lib/view";
import { Card } from "../ui/Card";
import { Chips } from "../ui/Chips";
import { Pending } from "../ui/States";
import { Status } from "../ui/Status";
import { Files } from "./Files";
import { Pipeline } from "./Pipeline";
import { Predictions } from "./Predictions";
import { Provenance } from "./Provenance";
import { JobCurves, Scores } from "./Scores";
import { toYaml } from "./yaml";

export function JobPage({ run }: { run: Run }) {
  const moment = use(MomentContext);
  const path = `/jobs/${encodeURIComponent(useView().job ?? "?")}`;
  const answer = useApi<JobDetail>(path);
  const job = answer.data;
  if (!job) return <Pending answer={answer} />;
  return (
    <div className="page">
      <div className="toolbar">
        <h1>
          Job <span className="id">{job.job}</span>
        </h1>
        <Status status={jobStatus(job)} />
        <span className="hint grow">{story(job)}</span>
        <a className="button" href={apiUrl(moment, `${path}/card`)} download>
          Export model card
        </a>
      </div>
      <Chips params={job.params} />
      {job.error && (
        <Card title="Error" className="failure">
          <pre>{job.error}</pre>
        </Card>
      )}
      {job.trained > 0 && (
        <div className="columns">
          <Scores job={job} run={run} />
          <JobCurves job={job} run={run} />
        </div>
      )}
      {job.status === "done" && (
        <MomentContext value={untilChanged(moment, job.files)}>
          <Predictions path={`${path}/predictions`} />
        </MomentContext>
      )}
      <div className="columns">
        <Pipeline blueprint={job.blueprint} />
        <Card title="Config" hint="With every default filled in." className="config">
          <pre>{toYaml(job.blueprint)}</pre>
        </Card>
      </div>
      <div className="columns">
        <Files job={job} />
        <Provenance job={job} />
      </div>
    </div>
  );
}

function story(job: JobDetail) {
  const stacked = job.stack_size !== null && job.stack_size > 1;
  const parts = [
    job.fold !== null && `${job.role}, fold ${job.fold}`,
    `${job.trained} of ${job.epochs} epochs`,
    job.device && `${duration(job.seconds)} on ${job.device}`,
    stacked ? `in a stack of ${job.stack_size}` : job.alone_because && `alone: ${job.alone_because}`,
  ];
  return parts.filter(Boolean).join(" · ");
}
