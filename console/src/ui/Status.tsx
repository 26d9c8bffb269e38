import {
  ArrowRightLeft,
  Ban,
  Bot,
  Box,
  Circle,
  CircleCheck,
  CircleDashed,
  CircleMinus,
  CirclePause,
  CircleX,
  Hand,
  Hourglass,
  LoaderCircle,
  type LucideIcon,
  OctagonAlert,
  Sparkle,
  Unplug,
  UserRound,
  Wrench,
} from "lucide-react";
import type { ReactNode } from "react";
import { label } from "@/lib/format";

export type Tone = "neutral" | "live" | "good" | "warn" | "bad" | "person";

/** The states of sessions, spans, tasks and requests. Each has a shape, so none needs colour. */
const STATES: Record<string, [Tone, LucideIcon]> = {
  pending: ["neutral", CircleDashed],
  running: ["live", LoaderCircle],
  waiting: ["warn", Hand],
  paused: ["warn", CirclePause],
  stalled: ["warn", Hourglass],
  blocked: ["warn", OctagonAlert],
  cancelling: ["warn", LoaderCircle],
  lost: ["bad", Unplug],
  failed: ["bad", CircleX],
  error: ["bad", CircleX],
  completed: ["good", CircleCheck],
  ok: ["good", CircleCheck],
  approved: ["good", CircleCheck],
  rejected: ["neutral", Ban],
  cancelled: ["neutral", Ban],
  expired: ["neutral", Hourglass],
  not_needed: ["neutral", CircleMinus],
};

const look = (status: string) => STATES[status] ?? (["neutral", Circle] as const);

export const toneOf = (status: string): Tone => look(status)[0];

export function Badge({ tone = "neutral", children }: { tone?: Tone; children: ReactNode }) {
  return (
    <span className="badge" data-tone={tone}>
      {children}
    </span>
  );
}

export function Status({ status }: { status: string }) {
  const [tone, Icon] = look(status);
  return (
    <Badge tone={tone}>
      <Icon aria-hidden />
      {status === "ok" ? "OK" : label(status)}
    </Badge>
  );
}

export function StatusIcon({ status }: { status: string }) {
  const [tone, Icon] = look(status);
  return <Icon className="toned" data-tone={tone} role="img" aria-label={label(status)} />;
}

const KINDS: Record<string, [string, LucideIcon]> = {
  agent: ["Agent", Bot],
  llm: ["Model call", Sparkle],
  tool: ["Tool call", Wrench],
  handoff: ["Hand-off", ArrowRightLeft],
  human: ["Wait for a person", UserRound],
  other: ["Span", Box],
};

export const kindName = (kind: string): string => KINDS[kind][0];

/** A span's kind, in the colour that it has on the timeline. */
export function KindIcon({ kind }: { kind: string }) {
  const [name, Icon] = KINDS[kind];
  return <Icon className="kind-icon" data-kind={kind} role="img" aria-label={name} />;
}
