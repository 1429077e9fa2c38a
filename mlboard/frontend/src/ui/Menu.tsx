import { type ReactNode, useEffect, useRef, useState } from "react";

/** A button with a panel, which Escape or a click elsewhere closes. */
export function Menu({ label, children }: { label: string; children: ReactNode }) {
  const [open, setOpen] = useState(false);
  const menu = useRef<HTMLDivElement>(null);
  useEffect(() => {
    if (!open) return;
    const listening = new AbortController();
    const onKey = ({ key }: KeyboardEvent) => {
      if (key !== "Escape") return;
      setOpen(false);
      menu.current?.querySelector("button")?.focus();
    };
    addEventListener("keydown", onKey, listening);
    addEventListener("pointerdown", ({ target }) => setOpen(!!menu.current?.contains(target as Node)), listening);
    return () => listening.abort();
  }, [open]);
  return (
    <div className="menu" ref={menu}>
      <button type="button" aria-expanded={open} onClick={() => setOpen(!open)}>
        {label}
      </button>
      {open && <div className="panel">{children}</div>}
    </div>
  );
}
