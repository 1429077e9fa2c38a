import type { Analysis } from "../api/types";

/** The score that the charts compare, in words. */
export const basis = ({ metric, epoch, provisional }: Analysis) =>
  `${provisional ? "provisional " : ""}${metric}${epoch ? ` after epoch ${epoch}` : ""}`;
