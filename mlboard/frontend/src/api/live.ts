import { useIsFetching } from "@tanstack/react-query";
import { createContext, useEffect, useRef, useState } from "react";

/** What all panels show together: one version of a run, now or after `at` events. */
export type Moment = { run?: string; version?: string; at?: string };

export const MomentContext = createContext<Moment>({});

const RETRY_MS = 1000;
const REST = 3; // times as long as the last update took
const LONGEST_REST_MS = 10_000;

/** A moment that moves on only with `what`, or with a new connection, for answers that are costly and rarely change. */
export const untilChanged = (moment: Moment, what: unknown): Moment => ({
  ...moment,
  version: `${moment.version?.split("-")[0]} ${JSON.stringify(what)}`,
});

/** Why the board wants a token, if it does. A websocket that fails does not tell. */
async function refusal() {
  const response = await fetch("api/watchers").catch(() => undefined);
  return response?.status === 401 ? response.text() : undefined;
}

/** Follows the board's changes. The version changes with the run, and with each new connection. */
export function useWatch(run?: string) {
  const [state, setState] = useState<{ version?: string; connected: boolean; locked?: string }>({ connected: true });
  useEffect(() => {
    let socket: WebSocket;
    let timer: number;
    const connect = () => {
      const url = new URL(run ? `api/watch?${new URLSearchParams({ run })}` : "api/watch", location.href);
      url.protocol = url.protocol.replace("http", "ws");
      const opened = Date.now();
      socket = new WebSocket(url);
      socket.onmessage = ({ data }) => setState({ version: `${opened}-${data}`, connected: true });
      socket.onclose = () => {
        setState((state) => ({ ...state, version: state.version ?? "offline", connected: false }));
        refusal().then((locked) => setState((state) => (state.connected ? state : { ...state, locked })));
        timer = setTimeout(connect, RETRY_MS);
      };
    };
    connect();
    return () => {
      clearTimeout(timer);
      socket.onclose = null;
      socket.close();
    };
  }, [run]);
  return state;
}

/** Moves on to the wanted moment once the last one has loaded. Live updates rest in between, to leave time for training. */
export function useMoment({ run, version, at }: Moment): Moment {
  const [moment, setMoment] = useState<Moment>({ run, at });
  const busy = useIsFetching() > 0;
  const restUntil = useRef(0);
  useEffect(() => {
    if (!busy) return;
    const began = performance.now();
    return () => {
      const now = performance.now();
      restUntil.current = now + Math.min(LONGEST_REST_MS, REST * (now - began));
    };
  }, [busy]);
  useEffect(() => {
    if (busy || (moment.version === version && moment.at === at)) return;
    const rest = moment.at === at ? restUntil.current - performance.now() : 0;
    const timer = setTimeout(() => setMoment({ run, version, at }), rest);
    return () => clearTimeout(timer);
  }, [run, version, at, busy, moment]);
  return moment;
}
