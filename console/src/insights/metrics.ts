/** The figures that Insights can chart and compare. */
import type { Schema } from "@/api/client";
import { compact, cost, duration, plural } from "@/lib/format";

export type Figures = Schema["Figures"];

export interface Metric {
  id: string;
  name: string;
  /** Null where there is nothing to show. */
  of: (figures: Figures) => number | null;
  show: (value: number) => string;
  /** Its groups add up, so it is drawn as stacked bars. Any other is drawn as lines. */
  adds?: boolean;
  /** The line under its tile. One without has no tile. */
  note?: (figures: Figures) => string;
}

const score = (value: number) => value.toLocaleString("en", { maximumSignificantDigits: 3 });
const percent = (rate: number) =>
  rate > 0 && rate < 0.0005 ? "<0.1%" : `${Number((rate * 100).toFixed(1))}%`;
const orNull = (value: number) => value || null;

// prettier-ignore
const FIXED: Metric[] = [
  { id: "calls", name: "Calls", adds: true, of: (f) => orNull(f.calls), show: compact, note: () => "models and tools" },
  { id: "completed", name: "Completed", of: (f) => f.completion_rate, show: percent, note: (f) => `of ${plural(f.tasks, "task")}` },
  { id: "errors", name: "Error rate", of: (f) => f.error_rate, show: percent, note: (f) => plural(f.errors, "failed call") },
  { id: "mean", name: "Mean", of: (f) => f.mean_ms, show: duration },
  { id: "p50", name: "p50", of: (f) => f.p50_ms, show: duration },
  { id: "p95", name: "p95 latency", of: (f) => f.p95_ms, show: duration, note: (f) => `median ${duration(f.p50_ms ?? 0)}` },
  { id: "tokens", name: "Tokens", adds: true, of: (f) => orNull(f.input_tokens + f.output_tokens), show: compact, note: (f) => `${compact(f.output_tokens)} output` },
  { id: "cost", name: "Cost", adds: true, of: (f) => f.cost_usd, show: cost, note: (f) => f.unpriced_calls ? `and ${plural(f.unpriced_calls, "unpriced call")}` : "of reported usage" },
  { id: "drift", name: "Drift", adds: true, of: (f) => orNull(f.drift), show: compact, note: () => "findings raised" },
  { id: "wait", name: "Waiting", adds: true, of: (f) => orNull(f.wait_ms), show: duration, note: () => "for people" },
];

/** Those that have a value in any of these. */
export function metricsIn(all: Figures[]): Metric[] {
  const scores = [...new Set(all.flatMap((figures) => Object.keys(figures.scores)))].map(
    (name): Metric => ({
      id: `score:${name}`,
      name,
      of: (f) => (Object.hasOwn(f.scores, name) ? f.scores[name].mean : null),
      show: score,
      note: (f) => `mean of ${plural(f.scores[name].count, "score")}`,
    }),
  );
  return [...FIXED, ...scores].filter((metric) => all.some((f) => metric.of(f) !== null));
}
