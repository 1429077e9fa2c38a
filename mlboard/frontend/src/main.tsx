import { QueryClient, QueryClientProvider } from "@tanstack/react-query";
import { StrictMode } from "react";
import { createRoot } from "react-dom/client";
import { App } from "./shell/App";
import "./styles/base.css";
import "./styles/shell.css";
import "./styles/table.css";
import "./styles/charts.css";
import "./styles/pages.css";

// An answer holds for one version of a run, so it is never fetched again. A board on loopback needs no network.
const queries = { staleTime: Infinity, gcTime: 3000, retry: false, structuralSharing: false } as const;
const client = new QueryClient({ defaultOptions: { queries: { ...queries, networkMode: "always" } } });

createRoot(document.getElementById("root") as HTMLElement).render(
  <StrictMode>
    <QueryClientProvider client={client}>
      <App />
    </QueryClientProvider>
  </StrictMode>,
);
