const PATIENCE_MS = 5000;

const scrollers = () => [...document.querySelectorAll("main, .data-table")];

export const scrollPositions = () => scrollers().map(({ scrollTop }) => scrollTop);

/** The page loads after Back, so this tries again until it is tall enough, or the user takes over. */
export function restoreScroll(positions: number[]) {
  const deadline = performance.now() + PATIENCE_MS;
  const takenOver = new AbortController();
  for (const type of ["wheel", "pointerdown", "keydown"]) addEventListener(type, () => takenOver.abort(), takenOver);
  const attempt = () => {
    if (takenOver.signal.aborted) return;
    for (const [index, element] of scrollers().entries()) element.scrollTop = positions[index] ?? 0;
    const now = scrollPositions();
    const reached = positions.every((top, index) => Math.abs(top - now[index]) < 1);
    if (reached || performance.now() > deadline) takenOver.abort();
    else requestAnimationFrame(attempt);
  };
  requestAnimationFrame(attempt);
}
