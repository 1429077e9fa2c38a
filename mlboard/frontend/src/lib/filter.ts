import { type Column, plainText } from "./columns";
import { valueText } from "./format";

type Test<Row> = (row: Row) => boolean;

const QUOTED = /("[^"]*"?)/;
const TERM = /^("[^"]*"|[^"]+?)(>=|<=|!=|==|=|>|<)(.*)$/;

const unquoted = (text: string) => text.replaceAll('"', "");

/** Spaces around an operator or a separator mean nothing, except within quotes. */
function termsOf(filter: string) {
  const parts = filter.toLowerCase().split(QUOTED);
  const tight = parts.map((part, index) => (index % 2 ? part : part.replace(/\s*([<>!=]=|[=<>,|])\s*/g, "$1")));
  return tight.join("").match(/(?:[^\s"]|"[^"]*"?)+/g) ?? [];
}

/** Rows that pass every term: `lr>=0.01`, `status=failed`, `activation=relu|tanh`, or a word from any cell. */
export function filtered<Row>(rows: Row[], columns: Column<Row>[], filter = ""): { rows: Row[]; problem?: string } {
  const tests: Test<Row>[] = [];
  for (const term of termsOf(filter)) {
    const test = compile(term, columns);
    if (typeof test === "string") return { rows: [], problem: test };
    tests.push(test);
  }
  return { rows: tests.length ? rows.filter((row) => tests.every((test) => test(row))) : rows };
}

/** The term that keeps the rows with one value. */
export const termFor = (name: string, value: unknown) =>
  `"${name}"="${unquoted(typeof value === "number" ? String(value) : valueText(value ?? undefined))}"`.replace(
    /"([\w./+-]+)"/g,
    "$1",
  );

function compile<Row>(term: string, columns: Column<Row>[]): Test<Row> | string {
  const [, written, operator, wanted] = term.match(TERM) ?? [];
  if (!written) return (row) => columns.some((column) => contains(column, row, unquoted(term)));
  const name = unquoted(written);
  const exact = columns.filter(({ id }) => id.toLowerCase() === name);
  const found = exact.length ? exact : columns.filter(({ id }) => id.toLowerCase().split(/[./]/).at(-1) === name);
  if (!found.length) return `There is no column “${name}”.`;
  if (found.length > 1) return `“${name}” could be ${found[0].id} or ${found[1].id}.`;
  const [column] = found;
  if (wanted === "") return () => true; // still being typed
  if (["=", "==", "!="].includes(operator)) {
    const choices = (wanted.match(/(?:[^|"]|"[^"]*"?)+/g) ?? []).map(unquoted);
    return (row) => choices.some((choice) => equals(column, row, choice)) === (operator !== "!=");
  }
  const limit = numberOf(unquoted(wanted));
  if (Number.isNaN(limit)) return `“${wanted}” is not a number.`;
  return (row) => {
    const actual = column.value(row);
    if (typeof actual !== "number") return false;
    if (equals(column, row, String(limit))) return operator.endsWith("=");
    return operator.startsWith(">") ? actual > limit : actual < limit;
  };
}

const numberOf = (text: string) => (text.endsWith("%") ? Number(text.slice(0, -1)) / 100 : Number(text || NaN));

/** A cell's value in full, and as the table shows it. */
function spellings<Row>({ value, texts }: Column<Row>, row: Row) {
  const found = value(row);
  return [plainText(found), valueText(found ?? undefined), ...(texts?.(row) ?? [])].map((text) => text.toLowerCase());
}

function equals<Row>(column: Column<Row>, row: Row, wanted: string) {
  const isNumber = typeof column.value(row) === "number";
  return spellings(column, row).some((text) => text === wanted || (isNumber && Number(text) === numberOf(wanted)));
}

/** A number such as 1e-4 stands for its value, and is also looked for as text. */
const contains = <Row>(column: Column<Row>, row: Row, wanted: string) =>
  spellings(column, row).some((text) => text.includes(wanted) || (text !== "" && Number(text) === Number(wanted)));
