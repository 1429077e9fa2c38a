import type { Run } from "../api/types";
import { setView, useView } from "../lib/view";
import { Select } from "../ui/Select";

export const DEFAULTS = { group: "config", lines: "8" };

export function CurveControls({ run }: { run: Run }) {
  const view = { ...DEFAULTS, ...useView() };
  const byParam = run.params.map((name): [string, string] => [`param:${name}`, `value of ${name}`]);
  return (
    <div className="toolbar">
      <Select
        label="A line for each"
        value={view.group}
        options={["config", "job", ...byParam]}
        onChange={(group) => setView({ group })}
      />
      <Select
        label="Show"
        value={view.lines}
        options={[...["3", "8", "20", "100", "500"].map((n): [string, string] => [n, `best ${n}`]), ["100000", "all"]]}
        onChange={(lines) => setView({ lines })}
      />
      <ScaleControls />
    </div>
  );
}

export function ScaleControls() {
  const view = useView();
  const epoch = (key: "first" | "last") => (
    <input
      type="number"
      min={1}
      aria-label={`${key} epoch`}
      placeholder={key}
      value={view[key] ?? ""}
      onChange={({ target }) => setView({ [key]: target.value })}
    />
  );
  return (
    <>
      <label className="field">
        <span>Smoothing</span>
        <input
          type="range"
          min={0}
          max={0.99}
          step={0.01}
          value={view.smooth ?? 0}
          onChange={({ target }) => setView({ smooth: target.valueAsNumber ? target.value : "" })}
        />
        <span className="number">{Number(view.smooth ?? 0).toFixed(2)}</span>
      </label>
      <label className="field">
        <input type="checkbox" checked={!!view.log} onChange={() => setView({ log: view.log ? "" : "1" })} />
        <span>Log scale</span>
      </label>
      <div className="field" title="Or drag across a chart. Drag down it to zoom its values. A double click zooms out.">
        <span>Epochs</span>
        {epoch("first")}
        {epoch("last")}
      </div>
      {view.range && (
        <button type="button" onClick={() => setView({ range: "" })}>
          Zoomed values ×
        </button>
      )}
    </>
  );
}
