import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { use, useState } from "react";
import { type Moment, MomentContext } from "./live";

export class ApiError extends Error {
  constructor(
    message: string,
    readonly status: number,
  ) {
    super(message);
  }
}

export type Answer<T> = { data?: T; error: Error | null };

/** The address of `path`, which may have a query, within the shown run and at the shown moment. */
export function apiUrl({ run, at }: Moment, path: string) {
  const moment = at ? `${path.includes("?") ? "&" : "?"}${new URLSearchParams({ at })}` : "";
  return `api/runs${run ? `/${encodeURIComponent(run)}` : ""}${path}${moment}`;
}

async function request<T>(url: string, body?: string): Promise<T> {
  const response = await fetch(
    url,
    body ? { method: "POST", body, headers: { "Content-Type": "application/json" } } : {},
  );
  if (response.ok) return response.json();
  const isJson = response.headers.get("Content-Type") === "application/json";
  const detail = isJson ? (await response.json()).detail : await response.text();
  throw new ApiError(Array.isArray(detail) ? `${detail[0].loc.at(-1)}: ${detail[0].msg}` : detail, response.status);
}

/** An answer that follows the run. The last one stays while the next loads, and while the board is unreachable. */
export function useApi<T>(path: string, query?: object, enabled = true): Answer<T> {
  const moment = use(MomentContext);
  const url = apiUrl(moment, path);
  const body = query && JSON.stringify(query);
  const { data, error, isPlaceholderData } = useQuery({
    queryKey: [url, body, moment.version],
    queryFn: () => request<T>(url, body),
    enabled: enabled && moment.version !== undefined,
    placeholderData: keepPreviousData,
  });
  const question = `${url} ${body}`;
  const [last, setLast] = useState<{ question: string; data: T }>();
  if (data && !isPlaceholderData && data !== last?.data) setLast({ question, data });
  if (error && !(error instanceof ApiError) && last?.question === question) return { data: last.data, error: null };
  return { data, error };
}
