import { useEffect, useEffectEvent, useMemo, useRef, useState } from "react";
import uPlot from "uplot";
import "uplot/dist/uPlot.min.css";
import type { Curves } from "../api/types";
import { lineColor } from "../lib/colors";
import { count, score } from "../lib/format";
import { useWidth } from "../lib/observe";
import { emphasise, nearest, plotOptions, plotted, shapeOf } from "./plot";
import { SeriesLabel } from "./SeriesLabel";

export type ChartProps = {
  height: number;
  log?: boolean;
  /** The place of the line to stand out. */
  focus?: number;
  /** Gets a dragged range of epochs, or nothing after a double click. */
  onZoom?: (first?: number, last?: number) => void;
};

export function LineChart({ curves, height, log = false, focus, onZoom }: ChartProps & { curves: Curves }) {
  const [frame, width] = useWidth();
  const host = useRef<HTMLDivElement>(null);
  const [plot, setPlot] = useState<{ chart: uPlot; shape: string }>();
  const [hover, setHover] = useState<ReturnType<typeof nearest>>();
  const shape = shapeOf(curves);
  const zoom = useEffectEvent((first?: number, last?: number) => onZoom?.(first, last));
  const drawn = useMemo(() => plotted(curves, log), [curves, log]);
  const latest = useEffectEvent(() => drawn);

  useEffect(() => {
    if (!host.current || !width) return;
    const setSelect = (chart: uPlot) => {
      const { left, width } = chart.select;
      if (width > 4) zoom(Math.floor(chart.posToVal(left, "x")), Math.ceil(chart.posToVal(left + width, "x")));
      chart.setSelect({ left: 0, top: 0, width: 0, height: 0 }, false);
    };
    const setCursor = (chart: uPlot) => setHover(nearest(chart, shape.split(",").length));
    const hooks = { setSelect: [setSelect], setCursor: [setCursor] };
    const chart = new uPlot(
      { ...plotOptions(shape, () => latest().y), width, height, hooks },
      latest().data,
      host.current,
    );
    chart.over.ondblclick = () => zoom();
    setPlot({ chart, shape });
    return () => chart.destroy();
  }, [shape, width, height]);

  const chart = plot?.shape === shape ? plot.chart : undefined;
  useEffect(() => {
    chart?.batch(() => {
      chart.setData(drawn.data);
      chart.redraw(false, true);
    });
  }, [chart, drawn]);

  const focused = curves.series.findIndex(({ place }) => place === focus);
  const line = hover?.line ?? (focused < 0 ? undefined : focused);
  useEffect(() => {
    if (chart && curves.series.length > 1) emphasise(chart, curves, line);
  }, [chart, line, curves]);

  const series = hover && curves.series[hover.line];
  return (
    <div
      className="chart"
      ref={frame}
      style={{ height }}
      data-lines={curves.series.length}
      data-ticks={drawn.y.ticks.map(({ label }) => label).join(" ")}
      data-epochs={curves.epochs.at(-1)}
    >
      <div ref={host} />
      {series && (
        <div className="marker" style={{ left: hover.left, top: hover.top, background: lineColor(series.place) }}>
          <div className="tooltip" data-side={hover.left > width / 2 ? "left" : "right"}>
            <strong>{score(series.values[hover.index])}</strong> at epoch {curves.epochs[hover.index]}
            <SeriesLabel series={series} />
            {series.low && (
              <p className="hint">
                {count(series.jobs, "job")}, {score(series.low[hover.index])} to {score(series.high?.[hover.index])}
              </p>
            )}
          </div>
        </div>
      )}
    </div>
  );
}
