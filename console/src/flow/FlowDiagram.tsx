import { Ellipsis, MessageSquare } from "lucide-react";
import type { Schema } from "@/api/client";
import { Card } from "@/diagram/Card";
import { Diagram, type DiagramEdge } from "@/diagram/Diagram";
import { count } from "@/lib/format";
import { KindIcon, StatusIcon, toneOf } from "@/ui";

type State = Schema["FlowState"];

export interface Picking {
  /** A span's id. */
  selected?: string | null;
  onPick: (spanId: string) => void;
}

const LINE = 18;
const isJunction = ({ kind }: State) => kind === "fork" || kind === "join";

function size(state: State) {
  if (isJunction(state)) return { width: 9, height: 9 };
  const { kind, lines, error, footer } = state;
  if (kind === "outcome") return { width: 190, height: 36 };
  const long = (lines[0] ?? "").length > 30;
  if (kind === "prompt")
    return { width: long ? 440 : 244, height: long ? 72 : 34 + lines.length * LINE };
  const rows = 1 + lines.length + Number(!!error) + Number(!!footer);
  return { width: 244, height: rows * LINE + 16 };
}

export function FlowDiagram({ states, selected, onPick }: { states: State[] } & Picking) {
  const edges = states.flatMap((state) =>
    state.after.map((from): DiagramEdge => ({
      from,
      to: state.id,
      plain: isJunction(state),
      ...(state.kind === "calls" && state.status === "running" && { tone: "live", look: "active" }),
    })),
  );
  const focus = states.find(({ span_id }) => span_id && span_id === selected)?.id;
  return (
    <Diagram
      label="Flow of tool calls"
      across={false}
      gap={26}
      focus={focus}
      edges={edges}
      nodes={states.map((state) => ({
        id: state.id,
        ...size(state),
        content: isJunction(state) ? (
          <span className="flow-junction" role="img" aria-label={JUNCTIONS[state.kind]} />
        ) : (
          <StateCard state={state} selected={state.id === focus} onPick={onPick} />
        ),
      }))}
    />
  );
}

const JUNCTIONS: Record<string, string> = { fork: "In parallel", join: "End of parallel work" };

function StateCard(props: { state: State; selected: boolean; onPick: Picking["onPick"] }) {
  const { kind, title, status, lines, error, footer, span_id } = props.state;
  if (kind === "prompt") {
    return (
      <Card title={lines[0]}>
        <span className="row faint">
          <MessageSquare aria-hidden />
          {title}
        </span>
        {lines.length > 0 && <span className="clamp flow-prompt">{lines[0]}</span>}
      </Card>
    );
  }
  if (kind === "outcome") {
    return (
      <Card tone={toneOf(status)}>
        <span className="row">
          <StatusIcon status={status} />
          <strong className="grow">{title}</strong>
          <span className="faint">{footer}</span>
        </span>
      </Card>
    );
  }
  const repeats = kind === "calls" && props.state.count > 1;
  return (
    <Card
      tone={toneOf(status)}
      ghost={kind === "gap"}
      selected={props.selected}
      title={[title, ...lines, error].filter(Boolean).join("\n")}
      onClick={() => props.onPick(span_id)}
    >
      <span className="row">
        {kind === "gap" ? (
          <Ellipsis aria-hidden />
        ) : status === "ok" ? (
          <KindIcon kind="tool" />
        ) : (
          <StatusIcon status={status} />
        )}
        <strong className="clip grow">{title}</strong>
        {repeats && <span className="flow-count">×{count(props.state.count)}</span>}
      </span>
      {lines.map((line, index) => (
        <code key={index} className="clip">
          {line}
        </code>
      ))}
      {error && (
        <small className="clip toned" data-tone="bad">
          {error}
        </small>
      )}
      {footer && <span className="clip faint">{footer}</span>}
    </Card>
  );
}
