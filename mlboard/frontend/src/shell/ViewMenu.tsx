import { useState } from "react";
import { saveFile } from "../lib/save";
import { navigate, useView } from "../lib/view";
import { Menu } from "../ui/Menu";
import { forRun, viewFromFile, viewToFile } from "./viewFile";

export function ViewMenu() {
  const view = useView();
  const [problem, setProblem] = useState("");
  const open = async (file?: File) => {
    try {
      if (!file) return;
      const saved = viewFromFile(await file.text());
      navigate(forRun(saved, view.run));
      setProblem("");
    } catch (error) {
      setProblem((error as Error).message);
    }
  };
  return (
    <Menu label="View">
      <p className="hint">The address bar holds this whole view.</p>
      <button type="button" onClick={() => saveFile(`${view.run ?? "runs"}.view.json`, viewToFile(view))}>
        Save to a file
      </button>
      <label>
        Open a saved view…
        <input
          type="file"
          className="unseen"
          accept=".json"
          onChange={({ target }) => open(target.files?.[0]).then(() => Object.assign(target, { value: "" }))}
        />
      </label>
      <button type="button" onClick={() => navigate({ run: view.run, page: view.page, job: view.job })}>
        Reset
      </button>
      {problem && <p className="problem">{problem}</p>}
    </Menu>
  );
}
