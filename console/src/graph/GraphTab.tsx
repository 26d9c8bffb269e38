import "./graph.css";

import { Sparkle, Wrench } from "lucide-react";
import { setParams, useAddress } from "@/lib/router";
import { Button, Segmented } from "@/ui";
import { useSession } from "@/workspace/context";
import { CallGraph } from "./CallGraph";
import { Sequence } from "./Sequence";

const MODES = [
  ["graph", "Who called whom"],
  ["sequence", "Sequence"],
] as const;

export default function GraphTab() {
  const { params } = useAddress();
  const mode = params.get("graph") === "sequence" ? "sequence" : "graph";
  // With few agents there is room for what they use, and little to see without it.
  const few = useSession().agents.length <= 2;
  const shown = (name: string, usually: boolean) =>
    params.has(name) ? params.get(name) === "on" : usually;
  const tools = shown("tools", few || mode === "sequence");
  const models = shown("models", few);
  const toggle = (name: string, on: boolean) => ({
    variant: "quiet" as const,
    "aria-pressed": on,
    onClick: () => setParams({ [name]: on ? "off" : "on" }),
  });
  return (
    <>
      <div className="toolbar">
        <Segmented
          label="Show"
          options={MODES}
          value={mode}
          onChange={(graph) => setParams({ graph: graph === "graph" ? null : graph })}
        />
        <span className="grow" />
        {mode === "graph" && (
          <Button icon={Sparkle} {...toggle("models", models)}>
            Models
          </Button>
        )}
        <Button icon={Wrench} {...toggle("tools", tools)}>
          Tools
        </Button>
      </div>
      {mode === "graph" ? (
        <CallGraph tools={tools} models={models} />
      ) : (
        <Sequence key={String(tools)} tools={tools} />
      )}
    </>
  );
}
