import type { Run, Spread, Summary } from "../api/types";
import { count, score } from "../lib/format";
import { nameOf } from "../lib/metrics";
import { useView } from "../lib/view";
import { Chips } from "../ui/Chips";
import { Link } from "../ui/Link";
import { MeanAndSpread } from "../ui/MeanAndSpread";

type Props = { summary: Summary; run: Run; subject: string };

/** The answer to "which config wins?", with the scores that may be reported kept apart from those that chose it. */
export function Verdict({ summary, run, subject }: Props) {
  const view = useView();
  const { provisional, test, refit } = summary;
  const { config, params, selection } = summary.leader ?? summary;
  const noScore = provisional
    ? `No job has a finite ${run.select} yet.`
    : `No config has a finite ${run.select} from all its jobs.`;
  const title = !config ? "No winner" : provisional ? "Leading so far" : "Winner";
  const nested = summary.validation === "nested_cv";
  return (
    <section className="card verdict" aria-label="Verdict">
      <div className="winner">
        <h2>
          {title} {!config && provisional && "yet"}
          <span className="hint">{[count(summary.configs, "config"), subject].filter(Boolean).join(" · ")}</span>
        </h2>
        <Chips params={params} />
        <p className="hint">
          {config ? summary.lead : noScore}{" "}
          {config && <Link to={{ ...view, page: "jobs", filter: `config=${config}` }}>See its jobs</Link>}
        </p>
      </div>
      <Score
        scores={selection}
        select={run.select}
        note={provisional ? "Provisional: the best so far" : "Used to select"}
      />
      {(nested || !provisional) && (
        <Score scores={test} select={run.select} note={nested ? "Nested CV's estimate" : "Held-out rows"} />
      )}
      <Score scores={refit} select={run.select} note="The refitted model" />
      <p className="hint method">{summary.notes.join(" ")}</p>
    </section>
  );
}

/** The counterpart of the selecting metric, or else the first. */
export function headline(scores: Record<string, Spread>, select: string) {
  const names = Object.keys(scores);
  const alike = names.filter((name) => nameOf(name) === nameOf(select));
  return alike.find((name) => name.startsWith("test/")) ?? alike.at(0) ?? names.at(0);
}

function Score({ scores, select, note }: { scores: Record<string, Spread>; select: string; note: string }) {
  const main = headline(scores, select);
  if (!main) return null;
  const others = Object.keys(scores).filter((name) => name !== main);
  return (
    <div className="score">
      <p className="hint">
        <b>{main}</b> · {note}
      </p>
      <div className="big">
        <MeanAndSpread spread={scores[main]} />
      </div>
      <p className="hint others">
        {others.slice(0, 8).map((name) => (
          <span key={name}>
            {name} <b>{score(scores[name].mean)}</b>
          </span>
        ))}
      </p>
    </div>
  );
}
