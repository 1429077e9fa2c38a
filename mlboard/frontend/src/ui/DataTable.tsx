import { useVirtualizer } from "@tanstack/react-virtual";
import { type ReactNode, useRef } from "react";
import type { Column } from "../lib/columns";
import { valueText } from "../lib/format";

const ROW_HEIGHT = 34;

type Props<Row> = {
  label: string;
  rows: Row[];
  columns: Column<Row>[];
  rowKey: (row: Row) => string;
  sort?: string;
  onSort: (sort: string) => void;
  picked: string[];
  onPick: (key: string) => void;
  empty: ReactNode;
};

/** A table that draws only the rows in view. The rows come sorted. */
export function DataTable<Row>({ label, rows, columns, rowKey, sort, onSort, picked, onPick, empty }: Props<Row>) {
  const scroller = useRef<HTMLDivElement>(null);
  const virtual = useVirtualizer({
    count: rows.length,
    getScrollElement: () => scroller.current,
    estimateSize: () => ROW_HEIGHT,
    overscan: 8,
  });
  const gridTemplateColumns = `36px ${columns.map(({ width }) => `minmax(${width}px, ${width}fr)`).join(" ")}`;
  const minWidth = columns.reduce((sum, { width }) => sum + width, 36);
  return (
    <div className="data-table" ref={scroller}>
      <table aria-label={label} aria-rowcount={rows.length + 1} style={{ minWidth }}>
        <thead>
          <tr style={{ gridTemplateColumns }}>
            <th aria-label="Pick" />
            {columns.map((column) => (
              <Heading key={column.id} column={column} sort={sort} onSort={onSort} />
            ))}
          </tr>
        </thead>
        <tbody style={{ height: virtual.getTotalSize() }}>
          {virtual.getVirtualItems().map(({ index, start }) => {
            const row = rows[index];
            const key = rowKey(row);
            return (
              <tr key={key} aria-rowindex={index + 2} style={{ gridTemplateColumns, top: start, height: ROW_HEIGHT }}>
                <td>
                  <input
                    type="checkbox"
                    aria-label={`Pick ${key}`}
                    checked={picked.includes(key)}
                    onChange={() => onPick(key)}
                  />
                </td>
                {columns.map(({ id, numeric, cell, value }) => (
                  <td key={id} data-column={id} className={numeric ? "number" : undefined}>
                    {cell ? cell(row) : <Text value={value(row)} />}
                  </td>
                ))}
              </tr>
            );
          })}
        </tbody>
      </table>
      {!rows.length && empty}
    </div>
  );
}

function Text({ value }: { value: unknown }) {
  const text = valueText(value ?? undefined);
  return <span title={text}>{text}</span>;
}

function Heading<Row>({ column, sort, onSort }: { column: Column<Row> } & Pick<Props<Row>, "sort" | "onSort">) {
  const { id, label = id, group, numeric, descending } = column;
  const steps = descending ? [`-${id}`, id, ""] : [id, `-${id}`, ""];
  const next = sort === steps[0] ? steps[1] : sort === steps[1] ? steps[2] : steps[0];
  const direction = sort === id ? "ascending" : sort === `-${id}` ? "descending" : undefined;
  return (
    <th aria-sort={direction} className={numeric ? "number" : undefined}>
      <button type="button" title={id} aria-label={`Sort by ${id}`} onClick={() => onSort(next)}>
        <small>{group}</small>
        <span>{label}</span>
      </button>
    </th>
  );
}
