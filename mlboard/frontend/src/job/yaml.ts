const isNested = (value: unknown): value is object =>
  typeof value === "object" &&
  value !== null &&
  (Array.isArray(value) ? value.some((item) => typeof item === "object" && item) : Object.keys(value).length > 0);

function scalar(value: unknown): string {
  if (Array.isArray(value)) return `[${value.map(scalar).join(", ")}]`;
  const bare =
    typeof value === "string" && /^[a-z_/][\w./-]*$/i.test(value) && !/^(true|false|null|yes|no|on|off)$/i.test(value);
  return bare ? value : JSON.stringify(value);
}

function lines(value: unknown): string[] {
  if (!isNested(value)) return [scalar(value)];
  if (Array.isArray(value)) return value.flatMap((item) => lines(item).map((line, at) => (at ? "  " : "- ") + line));
  return Object.entries(value).flatMap(([key, item]) =>
    isNested(item)
      ? [`${scalar(key)}:`, ...lines(item).map((line) => `  ${line}`)]
      : [`${scalar(key)}: ${scalar(item)}`],
  );
}

export const toYaml = (value: unknown) => lines(value).join("\n");
