import type uPlot from "uplot";
import type { Curves } from "../api/types";
import { axis } from "../lib/axis";
import { lineColor } from "../lib/colors";
import { escaped, plainColor } from "../lib/svg";
import { bandOpacity, type plotted } from "./plot";
import { seriesText } from "./SeriesLabel";

const [ROW, LISTED] = [16, 24];

/** The chart as vectors, with its legend below. */
export function drawing(plot: uPlot, { series, epochs }: Curves, { y, data }: ReturnType<typeof plotted>) {
  const { offsetLeft: left, offsetTop: top, offsetWidth: width, offsetHeight: height } = plot.over;
  const across = (epoch: number) => +plot.valToPos(epoch, "x").toFixed(1);
  const down = (at: number) => +((1 - at) * height).toFixed(1);
  const text = (x: number, y: number, label: string, anchor = "middle") =>
    `<text x="${x}" y="${y}" text-anchor="${anchor}" font-size="11" fill="#80838d">${escaped(label)}</text>`;
  const points = (row: number) =>
    [...data[row]].map((at, index) => (at == null ? "" : `${across(epochs[index])} ${down(at)}`));
  const path = (row: number) =>
    points(row)
      .map((point, index, all) => point && (all[index - 1] ? `L${point}` : `M${point}h0`))
      .join("");
  const stroke = ({ place, diverged }: Curves["series"][number]) =>
    `fill="none" stroke="${plainColor(lineColor(place))}" stroke-width="1.75" stroke-linecap="round"${diverged ? ' stroke-dasharray="4 4"' : ""}`;

  const banded = series.filter(({ low }) => low);
  const bands = banded.map(({ place }, index) => {
    const low = 1 + series.length + 2 * index;
    const outline = [...points(low), ...points(low + 1).reverse()].filter(Boolean).join(" ");
    return `<polygon points="${outline}" fill="${plainColor(lineColor(place))}" opacity="${bandOpacity(banded.length)}"/>`;
  });
  const lines = series.map((line, index) => `<path class="line" d="${path(1 + index)}" ${stroke(line)}/>`);
  const ticks = axis([epochs[0], epochs[epochs.length - 1]], 6).ticks.map(({ label }) => Number(label));
  const shown = ticks.filter((epoch) => Number.isInteger(epoch) && across(epoch) >= 0 && across(epoch) <= width);
  const legend = series.slice(0, LISTED).map((line, index) => {
    const row = height + 50 + index * ROW;
    return `<path d="M0 ${row - 4}h14" ${stroke(line)}/>${text(20, row, seriesText(line), "start")}`;
  });
  const parts = [
    ...y.ticks.map(
      ({ at, label }) =>
        `<path d="M0 ${down(at)}H${width}" stroke="#8b8d98" opacity="0.2"/>${text(-6, down(at) + 4, label, "end")}`,
    ),
    ...shown.map((epoch) => text(across(epoch), height + 16, String(epoch))),
    text(width / 2, height + 30, "epoch"),
    `<svg width="${width}" height="${height}">${[...bands, ...lines].join("")}</svg>`,
    ...legend,
  ];
  return {
    markup: `<g transform="translate(${left} ${top})">${parts.join("")}</g>`,
    height: top + height + 40 + legend.length * ROW,
  };
}
