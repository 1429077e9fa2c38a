import { type ReactNode, useEffect } from "react";
import { MomentContext, useMoment, useWatch } from "../api/live";
import { useView } from "../lib/view";
import { RunsPage } from "../runs/RunsPage";
import { RunFrame } from "./RunFrame";
import { TopBar } from "./TopBar";

export function App() {
  const { run } = useView();
  useEffect(() => {
    document.title = run ? `${run} · MLboard` : "MLboard";
  }, [run]);
  // The key keeps one run's answers out of another's pages.
  return (
    <Following key={run}>
      {run ? (
        <RunFrame />
      ) : (
        <>
          <TopBar />
          <main>
            <RunsPage />
          </main>
        </>
      )}
    </Following>
  );
}

/** The pages come as children, so that they are drawn anew with the moment and not with each message. */
function Following({ children }: { children: ReactNode }) {
  const { run, at } = useView();
  const { version, connected } = useWatch(run);
  const moment = useMoment({ run, version, at });
  return (
    <MomentContext value={moment}>
      {!connected && (
        <div className="offline" role="alert">
          Disconnected from the board. This is the last known state; trying again…
        </div>
      )}
      {children}
    </MomentContext>
  );
}
