import type { Overview } from "../api/types";
import { useApi } from "../api/useApi";
import { clock, count, duration, score } from "../lib/format";
import { splitList, toggled } from "../lib/lists";
import { setView, useView } from "../lib/view";
import { Link } from "../ui/Link";
import { Empty, Pending } from "../ui/States";
import { Progress, Status } from "../ui/Status";
import { Tally } from "./Tally";

export function RunsPage() {
  const view = useView();
  const { filter = "" } = view;
  const picked = splitList(view.runs);
  const answer = useApi<Overview[]>("");
  if (!answer.data) return <Pending answer={answer} />;
  if (!answer.data.length) {
    return (
      <Empty title="No runs yet.">
        A run appears here as soon as it starts in the served folder, or is pushed:
        <code>mlgym run --config sweep.yaml --log-to {location.origin}</code>
      </Empty>
    );
  }
  const words = filter.toLowerCase().split(/\s+/);
  const matches = ({ name, config_name, status }: Overview) =>
    words.every((word) => `${name} ${config_name} ${status}`.toLowerCase().includes(word));
  const runs = answer.data.filter(matches);
  return (
    <div className="page narrow">
      <div className="toolbar">
        <h1>Runs</h1>
        <span className="hint grow">{count(runs.length, "run")}</span>
        {picked.length > 0 ? (
          <Link className="button" to={{ page: "compare", runs: view.runs }}>
            Compare {count(picked.length, "run")}
          </Link>
        ) : (
          <span className="hint">Tick runs to compare them.</span>
        )}
        <input
          type="search"
          aria-label="Filter runs"
          placeholder="Filter runs"
          value={filter}
          onChange={({ target }) => setView({ filter: target.value })}
        />
      </div>
      <div className="card runs">
        {runs.map((run) => (
          <div key={run.id}>
            <input
              type="checkbox"
              aria-label={`Pick ${run.name}`}
              disabled={!!run.error}
              checked={picked.includes(run.id)}
              onChange={() => setView({ runs: toggled(view.runs, run.id) })}
            />
            <RunRow run={run} />
          </div>
        ))}
        {!runs.length && <Empty title="No run matches the filter." />}
      </div>
    </div>
  );
}

const RunRow = ({ run }: { run: Overview }) => (
  <Link to={{ run: run.id }} className="run">
    <div>
      <strong>{run.name}</strong>
      <p className="hint">
        {[run.config_name !== run.name && run.config_name, run.updated && clock(run.updated)]
          .filter(Boolean)
          .join(" · ")}
      </p>
    </div>
    <Status status={run.status} />
    {run.error ? (
      <p className="problem">{run.error}</p>
    ) : (
      <>
        <div>
          <Progress value={run.progress} status={run.status} />
          <Tally counts={run.outcomes} />
        </div>
        <div className="number">
          {duration(run.seconds_left ?? run.seconds)}
          <p className="hint">{run.seconds_left === null ? "elapsed" : "left"}</p>
        </div>
        <div className="number">
          <strong className={run.provisional ? "partial" : ""}>{score(run.best)}</strong>
          <p className="hint">
            best {run.select}
            {run.provisional && " so far"}
          </p>
          <p className="hint">{run.best_of}</p>
        </div>
      </>
    )}
  </Link>
);
