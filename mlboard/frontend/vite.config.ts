import { readFileSync } from "node:fs";
import react from "@vitejs/plugin-react";
import { defineConfig, type Plugin } from "vite";

// Vite collects the licences of bundled code, but not those of fonts.
const fontLicence: Plugin = {
  name: "font-licence",
  generateBundle() {
    const source = readFileSync(new URL("node_modules/@fontsource-variable/inter/LICENSE", import.meta.url));
    this.emitFile({ type: "asset", fileName: "licence-of-inter.txt", source });
  },
};

export default defineConfig({
  base: "./", // so that the board also works under a proxy's path
  plugins: [react(), fontLicence],
  build: {
    outDir: "../static",
    emptyOutDir: true,
    target: ["chrome123", "firefox120", "safari17.5"],
    license: { fileName: "licences.md" },
  },
  server: { proxy: { "/api": { target: "http://127.0.0.1:8765", ws: true } } },
});
