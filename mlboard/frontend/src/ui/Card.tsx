import type { ReactNode } from "react";

type Props = { title: string; hint?: ReactNode; tools?: ReactNode; className?: string; children: ReactNode };

export function Card({ title, hint, tools, className = "", children }: Props) {
  return (
    <section className={`card ${className}`} aria-label={title}>
      <header>
        <div>
          <h2>{title}</h2>
          {hint && <p className="hint">{hint}</p>}
        </div>
        {tools && <div className="tools">{tools}</div>}
      </header>
      {children}
    </section>
  );
}
