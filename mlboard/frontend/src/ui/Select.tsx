type Props = {
  label: string;
  value: string;
  /** Each is a value, or a value and its text. */
  options: (string | [string, string])[];
  onChange: (value: string) => void;
};

export function Select({ label, value, options, onChange }: Props) {
  const pairs = options.map((option) => (typeof option === "string" ? [option, option] : option));
  return (
    <label className="field">
      <span>{label}</span>
      <select aria-label={label} value={value} onChange={(event) => onChange(event.target.value)}>
        {pairs.map(([key, text]) => (
          <option key={key} value={key}>
            {text}
          </option>
        ))}
      </select>
    </label>
  );
}
