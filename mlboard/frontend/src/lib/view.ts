import { useSyncExternalStore } from "react";
import { restoreScroll, scrollPositions } from "./scroll";

/** All that decides what is on screen. It is the query of the page's URL. */
export type View = Partial<
  Record<
    | "run"
    | "page"
    | "at"
    | "job"
    | "split"
    | "filter"
    | "sort"
    | "columns"
    | "pick"
    | "metrics"
    | "group"
    | "lines"
    | "log"
    | "smooth"
    | "first"
    | "last"
    | "algorithm"
    | "metric"
    | "order"
    | "only"
    | "compare"
    | "x"
    | "y"
    | "cell"
    | "show"
    | "hide"
    | "off"
    | "range"
    | "runs"
    | "logged"
    | "epoch"
    | "wrong"
    | "target",
    string
  >
>;

const WRITE_MS = 120; // browsers limit how often the URL may change
const listeners = new Set<() => void>();
function read(): View {
  const { at, ...view }: View = Object.fromEntries(new URLSearchParams(location.search));
  return at && /^\d+$/.test(at) ? { ...view, at } : view;
}

let current = read();
let timer: number | undefined;

function show(view: View) {
  current = view;
  for (const listener of listeners) listener();
}

function write() {
  clearTimeout(timer);
  timer = undefined;
  history.replaceState(scrollPositions(), "", href(current));
}

function subscribe(listener: () => void) {
  listeners.add(listener);
  return () => listeners.delete(listener);
}

addEventListener("popstate", ({ state }) => {
  clearTimeout(timer);
  timer = undefined;
  show(read());
  restoreScroll(state ?? []);
});

export const useView = () => useSyncExternalStore(subscribe, () => current);

export const href = (view: View) => `./?${new URLSearchParams(Object.entries(view).filter(([, value]) => value))}`;

/** Change the view in place. An empty value takes its key away. */
export function setView(change: View) {
  show(Object.fromEntries(Object.entries({ ...current, ...change }).filter(([, value]) => value)));
  timer ??= setTimeout(write, WRITE_MS);
}

/** Go to another view, which the Back button undoes. */
export function navigate(view: View) {
  write();
  history.pushState(null, "", href(view));
  show(read());
}
