import type { ReactNode } from "react";
import { type Answer, ApiError } from "../api/useApi";

export function Empty({ title, children }: { title: string; children?: ReactNode }) {
  return (
    <div className="empty">
      <strong>{title}</strong>
      {children && <p>{children}</p>}
    </div>
  );
}

/** What stands in for an answer that is not there. */
export function Pending({ answer: { error }, hint }: { answer: Answer<unknown>; hint?: string }) {
  if (error instanceof ApiError) return <Empty title={error.message}>{error.status === 404 && hint}</Empty>;
  if (error) return <Empty title="The board cannot be reached.">This loads as soon as it is back.</Empty>;
  return (
    <output className="empty loading">
      <span className="spinner" />
      Loading…
    </output>
  );
}
