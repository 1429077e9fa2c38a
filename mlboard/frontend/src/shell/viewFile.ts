import type { View } from "../lib/view";

const FORMAT = 1;

export const viewToFile = (view: View) => `${JSON.stringify({ mlboard_view: FORMAT, view }, null, 2)}\n`;

export function viewFromFile(text: string): View {
  let file: { mlboard_view?: unknown; view?: object } | null = null;
  try {
    file = JSON.parse(text);
  } catch {
    // refused below
  }
  if (typeof file?.mlboard_view !== "number" || !file.view) throw new Error("This file is not a saved view.");
  if (file.mlboard_view > FORMAT) throw new Error("A newer MLboard saved this view. Upgrade to open it.");
  return Object.fromEntries(Object.entries(file.view).map(([key, value]) => [key, String(value)]));
}

/** A view suits a rerun under another name, apart from what names the events, jobs and configs of its own run. */
export function forRun(saved: View, run = saved.run): View {
  if (run === saved.run) return saved;
  const page = saved.page === "job" ? "jobs" : saved.page;
  return { ...saved, run, page, at: "", job: "", pick: "", compare: "", off: "", wrong: "" };
}
