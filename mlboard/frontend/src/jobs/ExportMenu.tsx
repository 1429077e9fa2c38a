import { use } from "react";
import { MomentContext } from "../api/live";
import { apiUrl } from "../api/useApi";
import { Menu } from "../ui/Menu";

const EXPORTS = [
  ["All jobs (CSV)", "job", "csv"],
  ["All epochs (CSV)", "epoch", "csv"],
  ["All configs (CSV)", "config", "csv"],
  ["Leaderboard (Markdown)", "config", "markdown"],
  ["Leaderboard (LaTeX)", "config", "latex"],
  ["Effects (CSV)", "effect", "csv"],
  ["Summary (Markdown)", "summary", "markdown"],
  ["Summary (LaTeX)", "summary", "latex"],
];

export function ExportMenu({ saveShown }: { saveShown?: () => void }) {
  const moment = use(MomentContext);
  return (
    <Menu label="Export">
      {saveShown && (
        <button type="button" onClick={saveShown}>
          This table (CSV)
        </button>
      )}
      {EXPORTS.map(([label, by, format]) => (
        <a key={label} href={apiUrl(moment, `/results?by=${by}&format=${format}`)} download>
          {label}
        </a>
      ))}
    </Menu>
  );
}
