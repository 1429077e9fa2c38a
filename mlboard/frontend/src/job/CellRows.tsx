import { useState } from "react";
import type { CellRows as Rows, SplitReport } from "../api/types";
import { useApi } from "../api/useApi";
import { count } from "../lib/format";
import { setView } from "../lib/view";
import { Card } from "../ui/Card";
import { Pending } from "../ui/States";
import { RowTable } from "./RowTable";

type Props = { path: string; report: SplitReport; actual: number; predicted: number };

export function CellRows({ path, report: { split, labels }, actual, predicted }: Props) {
  const [limit, setLimit] = useState(200);
  const query = `${new URLSearchParams({ split })}&actual=${actual}&predicted=${predicted}&limit=${limit}`;
  const answer = useApi<Rows>(`${path}/rows?${query}`);
  const { total = 0, row, confidence, of_actual, score } = answer.data ?? {};
  const tools = (
    <>
      {total > limit && (
        <button type="button" onClick={() => setLimit(limit * 5)}>
          Show more
        </button>
      )}
      <button type="button" aria-label="Close" onClick={() => setView({ wrong: "" })}>
        ×
      </button>
    </>
  );
  const columns = { [`p(${labels[predicted]})`]: confidence, [`p(${labels[actual]})`]: of_actual, score };
  return (
    <Card
      title="The cell's rows"
      hint={`${count(total, "row")} of ${labels[actual]}, predicted as ${labels[predicted]}, most confident first.`}
      tools={tools}
    >
      {row ? <RowTable rows={row} columns={columns} /> : <Pending answer={answer} />}
    </Card>
  );
}
