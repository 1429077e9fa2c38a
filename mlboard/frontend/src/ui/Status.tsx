export const Status = ({ status }: { status: string }) => (
  <span className="status" data-status={status}>
    {status}
  </span>
);

export const Progress = ({ value, status }: { value: number; status: string }) => (
  <progress value={value} max={1} data-status={status} aria-label="Progress" />
);
