import { expect, test } from "vitest";
import { graph } from "./graph";

test("a shared component occurs once, before all that use it", () => {
  const raw = { ref: "raw", node: { use: "data/digits" }, part: [] };
  const nodes = graph({ epochs: 2, extra: raw, data: { use: "data/open_set", source: raw, inliers: [7] } });
  expect(nodes.map(({ variant, depth, settings }) => [variant, depth, settings])).toEqual([
    ["open_set", 0, "inliers [7]"],
    ["digits", 1, ""],
  ]);
});
