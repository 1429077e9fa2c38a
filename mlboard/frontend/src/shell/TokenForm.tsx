import { type FormEvent, useState } from "react";

/** The board answers a right token with a cookie, which the page's requests and websockets then carry. */
export function TokenForm({ refusal }: { refusal: string }) {
  const stale = refusal.includes("has changed") ? "The token is wrong, or has changed." : "";
  const [problem, setProblem] = useState(stale);
  const [token, setToken] = useState("");
  const submit = async (event: FormEvent) => {
    event.preventDefault();
    const headers = { Authorization: `Bearer ${token.trim()}` };
    const response = await fetch("./", { method: "POST", headers }).catch(() => undefined);
    if (!response?.ok) return setProblem("That is not this board's token.");
    const address = new URL(location.href);
    address.searchParams.delete("token");
    location.replace(address);
  };
  return (
    <form className="card token" onSubmit={submit}>
      <h1>This board needs its token</h1>
      <p className="hint">It is the value of MLBOARD_TOKEN where the board runs, or in the link that it printed.</p>
      <input type="password" aria-label="Token" value={token} onChange={({ target }) => setToken(target.value)} />
      <button type="submit" className="primary">
        Open the board
      </button>
      {problem && <output className="problem">{problem}</output>}
    </form>
  );
}
