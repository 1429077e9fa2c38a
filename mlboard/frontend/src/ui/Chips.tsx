import type { Params } from "../api/types";
import { valueText } from "../lib/format";

export const Chips = ({ params }: { params: Params }) => (
  <div className="chips">
    {Object.entries(params).map(([name, value]) => (
      <span className="chip" key={name}>
        {name} <b>{valueText(value)}</b>
      </span>
    ))}
  </div>
);
