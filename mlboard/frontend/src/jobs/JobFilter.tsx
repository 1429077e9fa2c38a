import { count } from "../lib/format";
import { splitList } from "../lib/lists";
import { setView, useView } from "../lib/view";
import { Empty } from "../ui/States";

export function JobFilter({ problem }: { problem?: string }) {
  const { filter = "", pick } = useView();
  return (
    <>
      <input
        type="search"
        className="filter"
        aria-label="Filter jobs"
        aria-invalid={!!problem}
        placeholder="Filter jobs, as in  lr>=0.01 status=done"
        spellCheck={false}
        value={filter}
        onChange={({ target }) => setView({ filter: target.value })}
      />
      {pick && (
        <button type="button" title="Clear the picked jobs" onClick={() => setView({ pick: "" })}>
          {count(splitList(pick).length, "job")} picked ×
        </button>
      )}
      {problem && <output className="problem">{problem}</output>}
    </>
  );
}

export const NoJobs = () => <Empty title={`No ${useView().pick ? "picked " : ""}job matches the filter.`} />;
