import { state } from "@mermaid-js/diagram-state";
import mermaid from "mermaid/slim";

mermaid.initialize({
  theme: "neutral",
  look: "classic",
  themeVariables: { fontSize: "13px" },
  state: { wrappingWidth: 300, rankSpacing: 28, nodeSpacing: 24 },
});
const ready = mermaid.registerPlugins([state]);

/** A standalone SVG document. Mermaid lays it out without touching the page. */
export async function render(diagram: string): Promise<string> {
  await ready;
  return (await mermaid.render("flow", diagram)).svg;
}
