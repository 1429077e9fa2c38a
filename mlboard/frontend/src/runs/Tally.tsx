const ORDER = ["done", "stopped early", "running", "queued", "interrupted", "dropped", "diverged", "failed"];

export const Tally = ({ counts }: { counts: Record<string, number> }) => (
  <span className="tally">
    {ORDER.filter((status) => counts[status]).map((status) => (
      <span key={status} data-status={status}>
        {counts[status].toLocaleString("en")} {status}
      </span>
    ))}
  </span>
);
