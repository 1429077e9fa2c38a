import { Component, type ReactNode } from "react";
import { Empty } from "../ui/States";

/** A page that cannot be drawn says so, and leaves the others within reach. */
export class Boundary extends Component<{ children: ReactNode }, { error?: Error }> {
  state: { error?: Error } = {};

  static getDerivedStateFromError = (error: Error) => ({ error });

  componentDidCatch(error: Error) {
    reportError(error);
  }

  render() {
    const { error } = this.state;
    return error ? <Empty title="This page could not be drawn.">{error.message}</Empty> : this.props.children;
  }
}
