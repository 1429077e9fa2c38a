import { joinList, splitList } from "../lib/lists";
import { setView, type View } from "../lib/view";

const epoch = (text?: string) => Math.max(0, Math.round(Number(text))) || undefined;

/** How the view wants lines smoothed, and which of their epochs. */
export const lineOptions = (view: View) => ({
  smoothing: Math.max(0, Math.min(0.99, Number(view.smooth) || 0)),
  first: epoch(view.first),
  last: epoch(view.last),
});

/** A chart's scale. All charts share their epochs, and each has its own values, as `low:high:metric` in the view. */
export function zoomOf(view: View, metric: string) {
  const ranges = splitList(view.range);
  const mine = ranges.find((item) => item.split(":").slice(2).join(":") === metric);
  const range = mine?.split(":", 2).map(Number);
  const onZoom = (epochs?: number[], values?: number[]) => {
    const others = ranges.filter((item) => item !== mine);
    if (epochs || !values) setView({ first: String(epochs?.[0] ?? ""), last: String(epochs?.[1] ?? "") });
    if (values) others.push([...values.map((value) => Number(value.toPrecision(7))), metric].join(":"));
    if (values || !epochs) setView({ range: joinList(others) });
  };
  return { log: !!view.log, range: range?.every(Number.isFinite) ? range : undefined, onZoom };
}
