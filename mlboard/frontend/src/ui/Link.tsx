import type { ComponentProps, MouseEvent } from "react";
import { href, navigate, type View } from "../lib/view";

export function Link({ to, ...props }: { to: View } & ComponentProps<"a">) {
  const follow = (event: MouseEvent) => {
    if (event.metaKey || event.ctrlKey || event.shiftKey) return;
    event.preventDefault();
    navigate(to);
  };
  return <a href={href(to)} onClick={follow} {...props} />;
}
