import { expect, test } from "vitest";
import { patched } from "./patch";

test("rows move, change and arrive, and the others stay the same objects", () => {
  const old = {
    rows: [
      { job: "a", curve: [1, 2] },
      { job: "b", curve: [] },
    ],
    constructor: 1,
  };
  const now = patched(old, { rows: [[1, 0, -1], { 1: { curve: [3, { 2: [null] }] }, 2: [{ job: "c" }] }] });
  expect(now).toEqual({ rows: [old.rows[1], { job: "a", curve: [1, 2, null] }, { job: "c" }], constructor: 1 });
  expect((now as typeof old).rows[0]).toBe(old.rows[1]);
});
