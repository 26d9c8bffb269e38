/** How the parts of a workspace reach its session's live data. */
import { useQuery } from "@tanstack/react-query";
import { createContext, use, useEffect, useState } from "react";
import { refetch, type Schema } from "@/api/client";
import type { LiveSession } from "@/api/session";
import { coalesce } from "@/lib/coalesce";
import type { Layout } from "@/timeline/core/layout";

export const LiveContext = createContext<LiveSession | null>(null);
export const SessionContext = createContext<Schema["SessionDetail"] | null>(null);

export const useLive = (): LiveSession => use(LiveContext)!;
export const useSession = (): Schema["SessionDetail"] => use(SessionContext)!;

/** Whether time still passes in a session or a run. */
export const isLive = ({ status, ended_ms }: Schema["SessionSummary" | "RunView"]): boolean =>
  ended_ms === null && status !== "lost";

/** When a session's clock stopped, or null while it runs. */
export const endOf = (session: Schema["SessionSummary"]): number | null =>
  session.ended_ms ?? (isLive(session) ? null : session.updated_ms);

/** The latest run's plan, unless it has none worth drawing. */
export function usePlan(): Schema["PlanView"] | null {
  const plan = useSession().runs.at(-1)?.plan;
  return plan && !plan.implicit ? plan : null;
}

/** The spans, at most five times a second. They change in place, so memoise on `version`. */
export function useSpans(): { layout: Layout; version: number } {
  const live = useLive();
  const [version, setVersion] = useState(live.spanVersion.get);
  useEffect(() => {
    const refresh = coalesce(() => setVersion(live.spanVersion.get()), 200);
    refresh();
    return live.spanVersion.subscribe(refresh);
  }, [live]);
  return { layout: live.layout, version };
}

/** Rests for a few times as long as `work` took, so that one viewer can't keep the server busy. */
async function paced(work: () => Promise<void>): Promise<void> {
  const began = performance.now();
  await work();
  const rest = Math.min(3 * (performance.now() - began), 3000);
  await new Promise((done) => setTimeout(done, rest));
}

/**
 * A query about this session that is fetched again as the session changes, twice a second at
 * most. With `follows: "events"`, spans alone don't refresh it. One that is `costly` reads every
 * span, so a larger session refreshes it less often. So does any that was slow to answer.
 */
export function useSessionQuery<T>(
  key: readonly unknown[],
  fetch: (sessionId: string) => Promise<T>,
  { follows = "all", costly }: { follows?: "all" | "events"; costly?: boolean } = {},
) {
  const live = useLive();
  const name = JSON.stringify(key);
  const spans = costly ? (live.detail.get()?.span_count ?? 0) : 0;
  const pause = 500 * Math.ceil((spans + 1) / 15_000);
  useEffect(() => {
    const refresh = coalesce(() => paced(() => refetch(["session", live.id, name])), pause);
    const events = () => live.detail.get()?.runs.reduce((sum, run) => sum + run.event_count, 0);
    const mark = () => (follows === "all" ? live.detail.get() : events());
    let seen = mark();
    const stops = [
      live.controls.subscribe(refresh),
      live.detail.subscribe(() => seen !== (seen = mark()) && refresh()),
      ...(follows === "all" ? [live.spanVersion.subscribe(refresh)] : []),
    ];
    return () => stops.forEach((stop) => stop());
  }, [live, name, follows, pause]);
  return useQuery({ queryKey: ["session", live.id, name], queryFn: () => fetch(live.id) });
}
