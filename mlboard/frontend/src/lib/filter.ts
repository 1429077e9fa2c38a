import { type Column, plainText } from "./columns";

type Test<Row> = (row: Row) => boolean;

const TERM = /^(.+?)(>=|<=|!=|=|>|<)(.*)$/;

/** Rows that pass every term: `lr>=0.01`, `status=failed`, `activation=relu|tanh`, or a word from any cell. */
export function filtered<Row>(rows: Row[], columns: Column<Row>[], filter = ""): { rows: Row[]; problem?: string } {
  const terms = filter.replace(/\s*(>=|<=|!=|=|>|<|,|\|)\s*/g, "$1").match(/(?:[^\s"]|"[^"]*")+/g) ?? [];
  const tests: Test<Row>[] = [];
  for (const term of terms) {
    const test = compile(term.replaceAll('"', "").toLowerCase(), columns);
    if (typeof test === "string") return { rows: [], problem: test };
    tests.push(test);
  }
  return { rows: tests.length ? rows.filter((row) => tests.every((test) => test(row))) : rows };
}

function compile<Row>(term: string, columns: Column<Row>[]): Test<Row> | string {
  const [, name, operator, wanted] = term.match(TERM) ?? [];
  if (!name) return (row) => columns.some(({ value }) => plainText(value(row)).toLowerCase().includes(term));
  const exact = columns.filter(({ id }) => id.toLowerCase() === name);
  const found = exact.length ? exact : columns.filter(({ id }) => id.toLowerCase().split(/[./]/).at(-1) === name);
  if (!found.length) return `There is no column “${name}”.`;
  if (found.length > 1) return `“${name}” could be ${found[0].id} or ${found[1].id}.`;
  const { value } = found[0];
  if (wanted === "") return () => true; // still being typed
  if (operator.endsWith("=") && operator !== ">=" && operator !== "<=") {
    const choices = wanted.split("|");
    return (row) => choices.some((choice) => equals(value(row), choice)) === (operator === "=");
  }
  const limit = Number(wanted);
  if (Number.isNaN(limit)) return `“${wanted}” is not a number.`;
  return (row) => {
    const actual = value(row);
    if (typeof actual !== "number") return false;
    return actual === limit ? operator.endsWith("=") : operator.startsWith(">") ? actual > limit : actual < limit;
  };
}

const equals = (value: unknown, text: string) =>
  (text !== "" && value === Number(text)) || plainText(value).toLowerCase() === text;
