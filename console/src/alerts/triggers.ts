import {
  CircleDollarSign,
  CircleX,
  Compass,
  Hand,
  Hourglass,
  type LucideIcon,
  Percent,
  Timer,
  Unplug,
} from "lucide-react";
import type { Schema } from "@/api/client";
import { cost, duration } from "@/lib/format";
import type { Tone } from "@/ui";

export type Rule = Schema["Rule"];

interface Trigger {
  /** Follows "When". */
  words: string;
  icon: LucideIcon;
  tone: Tone;
  /** For a threshold: the unit that it is typed in, and how many of the API's units that is. */
  unit?: { name: string; scale: number; show: (value: number) => string };
}

/** Without the noise that scaling a binary fraction leaves. */
export const tidy = (value: number): number => Number(value.toPrecision(12));

// prettier-ignore
export const TRIGGERS: Record<Rule["when"], Trigger> = {
  failure: { words: "a run fails", icon: CircleX, tone: "bad" },
  drift: { words: "an agent drifts", icon: Compass, tone: "warn" },
  waiting: { words: "a run waits for a person", icon: Hand, tone: "warn" },
  stalled: { words: "a run stalls", icon: Hourglass, tone: "warn" },
  lost: { words: "a run is lost", icon: Unplug, tone: "bad" },
  error_rate: { words: "the error rate is above", icon: Percent, tone: "bad", unit: { name: "%", scale: 0.01, show: (rate) => `${tidy(rate * 100)}%` } },
  p95_ms: { words: "p95 latency is above", icon: Timer, tone: "warn", unit: { name: "seconds", scale: 1000, show: duration } },
  cost_usd: { words: "the cost is above", icon: CircleDollarSign, tone: "warn", unit: { name: "dollars", scale: 1, show: cost } },
};

export function describe(rule: Rule): string {
  const { words, unit } = TRIGGERS[rule.when];
  const limit = unit ? ` ${unit.show(rule.above ?? 0)} over ${rule.window_minutes} min` : "";
  const agent = rule.agent ? ` (${rule.agent})` : "";
  return `When ${words}${limit}${agent}, ${rule.action === "notify" ? "" : `${rule.action} and `}notify`;
}
