import { useLayoutEffect, useState } from "react";

const KEY = "mlboard-theme";

/** The theme is the reader's own, so it is kept in the browser and not in the link. */
export function ThemeButton() {
  const [chosen, setChosen] = useState(() => localStorage.getItem(KEY));
  useLayoutEffect(() => {
    if (!chosen) return;
    document.documentElement.style.colorScheme = chosen;
    localStorage.setItem(KEY, chosen);
  }, [chosen]);
  const dark = chosen ? chosen === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  return (
    <button type="button" className="icon" title="Light or dark" onClick={() => setChosen(dark ? "light" : "dark")}>
      <svg viewBox="0 0 16 16" role="img" aria-label="Light or dark">
        <circle cx="8" cy="8" r="6" fill="none" stroke="currentColor" strokeWidth="1.5" />
        <path d="M8 2a6 6 0 0 1 0 12z" />
      </svg>
    </button>
  );
}
