import type { ReactNode } from "react";
import { Link } from "../ui/Link";
import logo from "./logo.svg";
import { ThemeButton } from "./ThemeButton";
import { ViewMenu } from "./ViewMenu";

export const TopBar = ({ children }: { children?: ReactNode }) => (
  <header className="top">
    <Link to={{}} className="brand" title="All runs">
      <img src={logo} alt="" width={22} height={22} />
      MLboard
    </Link>
    {children}
    <div className="tools">
      <ViewMenu />
      <ThemeButton />
    </div>
  </header>
);
