import type { Run } from "../api/types";
import { clock } from "../lib/format";
import { Card } from "../ui/Card";

export function Notes({ notes }: { notes: Run["notes"] }) {
  if (!notes.length) return null;
  return (
    <Card title="Notes from the run">
      <pre>{notes.map(({ time, text }) => `${clock(time)}  ${text}`).join("\n")}</pre>
    </Card>
  );
}
