import { useEffect, useState } from "react";
import type { Run } from "../api/types";
import { duration } from "../lib/format";
import { setView, useView } from "../lib/view";
import { Tally } from "../runs/Tally";

const PLAY_STEPS = 120;
const STEP_MS = 120;

/** Replays the run: every page shows it as it stood after the chosen event. */
export function Timeline({ run }: { run: Run }) {
  const { at } = useView();
  const [playing, setPlaying] = useState(false);
  const position = at ? Number(at) : run.events;
  const moveTo = (event: number) => setView({ at: event < run.events ? String(event) : "" });

  useEffect(() => {
    if (!playing) return;
    if (!at) return setPlaying(false);
    const timer = setTimeout(() => moveTo(position + Math.ceil(run.events / PLAY_STEPS)), STEP_MS);
    return () => clearTimeout(timer);
  });

  const play = () => {
    if (!at) moveTo(1);
    setPlaying(!playing);
  };
  const label = playing ? "Pause" : "Replay";
  return (
    <footer className="timeline" data-past={!!at}>
      <button type="button" className="icon" title={label} onClick={play}>
        <svg viewBox="0 0 16 16" role="img" aria-label={label}>
          <path d={playing ? "M4 3h3v10H4zM9 3h3v10H9z" : "M5 3l8 5-8 5z"} />
        </svg>
      </button>
      <input
        type="range"
        aria-label="Time"
        aria-valuetext={`event ${position} of ${run.events}`}
        min={1}
        max={run.events}
        value={position}
        onChange={({ target }) => moveTo(target.valueAsNumber)}
      />
      <div className="moment">
        {!at && <span className="hint">Now. Drag back to replay.</span>}
        {at && (
          <button type="button" className="primary" onClick={() => setView({ at: "" })}>
            Back to now
          </button>
        )}
        <span className="grow" />
        <Tally counts={run.outcomes} />
        <span className="number">
          {duration(run.seconds)}
          {run.seconds_left !== null && ` · about ${duration(run.seconds_left)} left`}
        </span>
      </div>
    </footer>
  );
}
