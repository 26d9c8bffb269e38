import { state } from "@mermaid-js/diagram-state";
import mermaid from "mermaid/slim";

const ready = mermaid.registerPlugins([state]);

/** A standalone SVG document. Mermaid lays it out without touching the page. */
export async function render(diagram: string): Promise<string> {
  await ready;
  return (await mermaid.render("flow", diagram)).svg;
}
