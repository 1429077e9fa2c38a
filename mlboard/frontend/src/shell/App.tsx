import { type ReactNode, useEffect } from "react";
import { MomentContext, useMoment, useWatch } from "../api/live";
import { useView } from "../lib/view";
import { ComparePage } from "../runs/ComparePage";
import { RunsPage } from "../runs/RunsPage";
import { Boundary } from "./Boundary";
import { RunFrame } from "./RunFrame";
import { TokenForm } from "./TokenForm";
import { TopBar } from "./TopBar";

export function App() {
  const { run, page } = useView();
  useEffect(() => {
    if (!run) document.title = "MLboard";
  }, [run]);
  // The key keeps one run's answers out of another's pages.
  return (
    <Following key={run}>
      {run ? (
        <RunFrame />
      ) : (
        <>
          <TopBar />
          <main key={page}>
            <Boundary>{page === "compare" ? <ComparePage /> : <RunsPage />}</Boundary>
          </main>
        </>
      )}
    </Following>
  );
}

/** The pages come as children, so that they are drawn anew with the moment and not with each message. */
function Following({ children }: { children: ReactNode }) {
  const { run, at } = useView();
  const { version, connected, locked } = useWatch(run);
  const moment = useMoment({ run, version, at });
  if (locked) return <TokenForm refusal={locked} />;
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
