import type { Params } from "../api/types";
import { extent } from "../lib/lists";
import { useWidth } from "../lib/observe";
import { Card } from "../ui/Card";
import { graph, type Node } from "./graph";

const [HEIGHT, ROW, GAP] = [56, 70, 32];
const [NARROWEST, WIDEST] = [150, 440];

export function Pipeline({ blueprint }: { blueprint: Params }) {
  const nodes = graph(blueprint);
  const [frame, room] = useWidth();
  if (!nodes.length) return null;
  const deepest = extent(nodes.map(({ depth }) => depth))[1];
  const width = Math.max(NARROWEST, Math.min(WIDEST, Math.floor((room + GAP) / (deepest + 1)) - GAP));
  const left = ({ depth }: Node) => (deepest - depth) * (width + GAP);
  const edge = (from: Node, to: Node) => {
    const [x1, y1, x2, y2] = [left(from) + width, from.row * ROW + HEIGHT / 2, left(to), to.row * ROW + HEIGHT / 2];
    return `M${x1} ${y1}C${(x1 + x2) / 2} ${y1} ${(x1 + x2) / 2} ${y2} ${x2} ${y2}`;
  };
  const stages = nodes.filter(({ depth }) => depth === 0);
  const arrow = (to: Node, index: number) =>
    `M${left(to) + width / 2} ${stages[index].row * ROW + HEIGHT}V${to.row * ROW - 1}m-4 -5l4 5l4 -5`;
  const size = {
    width: deepest * (width + GAP) + width,
    height: extent(nodes.map(({ row }) => row))[1] * ROW + HEIGHT,
  };
  return (
    <Card
      title="Pipeline"
      className={deepest ? "whole" : ""}
      hint="The job's stages from the top down. What a stage is built from stands to its left."
    >
      <div className="inset scroll" ref={frame}>
        <div className="pipeline" style={size}>
          <svg {...size} aria-hidden="true">
            <path className="axis" d={nodes.flatMap((to) => to.inputs.map((from) => edge(from, to))).join("")} />
            <path className="flow" d={stages.slice(1).map(arrow).join("")} />
          </svg>
          {nodes.map((node) => (
            <div
              key={`${node.depth} ${node.row}`}
              title={node.settings}
              style={{ left: left(node), top: node.row * ROW, width, height: HEIGHT }}
            >
              <p>
                {node.role} <b>{node.variant}</b>
              </p>
              {node.settings && <p className="hint">{node.settings}</p>}
            </div>
          ))}
        </div>
      </div>
    </Card>
  );
}
