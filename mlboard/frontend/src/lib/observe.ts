import { useCallback, useState } from "react";

/** A ref, and the width of its element. */
export function useWidth() {
  const [width, setWidth] = useState(0);
  const ref = useCallback((element: HTMLDivElement) => {
    const observer = new ResizeObserver(([entry]) => setWidth(Math.floor(entry.contentRect.width)));
    observer.observe(element);
    return () => observer.disconnect();
  }, []);
  return [ref, width] as const;
}

/** A ref, and whether its element is on screen or nearly so. */
export function useVisible() {
  const [visible, setVisible] = useState(false);
  const ref = useCallback((element: HTMLDivElement) => {
    const seen = (entries: IntersectionObserverEntry[]) => setVisible(entries[entries.length - 1].isIntersecting);
    const observer = new IntersectionObserver(seen, { root: element.closest("main"), rootMargin: "400px" });
    observer.observe(element);
    return () => observer.disconnect();
  }, []);
  return [ref, visible] as const;
}
