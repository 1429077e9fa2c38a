import { use } from "react";
import { MomentContext, untilChanged } from "../api/live";
import type { JobDetail, Run } from "../api/types";
import { apiUrl, useApi } from "../api/useApi";
import { duration } from "../lib/format";
import { useView } from "../lib/view";
import { LoggedFiles } from "../logs/LoggedFiles";
import { Card } from "../ui/Card";
import { Chips } from "../ui/Chips";
import { Pending } from "../ui/States";
import { Status } from "../ui/Status";
import { FastPaths } from "./FastPaths";
import { Files } from "./Files";
import { Members } from "./Members";
import { Pipeline } from "./Pipeline";
import { Predictions } from "./Predictions";
import { Provenance } from "./Provenance";
import { JobCurves, LossTerms, Scores } from "./Scores";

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
        <Status status={job.outcome} />
        <span className="hint grow">{story(job)}</span>
        {job.yaml && (
          <a className="button" href={apiUrl(moment, `${path}/config.yaml`)} download>
            Download config
          </a>
        )}
        {job.has_state_dict && (
          <a
            className="button"
            href={apiUrl(moment, `${path}/weights.safetensors`)}
            title="Its own state_dict, as safetensors"
            download
          >
            Download weights
          </a>
        )}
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
      <div className="columns">
        {(job.trained > 0 || job.status === "done") && <Scores job={job} run={run} />}
        {job.trained > 0 && job.kind === "network" && <JobCurves job={job} run={run} />}
        {job.members.length > 0 && <Members members={job.members} />}
        {job.loss_terms.length > 0 && <LossTerms path={path} />}
      </div>
      {run.has_logged_files && <LoggedFiles jobs={[job.job]} />}
      {job.status === "done" && (
        <MomentContext value={untilChanged(moment, job.files)}>
          <Predictions path={path} />
        </MomentContext>
      )}
      <div className="columns">
        <Pipeline blueprint={job.blueprint} />
        {job.yaml && (
          <Card title="Config" hint="It trains this one job again, with every default filled in." className="config">
            <pre>{job.yaml}</pre>
          </Card>
        )}
      </div>
      <div className="columns">
        <Files job={job} />
        <FastPaths job={job} />
        <Provenance job={job} />
      </div>
    </div>
  );
}

function story(job: JobDetail) {
  const stacked = job.stack_size !== null && job.stack_size > 1;
  const parts = [
    job.fold !== null && `${job.role}, fold ${job.fold}`,
    job.kind === "network" ? `${job.trained} of ${job.epochs} epochs` : `an ${job.kind}`,
    job.outcome === "diverged" && "its latest loss is not finite, or has exploded",
    job.device && `${duration(job.seconds)} on ${job.device}`,
    job.kind !== "network"
      ? ""
      : stacked
        ? `in a stack of ${job.stack_size}`
        : job.alone_because && `alone: ${job.alone_because}`,
  ];
  return parts.filter(Boolean).join(" · ");
}
