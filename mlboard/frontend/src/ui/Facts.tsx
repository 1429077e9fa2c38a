import { Fragment } from "react";
import { valueText } from "../lib/format";

export const Facts = ({ facts }: { facts: object }) => (
  <dl className="facts">
    {Object.entries(facts)
      .filter(([, value]) => value != null && valueText(value) !== "[]")
      .map(([name, value]) => (
        <Fragment key={name}>
          <dt>{name}</dt>
          <dd>{valueText(value)}</dd>
        </Fragment>
      ))}
  </dl>
);
