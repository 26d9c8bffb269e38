import react from "@vitejs/plugin-react";
import { defineConfig } from "vite";

export default defineConfig({
  // Relative to the page's <base>, so that the console also works under a path prefix.
  base: "./",
  plugins: [react()],
  resolve: { tsconfigPaths: true },
  build: {
    outDir: "../src/pilothouse/server/static",
    emptyOutDir: true,
    // The Content-Security-Policy allows no inlined fonts.
    assetsInlineLimit: 0,
    cssTarget: ["chrome123", "firefox125", "safari17.5"],
  },
  // `npm run dev` shows the data of a running `pilothouse serve`.
  server: {
    proxy: { "/api": { target: `http://127.0.0.1:${process.env.API_PORT ?? 7531}`, ws: true } },
  },
});
