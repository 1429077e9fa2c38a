import react from "@vitejs/plugin-react";
import { defineConfig } from "vite";

export default defineConfig({
  base: "./", // so that the board also works under a proxy's path
  plugins: [react()],
  build: { outDir: "../static", emptyOutDir: true, target: ["chrome123", "firefox120", "safari17.5"] },
  server: { proxy: { "/api": { target: "http://127.0.0.1:8765", ws: true } } },
});
