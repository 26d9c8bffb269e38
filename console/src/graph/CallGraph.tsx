import { MessageSquare, Network } from "lucide-react";
import { api, type Schema, unwrap } from "@/api/client";
import { Card } from "@/diagram/Card";
import { Diagram, type DiagramEdge } from "@/diagram/Diagram";
import { useStepping } from "@/diagram/hooks";
import { compact, count, duration, plural } from "@/lib/format";
import { Empty, Failure, KindIcon, kindName, Loading, StatusIcon } from "@/ui";
import { useSessionQuery } from "@/workspace/context";
import { select, useSelection } from "@/workspace/selection";

type Node = Schema["GraphNode"];

/** A layout's cost follows its arrows. */
const MOST_ARROWS = 120;
/** With more labels than this, only the selection's arrows show theirs. */
const MOST_LABELS = 14;
const SIZES = {
  request: { width: 96, height: 34 },
  agent: { width: 184, height: 70 },
  tool: { width: 184, height: 48 },
  llm: { width: 184, height: 48 },
};

export function CallGraph({ tools, models }: { tools: boolean; models: boolean }) {
  const { data, error, refetch } = useSessionQuery(
    ["graph"],
    (session_id) =>
      unwrap(api.GET("/api/v1/sessions/{session_id}/graph", { params: { path: { session_id } } })),
    { costly: true },
  );
  const wanted = { request: true, agent: true, tool: tools, llm: models };
  const nodes = data?.nodes.filter(({ kind }) => wanted[kind]) ?? [];
  const selection = useSelection();
  const selected = selection && `${selection.kind}:${selection.id}`;
  const selectable = nodes.filter(({ kind }) => kind === "agent" || kind === "tool");
  const at = selectable.findIndex(({ id }) => id === selected);
  useStepping(selectable, at, ({ kind, name }) => select(kind, name));

  if (!data)
    return error ? <Failure error={error} retry={refetch} /> : <Loading what="the graph" />;
  if (nodes.length === 0) {
    return (
      <Empty icon={Network} title="No calls yet">
        <p>Agents show here as they call each other, their tools and their models.</p>
      </Empty>
    );
  }
  const byId = new Map(nodes.map((node) => [node.id, node]));
  const all = data.edges.filter(({ target }) => byId.has(target));
  const busiest = new Set(
    all.toSorted((a, b) => b.failed - a.failed || b.calls - a.calls).slice(0, MOST_ARROWS),
  );
  const left = [
    data.omitted > 0 && `${count(data.omitted)} agents, tools or models`,
    all.length > busiest.size && plural(all.length - busiest.size, "arrow"),
  ].filter(Boolean);
  const edges = all.filter((edge) => busiest.has(edge));
  const arrows = edges.map((edge) => arrow(edge, byId.get(edge.target)!));
  const crowded = arrows.filter(({ label }) => label).length > MOST_LABELS;
  return (
    <>
      {left.length > 0 && (
        <p className="diagram-notice">The least busy are left out: {left.join(" and ")}.</p>
      )}
      <Diagram
        label="Call graph"
        across
        star
        gap={crowded ? 120 : 56}
        focus={selected}
        edges={crowded ? arrows.map((each) => quieted(each, at < 0 ? null : selected)) : arrows}
        nodes={nodes.map((node) => ({
          id: node.id,
          ...SIZES[node.kind],
          content: <NodeCard node={node} selected={node.id === selected} />,
        }))}
      />
      <ul className="unseen" aria-label="Calls">
        {edges.map(({ source, target, handoff, refused, calls }, index) => (
          <li key={index}>
            {byId.get(source)!.name || "The request"}{" "}
            {refused ? "was refused a call to" : handoff ? "handed off to" : "called"}{" "}
            {byId.get(target)!.name} {plural(calls, "time")}
          </li>
        ))}
      </ul>
    </>
  );
}

function arrow(edge: Schema["GraphEdge"], target: Node): DiagramEdge {
  const { source, handoff, calls, failed, open, total_ms, refused } = edge;
  if (refused)
    return {
      from: source,
      to: target.id,
      label: `refused ×${compact(calls)}`,
      tone: "bad",
      look: "dashed",
    };
  const time = total_ms > 0 && !handoff && duration(total_ms);
  // A label that only repeats its card is left off.
  const repeats = !handoff && target.calls === calls;
  return {
    from: source,
    to: target.id,
    label: repeats
      ? undefined
      : [handoff && "hand-off", `×${compact(calls)}`, time].filter(Boolean).join(" · "),
    tone: open ? "live" : failed ? "bad" : "neutral",
    look: open ? "active" : handoff ? "dashed" : undefined,
  };
}

function quieted(edge: DiagramEdge, selected: string | null): DiagramEdge {
  if (edge.from === selected || edge.to === selected) return { ...edge, floating: true };
  return { ...edge, label: undefined, look: selected ? "faded" : edge.look };
}

function NodeCard({ node, selected }: { node: Node; selected: boolean }) {
  const { kind, name, calls, failed, total_ms, active } = node;
  if (kind === "request") {
    return (
      <Card ghost>
        <span className="row">
          <MessageSquare className="faint" aria-hidden />
          Request
        </span>
      </Card>
    );
  }
  const trouble = failed + node.failed_steps;
  const load = [calls > 0 && plural(calls, "call"), total_ms > 0 && duration(total_ms)];
  const own = [
    ["llm", node.llm_calls],
    ["tool", node.tool_calls],
  ] as const;
  return (
    <Card
      tone={active ? "live" : failed > 0 && failed === calls ? "bad" : "neutral"}
      selected={selected}
      title={name}
      onClick={kind === "llm" ? undefined : () => select(kind, name)}
    >
      <span className="row">
        <KindIcon kind={kind} />
        <strong className="clip grow">{name}</strong>
        {active && <StatusIcon status="running" />}
      </span>
      <span className="row faint">
        <span className="clip grow">{load.filter(Boolean).join(" · ")}</span>
        {trouble > 0 && (
          <span className="toned failures" data-tone="bad">
            {compact(trouble)} failed
          </span>
        )}
      </span>
      {node.llm_calls + node.tool_calls > 0 && (
        <span className="row faint own-calls">
          {own.map(
            ([step, made]) =>
              made > 0 && (
                <span key={step} title={plural(made, kindName(step).toLowerCase())}>
                  <KindIcon kind={step} />
                  {compact(made)}
                </span>
              ),
          )}
        </span>
      )}
    </Card>
  );
}
