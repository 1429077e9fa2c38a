import { useEffect, useEffectEvent, useMemo, useRef, useState } from "react";
import uPlot from "uplot";
import "uplot/dist/uPlot.min.css";
import type { Curves, Series } from "../api/types";
import { lineColor } from "../lib/colors";
import { count, score } from "../lib/format";
import { useWidth } from "../lib/observe";
import { drawings } from "../lib/svg";
import { drawing } from "./drawing";
import { emphasise, nearest, plotOptions, plotted, shapeOf } from "./plot";
import { SeriesLabel } from "./SeriesLabel";

export type ChartProps = {
  height: number;
  log?: boolean;
  /** The place of the line to stand out. */
  focus?: number;
  /** The span of values to show. */
  range?: number[];
  /** Gets the dragged epochs, values or both, or neither after a double click. */
  onZoom?: (epochs?: number[], range?: number[]) => void;
};

export function LineChart({ curves, height, log, focus, range, onZoom }: ChartProps & { curves: Curves }) {
  const [frame, width] = useWidth();
  const host = useRef<HTMLDivElement>(null);
  const [plot, setPlot] = useState<{ chart: uPlot; shape: string }>();
  const [hover, setHover] = useState<ReturnType<typeof nearest>>();
  const [fitAll, setFitAll] = useState(false);
  const shape = shapeOf(curves);
  const zoom = useEffectEvent((epochs?: number[], values?: number[]) => onZoom?.(epochs, values));
  const span = range?.join();
  const drawn = useMemo(
    () => plotted(curves, { log, fitAll, range: span?.split(",").map(Number) }),
    [curves, log, fitAll, span],
  );
  const latest = useEffectEvent(() => drawn);

  useEffect(() => {
    if (!host.current || !width) return;
    const setSelect = (chart: uPlot) => {
      const { left, top, width, height } = chart.select;
      const epochs = [Math.floor(chart.posToVal(left, "x")), Math.ceil(chart.posToVal(left + width, "x"))];
      const values = [top + height, top].map((edge) => latest().y.value(chart.posToVal(edge, "y")));
      const [isNarrow, isLow] = [width < chart.over.offsetWidth - 2, height < chart.over.offsetHeight - 2];
      if (width > 4 && height > 4 && (isNarrow || isLow))
        zoom(isNarrow ? epochs : undefined, isLow ? values : undefined);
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

  useEffect(() => {
    if (chart && host.current) drawings.set(host.current, () => drawing(chart, curves, drawn));
  }, [chart, curves, drawn]);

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
      <p className="scale-note hint">
        {drawn.isEmpty && !drawn.notPositive && "No value is finite. "}
        {drawn.notPositive > 0 && `A log scale leaves out ${count(drawn.notPositive, "value")} at or below zero. `}
        {!range && (drawn.outside > 0 || fitAll) && (
          <button type="button" className="quiet" onClick={() => setFitAll(!fitAll)}>
            {fitAll ? "Fit the healthy lines" : `Fit ${count(drawn.outside, "line")} off the scale`}
          </button>
        )}
      </p>
      {series && (
        <div className="marker" style={{ left: hover.left, top: hover.top, background: lineColor(series.place) }}>
          <div className="tooltip" data-side={hover.left > width / 2 ? "left" : "right"}>
            <Values series={series} index={hover.index} epoch={curves.epochs[hover.index]} />
          </div>
        </div>
      )}
    </div>
  );
}

function Values({ series, index, epoch }: { series: Series; index: number; epoch: number }) {
  const { values, logged, low, high, counts } = series;
  return (
    <>
      <strong>{score((logged ?? values)[index])}</strong> at epoch {epoch}
      {logged && <p className="hint">smoothed: {score(values[index])}</p>}
      <SeriesLabel line={series} />
      {counts && (
        <p className="hint">
          mean of {count(counts[index], "job")}, {logged && "smoothed "}
          {score(low?.[index])} to {score(high?.[index])}
        </p>
      )}
    </>
  );
}
