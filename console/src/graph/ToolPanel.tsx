import { PanelHeader } from "@/inspector/PanelHeader";
import { SpanList } from "@/inspector/SpanList";
import { KINDS, type SpanTable } from "@/timeline/core/table";
import { KindIcon } from "@/ui";

export default function ToolPanel({ id }: { id: string }) {
  const own = (spans: SpanTable, span: number) =>
    KINDS[spans.kind[span]] === "tool" && spans.names.values[spans.name[span]] === id;
  return (
    <>
      <PanelHeader icon={<KindIcon kind="tool" />} kind="Tool" title={id} />
      <SpanList title="Failures" where={(spans, span) => spans.failed(span) && own(spans, span)} />
      <SpanList title="Calls" where={own} />
    </>
  );
}
