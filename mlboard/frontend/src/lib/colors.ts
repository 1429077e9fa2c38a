// Each reads on both the light and the dark background.
const PALETTE = "6366f1 f59e0b 10b981 ec4899 0ea5e9 ef4444 a855f7 84cc16 14b8a6 b7791f 64748b f472b6".split(" ");

export const lineColor = (index: number) => `#${PALETTE[index % PALETTE.length]}`;

/** From the worst, 0, to the best, 1. */
export const qualityColor = (quality: number) =>
  `color-mix(in oklab, var(--best) ${Math.round(100 * quality)}%, var(--worst))`;

export const tint = (share: number) => `color-mix(in oklab, var(--fill) ${Math.round(100 * share)}%, var(--sunken))`;
