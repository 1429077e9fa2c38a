import { keepPreviousData, useQuery } from "@tanstack/react-query";
import type { ReactNode } from "react";
import type { Logged } from "../api/types";
import { apiUrl, useApi } from "../api/useApi";
import { JobLink } from "../jobs/columns";
import { count, paramsText } from "../lib/format";
import { setView, useView } from "../lib/view";
import { Card } from "../ui/Card";
import { Select } from "../ui/Select";
import { Pending } from "../ui/States";

type LoggedJob = Logged["jobs"][number];

const SHOWN = 12;

/** What was logged after training comes after every epoch. */
const timeOf = ({ epoch }: LoggedJob["entries"][number]) => epoch ?? Infinity;
const timeText = (time: number) => (time === Infinity ? "after training" : `epoch ${time}`);

/** What the jobs logged under one name, side by side, as it stood at the chosen epoch. */
export function LoggedFiles({ jobs, empty }: { jobs?: string[]; empty?: ReactNode }) {
  const view = useView();
  const answer = useApi<Logged>("/logged", { name: view.logged, jobs, limit: SHOWN });
  if (!answer.data) return <Pending answer={answer} />;
  const { names, name, total, jobs: shown } = answer.data;
  if (name === null) return empty;
  const times = [...new Set(shown.flatMap(({ entries }) => entries.map(timeOf)))].sort((a, b) => a - b);
  const step = Math.max(
    0,
    times.findLastIndex((time) => time <= (Number(view.epoch) || Infinity)),
  );
  const tools = (
    <>
      <Select label="Name" value={name} options={names} onChange={(logged) => setView({ logged })} />
      <label className="field">
        <input
          type="range"
          aria-label="Epoch"
          max={times.length - 1}
          value={step}
          // At its end, the slider follows the newest epoch.
          onChange={({ target: { valueAsNumber: to } }) =>
            setView({ epoch: to < times.length - 1 ? String(times[to]) : "" })
          }
        />
        <span className="epoch">{timeText(times[step])}</span>
      </label>
    </>
  );
  const hint =
    total > shown.length && `The best ${shown.length} of ${count(total, "job")}. Filter or pick jobs to see others.`;
  return (
    <Card title="Logged" hint={hint} tools={tools}>
      <div className="logged">
        {shown.map((job) => (
          <Entry key={job.job} job={job} name={name} time={times[step]} />
        ))}
      </div>
    </Card>
  );
}

function Entry({ job, name, time }: { job: LoggedJob; name: string; time: number }) {
  const { run } = useView();
  const entry = job.entries.findLast((entry) => timeOf(entry) <= time);
  const url = apiUrl({ run }, `/jobs/${encodeURIComponent(job.job)}/logged/${entry?.key}`);
  const facts = { ...job.params, ...(job.fold !== null && { fold: job.fold }) };
  return (
    <figure>
      <figcaption>
        <JobLink job={job.job} /> {entry && <span className="hint">{timeText(timeOf(entry))}</span>}
        <p className="hint">{paramsText(facts)}</p>
      </figcaption>
      {!entry && <p className="hint">Nothing by then.</p>}
      {entry?.kind === "image" && <img src={url} alt={`${name}, ${timeText(timeOf(entry))}`} />}
      {entry?.kind === "text" && <Text url={url} />}
      {entry && (
        <a href={url} download>
          Download{entry.kind === "file" && ` ${name}`}
        </a>
      )}
    </figure>
  );
}

function Text({ url }: { url: string }) {
  const queryFn = async () => (await fetch(url)).text();
  return <pre>{useQuery({ queryKey: [url], queryFn, placeholderData: keepPreviousData }).data}</pre>;
}
