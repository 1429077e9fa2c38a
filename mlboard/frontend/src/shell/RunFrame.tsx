import { useEffect } from "react";
import { AnalysisPage } from "../analysis/AnalysisPage";
import type { Run } from "../api/types";
import { useApi } from "../api/useApi";
import { CurvesPage } from "../curves/CurvesPage";
import { JobPage } from "../job/JobPage";
import { JobsPage } from "../jobs/JobsPage";
import { useView } from "../lib/view";
import { LogsPage } from "../logs/LogsPage";
import { Link } from "../ui/Link";
import { Empty, Pending } from "../ui/States";
import { Status } from "../ui/Status";
import { Boundary } from "./Boundary";
import { Timeline } from "./Timeline";
import { TopBar } from "./TopBar";

const PAGES = new Map([
  ["analysis", AnalysisPage],
  ["curves", CurvesPage],
  ["jobs", JobsPage],
  ["job", JobPage],
  ["logs", LogsPage],
]);
const TABS = ["Analysis", "Curves", "Jobs"];

export function RunFrame() {
  const view = useView();
  const answer = useApi<Run>("");
  const run = answer.data;
  const page = view.page ?? "analysis";
  const Page = PAGES.get(page) ?? AnalysisPage;
  const name = run?.name ?? view.run;
  useEffect(() => {
    document.title = `${name} · MLboard`;
  }, [name]);
  return (
    <>
      <TopBar>
        <h1 title={view.run}>{name}</h1>
        {run && <Status status={run.status} />}
        <nav aria-label="Pages">
          {[...TABS, ...(run?.has_logged_files ? ["Logs"] : [])].map((tab) => (
            <Link
              key={tab}
              to={{ ...view, page: tab.toLowerCase(), job: "" }}
              aria-current={tab.toLowerCase().startsWith(page) ? "page" : undefined}
            >
              {tab}
            </Link>
          ))}
        </nav>
      </TopBar>
      <main key={`${page} ${view.job}`}>
        {!run ? (
          <Pending answer={answer} hint="If it is just starting, it appears here in a moment." />
        ) : run.configs ? (
          <Boundary>
            <Page run={run} />
          </Boundary>
        ) : (
          <Empty title="No jobs yet.">They appear here once the run has planned them.</Empty>
        )}
      </main>
      {run && <Timeline run={run} />}
    </>
  );
}
