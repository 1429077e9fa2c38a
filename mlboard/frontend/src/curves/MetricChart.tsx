import type { CurveQuery, Curves } from "../api/types";
import { useApi } from "../api/useApi";
import { useVisible } from "../lib/observe";
import { Empty, Pending } from "../ui/States";
import { type ChartProps, LineChart } from "./LineChart";

type Props = ChartProps & { query: CurveQuery };

/** A chart that is fetched and drawn only while it is in view. */
export function MetricChart(props: Props) {
  const [ref, visible] = useVisible();
  return (
    <div ref={ref} className="chart-slot" style={{ height: props.height }}>
      {visible && <Fetched key={props.query.metric} {...props} />}
    </div>
  );
}

function Fetched({ query, ...props }: Props) {
  const answer = useApi<Curves>("/curves", query);
  if (!answer.data) return <Pending answer={answer} />;
  if (!answer.data.epochs.length) return <Empty title="No epochs to show yet." />;
  return <LineChart curves={answer.data} {...props} />;
}
