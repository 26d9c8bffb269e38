import { count } from "@/lib/format";
import type { SpanTable } from "@/timeline/core/table";
import { Facts, KindIcon } from "@/ui";
import { useSession, useSpans } from "@/workspace/context";
import { PanelHeader } from "./PanelHeader";
import { SelectLink } from "./SelectLink";
import { SpanList } from "./SpanList";

export function AgentPanel({ id }: { id: string }) {
  const { lanes } = useSession();
  const { parent: caller, kind } = lanes.find(({ agent }) => agent === id) ?? {};
  const called = lanes.filter(({ parent }) => parent === id);
  const lane = useSpans().layout.lanes.find(({ agent }) => agent === id);
  const own = (spans: SpanTable, span: number) => spans.names.values[spans.agent[span]] === id;
  return (
    <>
      <PanelHeader icon={<KindIcon kind="agent" />} kind="Agent" title={id} />
      <Facts
        items={[
          ["Kind", kind],
          ["Steps", count(lane?.size ?? 0)],
          ["Called by", caller && <SelectLink kind="agent" id={caller} />],
          [
            "Calls",
            called.length > 0 &&
              called.map(({ agent }) => (
                <p key={agent}>
                  <SelectLink kind="agent" id={agent} />
                </p>
              )),
          ],
        ]}
      />
      <SpanList
        title="Now"
        where={(spans, span) => spans.end[span] === Infinity && own(spans, span)}
      />
      <SpanList title="Failures" where={(spans, span) => spans.failed(span) && own(spans, span)} />
      <SpanList title="Steps" where={own} />
    </>
  );
}
