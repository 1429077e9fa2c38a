// Each reads on both the light and the dark background.
const PALETTE = "6366f1 f59e0b 10b981 ec4899 0ea5e9 ef4444 a855f7 84cc16 14b8a6 b7791f 64748b f472b6".split(" ");

/** Past the palette, hues follow by the golden angle, so that no two lines share a colour. */
export function lineColor(index: number, opacity = 1) {
  if (index >= PALETTE.length) return `hsl(${(index * 137.5) % 360} 60% ${42 + 9 * (index % 3)}% / ${opacity})`;
  const alpha = Math.round(255 * opacity).toString(16);
  return `#${PALETTE[index]}${alpha.padStart(2, "0")}`;
}

/** Gives each score a quality from 0 for the worst to 1 for the best, by rank. */
export function qualities(scores: number[], higherIsBetter: boolean) {
  const order = [...new Set(scores)].sort((a, b) => (higherIsBetter ? a - b : b - a));
  const places = new Map(order.map((score, place) => [score, order.length > 1 ? place / (order.length - 1) : 1]));
  return (score: number) => places.get(score) ?? 0;
}

/** From the worst, 0, to the best, 1. */
export const qualityColor = (quality: number) =>
  `color-mix(in oklab, var(--best) ${Math.round(100 * quality)}%, var(--worst))`;

export const tint = (share: number) => `color-mix(in oklab, var(--fill) ${Math.round(100 * share)}%, var(--sunken))`;
