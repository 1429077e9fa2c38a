import { type ReactNode, useRef } from "react";
import { saveFile } from "../lib/save";
import { toSvg } from "../lib/svg";

type Props = {
  title: string;
  hint?: ReactNode;
  tools?: ReactNode;
  /** It holds a chart, which can be saved. */
  chart?: boolean;
  className?: string;
  /** The width at which nothing in it is cut off. */
  width?: number;
  children: ReactNode;
};

export function Card({ title, hint, tools, chart, className = "", width, children }: Props) {
  const card = useRef<HTMLElement>(null);
  const save = () => card.current && saveFile(`${title.replace(/[^\p{L}\p{N}]+/gu, "-")}.svg`, toSvg(card.current));
  return (
    <section className={`card ${className}`} aria-label={title} ref={card} style={{ flexBasis: width }}>
      <header>
        <div>
          <h2>{title}</h2>
          {hint && <p className="hint">{hint}</p>}
        </div>
        {(tools || chart) && (
          <div className="tools">
            {tools}
            {chart && (
              <button type="button" className="quiet" aria-label="Save as SVG" title="Save as SVG" onClick={save}>
                SVG
              </button>
            )}
          </div>
        )}
      </header>
      {children}
    </section>
  );
}
