import { valueText } from "../lib/format";

// The order in which a batch meets them. Other slots follow.
const STAGES = [
  "data",
  "validation",
  "preprocess",
  "sampler",
  "collator",
  "model",
  "loss",
  "trainer",
  "optimizer",
  "scheduler",
  "post_processors",
  "evaluator",
  "metrics",
];

/** A stage of the job or, `depth` steps before one, a component that it is built from. */
export type Node = { role: string; variant: string; settings: string; depth: number; row: number; inputs: Node[] };

const isRecord = (value: unknown): value is Record<string, unknown> => typeof value === "object" && value !== null;

const holdsNode = (value: unknown): boolean =>
  isRecord(value) && ("use" in value || Object.values(value).some(holdsNode));

/** A blueprint's dependency graph. A shared component occurs once. */
export function graph(blueprint: Record<string, unknown>): Node[] {
  const nodes: Node[] = [];
  const shared = new Map<unknown, Node[]>();
  let rows = 0;

  function find(value: unknown, role: string): Node[] {
    if (!isRecord(value)) return [];
    if ("ref" in value && "node" in value) {
      const found = shared.get(value.ref) ?? find(value.node, String(value.ref));
      shared.set(value.ref, found);
      return found;
    }
    if (!("use" in value))
      return Object.entries(value).flatMap(([key, item]) => find(item, Array.isArray(value) ? role : key));
    const { use, ...fields } = value;
    const plain = Object.entries(fields).filter(([, item]) => item !== null && !holdsNode(item));
    const settings = plain.map(([key, item]) => `${key} ${valueText(item)}`).join(", ");
    const node: Node = { role, variant: String(use).replace(/.*\//, ""), settings, depth: 0, row: 0, inputs: [] };
    nodes.push(node);
    const firstRow = rows;
    node.inputs = [...new Set(Object.entries(fields).flatMap(([key, item]) => find(item, key)))];
    rows = Math.max(rows, firstRow + 1);
    node.row = (firstRow + rows - 1) / 2;
    return [node];
  }

  function deepen(node: Node) {
    for (const input of node.inputs.filter(({ depth }) => depth <= node.depth)) {
      input.depth = node.depth + 1;
      deepen(input);
    }
  }

  const slots = new Set([...STAGES, ...Object.keys(blueprint)]);
  for (const slot of slots) find(blueprint[slot], slot).forEach(deepen);
  return nodes;
}
