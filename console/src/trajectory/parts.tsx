import "./trajectory.css";

import {
  Ban,
  Compass,
  GitBranch,
  Hand,
  History,
  type LucideIcon,
  Pause,
  Play,
  StickyNote,
  TriangleAlert,
  Undo2,
} from "lucide-react";
import type { Schema } from "@/api/client";
import { SelectLink } from "@/inspector/SelectLink";
import { label, offset } from "@/lib/format";
import { Badge, Text, type Tone } from "@/ui";
import { useSession } from "@/workspace/context";
import { type Intervention, interventionTone } from "./interventions";

const ICONS: Record<string, LucideIcon | undefined> = {
  steer: Compass,
  pause: Pause,
  resume: Play,
  cancel: Ban,
  rewind_to: Undo2,
  approval: Hand,
  revision: GitBranch,
  recovery: History,
  note: StickyNote,
};
const STATES: Record<string, Tone | undefined> = {
  open: "warn",
  pending: "warn",
  failed: "bad",
  queued: "live",
  delivered: "live",
  applied: "good",
  approved: "good",
  cleared: "good",
};

export function InterventionIcon({ item }: { item: Intervention }) {
  const Icon = (item.source !== "drift" && ICONS[item.kind]) || TriangleAlert;
  return <Icon className="toned" data-tone={interventionTone(item)} aria-hidden />;
}

export const State = ({ item: { state } }: { item: Intervention }) =>
  state && <Badge tone={STATES[state]}>{label(state)}</Badge>;

/** Who acted, and on whom. */
export function who({ source, author, agent, kind }: Intervention): string {
  if (source === "drift") return agent && `in ${agent}`;
  const about = agent && (kind === "approval" ? `for ${agent}` : `to ${agent}`);
  return [author ? `by ${author}` : source === "rule" && !about && "automatic", about]
    .filter(Boolean)
    .join(", ");
}

/** A time on the session's own clock. */
export function At({ time }: { time: number }) {
  return <time className="faint">{offset(time - useSession().started_ms, 100)}</time>;
}

export function EffectText({ effect: { text, span_id, task_id } }: { effect: Schema["Effect"] }) {
  if (!span_id && !task_id) return <Text limit={300}>{text}</Text>;
  return (
    <SelectLink kind={span_id ? "span" : "task"} id={span_id || task_id}>
      {text}
    </SelectLink>
  );
}

/** An intervention's effects and the interventions that it caused, in order. */
export const aftermath = (item: Intervention, caused: Intervention[] = []) =>
  [...item.effects, ...caused].sort((a, b) => a.time_ms - b.time_ms);
