import type { Params } from "../api/types";
import { type Column, widthFor, withArrow } from "../lib/columns";
import { valueText } from "../lib/format";
import { keysOf } from "../lib/lists";

/** A column for each swept parameter. */
export function paramColumns<Row extends { params: Params }>(rows: Row[]): Column<Row>[] {
  const sample = rows.filter((_, index) => index % Math.ceil(rows.length / 200) === 0);
  return keysOf(rows.map(({ params }) => params)).map((id) => {
    const dot = id.lastIndexOf(".");
    const [group, label] = [id.slice(0, Math.max(0, dot)), id.slice(dot + 1)];
    const width = widthFor([withArrow(label), group.slice(1), ...sample.map(({ params }) => valueText(params[id]))]);
    return { id, group, label, width, value: ({ params }) => params[id] };
  });
}
