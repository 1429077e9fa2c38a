import { useMemo } from "react";
import type { Curves } from "../api/types";
import { useApi } from "../api/useApi";
import { useVisible } from "../lib/observe";
import { Empty, Pending } from "../ui/States";
import { Key } from "./Legend";
import { type ChartProps, LineChart } from "./LineChart";

type Props = ChartProps & {
  path?: string;
  query?: { metric: string; [option: string]: unknown };
  /** The keys of the lines to leave out. */
  hidden?: string[];
  /** Names its lines below it. */
  keyed?: boolean;
};

/** A chart that is fetched and drawn only while it is in view. */
export function MetricChart(props: Props) {
  const [ref, visible] = useVisible();
  return (
    <div ref={ref} className="chart-slot" style={{ minHeight: props.height }}>
      {visible && <Fetched key={props.query?.metric} {...props} />}
    </div>
  );
}

function Fetched({ path = "/curves", query, hidden = [], keyed, ...props }: Props) {
  const answer = useApi<Curves>(path, query);
  const [all, off] = [answer.data, hidden.join("\n")];
  const curves = useMemo(
    () => all && { ...all, series: all.series.filter(({ key }) => !off.split("\n").includes(key)) },
    [all, off],
  );
  if (!all || !curves) return <Pending answer={answer} />;
  if (!all.series.length) return <Empty title={`None of these jobs has an epoch with ${query?.metric ?? "this"}.`} />;
  if (!curves.epochs.length) return <Empty title="No job has reached these epochs." />;
  if (!curves.series.length) return <Empty title="All of this chart's lines are hidden." />;
  return (
    <>
      <LineChart curves={curves} {...props} />
      {keyed && <Key lines={curves.series} />}
    </>
  );
}
