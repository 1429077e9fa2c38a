import type { ReactNode } from "react";

export type Column<Row> = {
  id: string;
  label?: string;
  /** Shown above the label. */
  group?: string;
  width: number;
  numeric?: boolean;
  /** The first click sorts from high to low. */
  descending?: boolean;
  /** What sorting and filters see. */
  value: (row: Row) => unknown;
  /** What CSV has, if not the value. */
  exported?: (row: Row) => unknown;
  /** Other spellings that a filter accepts, such as what the cell shows. */
  texts?: (row: Row) => string[];
  cell?: (row: Row) => ReactNode;
};

const collator = new Intl.Collator("en", { numeric: true });

export const plainText = (value: unknown) =>
  value == null ? "" : typeof value === "object" ? JSON.stringify(value) : String(value);

/** Sort by a column's id, from high to low after a minus. NaN and missing values come last either way. */
export function sorted<Row>(rows: Row[], columns: Column<Row>[], sort = ""): Row[] {
  const column = columns.find(({ id }) => id === sort.replace(/^-/, ""));
  if (!column) return rows;
  const sign = sort.startsWith("-") ? -1 : 1;
  const keyed = rows.map((row) => {
    const value = column.value(row);
    const kind = value == null ? 3 : Number.isNaN(value) ? 2 : typeof value === "number" ? 0 : 1;
    const text = kind === 1 ? plainText(value).replace(/]$/, "") : ""; // so that [64] comes before [64, 32]
    return { row, kind, number: kind === 0 ? (value as number) : 0, text };
  });
  type Keyed = (typeof keyed)[number];
  const compare = (a: Keyed, b: Keyed) =>
    a.text !== b.text ? collator.compare(a.text, b.text) : a.number < b.number ? -1 : a.number > b.number ? 1 : 0;
  return keyed.sort((a, b) => a.kind - b.kind || sign * compare(a, b)).map(({ row }) => row);
}

export function toCsv<Row>(rows: Row[], columns: Column<Row>[]) {
  const field = (value: unknown) => {
    let text = plainText(value);
    if (typeof value !== "number" && /^\s*[=+\-@]|^[\t\r]/.test(text)) text = `'${text}`; // text, never a formula
    return /[",;\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
  };
  const lines = [
    columns.map(({ id }) => id),
    ...rows.map((row) => columns.map(({ value, exported = value }) => exported(row))),
  ];
  return lines.map((line) => `${line.map(field).join(",")}\r\n`).join("");
}

/** A width in pixels that fits the longest of these texts, within reason. */
export const widthFor = (texts: string[], least = 72) =>
  Math.min(
    280,
    texts.reduce((width, text) => Math.max(width, 26 + 7.2 * text.length), least),
  );

/** A heading with room for the arrow that it gets when sorted. */
export const withArrow = (heading: string) => `${heading} ↓`;
