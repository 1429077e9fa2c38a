import { expect, test } from "vitest";
import { viewFromFile } from "./viewFile";

test("a view of format 1 opens", () => {
  expect(viewFromFile('{"mlboard_view": 1, "view": {"page": "curves", "log": 1}}')).toEqual({
    page: "curves",
    log: "1",
  });
});

test.each(["", "null", "epochs: 3", '{"view": {}}'])("%j is refused", (text) => {
  expect(() => viewFromFile(text)).toThrow("not a saved view");
});

test("a newer format is refused", () => {
  expect(() => viewFromFile('{"mlboard_view": 2, "view": {}}')).toThrow("newer");
});
