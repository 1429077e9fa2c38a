import { useState } from "react";
import { splitList, toggled } from "../lib/lists";
import { setView, useView } from "../lib/view";
import { Menu } from "../ui/Menu";
import type { JobColumn } from "./columns";

const LISTED = 200;

export function ColumnMenu({ columns, shown }: { columns: JobColumn[]; shown: JobColumn[] }) {
  const view = useView();
  const [search, setSearch] = useState("");
  const found = columns.filter(({ id }) => id.toLowerCase().includes(search.toLowerCase()));
  const tick = (id: string, on: boolean) => {
    const list = (text: string | undefined, has: boolean) =>
      splitList(text).includes(id) === has ? text : toggled(text, id);
    setView({ show: list(view.show, on), hide: list(view.hide, !on) });
  };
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
            onChange={() => tick(column.id, !shown.includes(column))}
          />
          {column.id}
        </label>
      ))}
      {found.length > LISTED && <p className="hint">Type to find {found.length - LISTED} more.</p>}
    </Menu>
  );
}
