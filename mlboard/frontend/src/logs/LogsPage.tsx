import type { Run } from "../api/types";
import { JobFilter, NoJobs } from "../jobs/JobFilter";
import { useChosenJobs } from "../jobs/useJobs";
import { useView } from "../lib/view";
import { Empty, Pending } from "../ui/States";
import { LoggedFiles } from "./LoggedFiles";

export function LogsPage({ run }: { run: Run }) {
  const { filter } = useView();
  const { answer, jobs, problem } = useChosenJobs(run);
  return (
    <div className="page">
      <div className="toolbar">
        <JobFilter problem={problem} />
      </div>
      {filter && !answer.data ? (
        <Pending answer={answer} />
      ) : jobs?.length === 0 ? (
        <NoJobs />
      ) : (
        <LoggedFiles jobs={jobs} empty={<Empty title="These jobs have logged no image, text or file." />} />
      )}
    </div>
  );
}
