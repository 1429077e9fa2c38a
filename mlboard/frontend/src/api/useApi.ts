import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { use, useState } from "react";
import { type Moment, MomentContext } from "./live";
import { type Patch, patched } from "./patch";

export class ApiError extends Error {
  constructor(
    message: string,
    readonly status: number,
  ) {
    super(message);
  }
}

export type Answer<T> = { data?: T; error: Error | null };

/**
 * The address of `path`, which may have a query, within the shown run and at the shown moment. A path that starts with
 * `api/` is of no run.
 */
export function apiUrl({ run, at }: Moment, path: string) {
  if (path.startsWith("api/")) return path;
  const moment = at ? `${path.includes("?") ? "&" : "?"}${new URLSearchParams({ at })}` : "";
  return `api/runs${run ? `/${encodeURIComponent(run)}` : ""}${path}${moment}`;
}

/** A query in which one name is repeated. */
export const repeated = (name: string, values: string[]) => new URLSearchParams(values.map((value) => [name, value]));

const REMEMBERED = 40;
/** The last answer to each question, oldest first. The board then sends only what has changed. */
const answers = new Map<string, { name: string; data: unknown }>();

async function request<T>(url: string, body?: string): Promise<T> {
  const question = `${url} ${body}`;
  const before = answers.get(question);
  const headers = { "Content-Type": "application/json", "MLboard-Since": before?.name ?? "none" };
  const response = await fetch(url, { method: body ? "POST" : "GET", body, headers });
  if (response.ok) {
    const content: Patch = await response.json();
    const data = response.headers.has("MLboard-Patches") ? patched(before?.data, content) : content;
    answers.delete(question);
    answers.set(question, { name: response.headers.get("MLboard-Answer") ?? "none", data });
    for (const oldest of [...answers.keys()].slice(0, -REMEMBERED)) answers.delete(oldest);
    return data as T;
  }
  const isJson = response.headers.get("Content-Type") === "application/json";
  const detail = isJson ? (await response.json()).detail : await response.text();
  throw new ApiError(detail, response.status);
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
