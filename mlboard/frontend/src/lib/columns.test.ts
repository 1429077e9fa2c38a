import { expect, test } from "vitest";
import { type Column, sorted, toCsv } from "./columns";
import { filtered, termFor } from "./filter";
import { joinList, splitList } from "./lists";

type Row = Record<string, unknown>;
const columns = (...ids: string[]) => ids.map((id): Column<Row> => ({ id, width: 0, value: (row) => row[id] }));

test("NaN and missing values sort last in both directions", () => {
  const rows = [NaN, 1, undefined, Infinity, -Infinity, 0, Infinity].map((a) => ({ a }));
  const order = (sort: string) => sorted<Row>(rows, columns("a"), sort).map(({ a }) => a);
  expect(order("a")).toEqual([-Infinity, 0, 1, Infinity, Infinity, NaN, undefined]);
  expect(order("-a")).toEqual([Infinity, Infinity, 1, 0, -Infinity, NaN, undefined]);
});

test("lists sort by their numbers", () => {
  expect(sorted<Row>([{ a: [128] }, { a: [16] }], columns("a"), "a")).toEqual([{ a: [16] }, { a: [128] }]);
});

test("CSV quotes separators, disarms formulas and leaves negative numbers alone", () => {
  const rows = [{ a: 'x,"y"' }, { a: "@SUM(A1)" }, { a: -1 }];
  expect(toCsv<Row>(rows, columns("a"))).toBe('a\r\n"x,""y"""\r\n\'@SUM(A1)\r\n-1\r\n');
});

const jobs: Row[] = [
  { "optimizer.lr": 0.001, hidden: [64, 32], name: "a b", "val/loss": NaN },
  { "optimizer.lr": 0.01, hidden: [64], name: "Tanh", "val/loss": 1 },
];
const jobColumns = columns("optimizer.lr", "hidden", "name", "val/loss", "test/loss");

test.each([
  ["lr=1e-3", [0]],
  ["lr >= 0.01", [1]],
  ["lr!=0.01", [0]],
  ["lr=0.01|0.001 tanh", [1]],
  ["hidden=[64, 32]", [0]],
  ['name="a b"', [0]],
  ["val/loss<5", [1]],
  ["lr>", [0, 1]],
])("the filter %s", (filter, kept) => {
  expect(filtered(jobs, jobColumns, filter).rows).toEqual(kept.map((index) => jobs[index]));
});

const shown: Row[] = [
  { lr: 0.021544346900318832, note: "a, b" },
  { lr: 0.0001, note: "x == 3" },
  { lr: 0.01, note: undefined },
];

test.each([
  ["lr=0.0215443", [0]],
  ["lr<=0.0215443", [0, 1, 2]],
  ["1e-4", [1]],
  ["0.0001", [1]],
  ['"a, b"', [0]],
  ['"x == 3"', [1]],
  ['note="x == 3"|"a, b"', [0, 1]],
  ["lr==0.01", [2]],
  [termFor("note", null), [2]],
  [termFor("note", "a, b"), [0]],
])("the filter %s finds values as they are shown", (filter, kept) => {
  expect(filtered(shown, columns("lr", "note"), filter).rows).toEqual(kept.map((index) => shown[index]));
});

test("a filter that cannot be read says why", () => {
  expect(filtered(jobs, jobColumns, "loss<1").problem).toMatch("val/loss or test/loss");
  expect(filtered(jobs, jobColumns, "rate<1").problem).toMatch("no column");
  expect(filtered(jobs, jobColumns, "lr<low").problem).toMatch("not a number");
});

test("lists survive the URL", () => {
  const items = ["hidden=[64, 32]", "50%2C"];
  expect(splitList(joinList(items))).toEqual(items);
});
