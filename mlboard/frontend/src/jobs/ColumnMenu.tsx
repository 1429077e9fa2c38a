import { useState } from "react";
import { toggled } from "../lib/lists";
import { setView, useView } from "../lib/view";
import { Menu } from "../ui/Menu";
import type { JobColumn } from "./columns";

const LISTED = 200;

export function ColumnMenu({ columns, shown }: { columns: JobColumn[]; shown: JobColumn[] }) {
  const view = useView();
  const [search, setSearch] = useState("");
  const found = columns.filter(({ id }) => id.toLowerCase().includes(search.toLowerCase()));
  return (
    <Menu label="Columns">
      <input
        type="search"
        aria-label="Find a column"
        placeholder="Find a column"
        value={search}
        onChange={({ target }) => setSearch(target.value)}
      />
      {found.slice(0, LISTED).map((column) => (
        <label key={column.id}>
          <input
            type="checkbox"
            checked={shown.includes(column)}
            onChange={() => setView({ columns: toggled(view.columns, column.id) })}
          />
          {column.id}
        </label>
      ))}
      {found.length > LISTED && <p className="hint">Type to find {found.length - LISTED} more.</p>}
    </Menu>
  );
}
