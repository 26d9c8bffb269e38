import "./flow.css";

import { useMutation, useQuery } from "@tanstack/react-query";
import { Download } from "lucide-react";
import { useState } from "react";
import { api, type Schema, unwrap } from "@/api/client";
import { count, duration, plural } from "@/lib/format";
import { Button, CodeBlock, CopyButton, ErrorText, Failure, Loading, Segmented } from "@/ui";
import { FlowDiagram, type Picking } from "./FlowDiagram";

type Flow = Schema["Flow"];

/** It comes as text only if a `format` asks for that. */
export const fetchFlow = (session_id: string) =>
  unwrap(
    api.GET("/api/v1/flows/{session_id}", { params: { path: { session_id } } }),
  ) as Promise<Flow>;

const MODES = [
  ["steps", "Steps"],
  ["mermaid", "Mermaid"],
] as const;

/** Mermaid is fetched only now. Its picture brings its own styles, so it is never inlined. */
async function picture(diagram: string): Promise<string> {
  const { render } = await import("./mermaid");
  return `data:image/svg+xml;charset=utf-8,${encodeURIComponent(await render(diagram))}`;
}

export function FlowView({ flow, ...picking }: { flow: Flow } & Picking) {
  const [mode, setMode] = useState<(typeof MODES)[number][0]>("steps");
  const { tool_count, failed_count, execution_time_ms, summary } = flow.metadata;
  const download = useMutation({
    mutationFn: async () => {
      const link = document.createElement("a");
      link.href = await picture(flow.diagram);
      link.download = `flow-${flow.session_id}.svg`;
      link.click();
    },
  });
  return (
    <>
      <div className="toolbar">
        <Segmented label="Drawn as" options={MODES} value={mode} onChange={setMode} />
        <span className="faint clip grow flow-totals">
          {tool_count ? plural(tool_count, "tool call") : "No tool calls"}
          {failed_count > 0 && `, ${count(failed_count)} failed`} · {duration(execution_time_ms)}
        </span>
        <ErrorText error={download.error} />
        <CopyButton text={flow.diagram} label="Copy as Mermaid" />
        <Button
          variant="quiet"
          icon={Download}
          aria-label="Download as SVG"
          onClick={() => download.mutate()}
        >
          SVG
        </Button>
      </div>
      {summary && <p className="diagram-notice">{summary}</p>}
      {mode === "steps" ? (
        <FlowDiagram states={flow.states} {...picking} />
      ) : (
        <Mermaid flow={flow} />
      )}
    </>
  );
}

function Mermaid({ flow: { diagram } }: { flow: Flow }) {
  const { data, error, refetch } = useQuery({
    queryKey: ["mermaid", diagram],
    queryFn: () => picture(diagram),
    placeholderData: (previous) => previous,
    staleTime: Infinity,
    gcTime: 0,
  });
  if (error) return <Failure error={error} retry={refetch} />;
  if (!data) return <Loading what="Mermaid" />;
  return (
    <div className="flow-mermaid" role="group" aria-label="Mermaid" tabIndex={0}>
      <img src={data} alt="The flow as Mermaid draws it. Its source follows." />
      <CodeBlock code={diagram} label="the source" />
    </div>
  );
}
