import { useMemo } from "react";
import type { Schema } from "@/api/client";
import { endOf, isLive, useSession } from "@/workspace/context";
import { useSelection } from "@/workspace/selection";
import type { Overlay } from "./Chart";
import type { TaskRun } from "./core/tasks";
import type { Layout, Track } from "./core/layout";
import { NONE } from "./core/table";
import { useMarkers } from "./markers";

export function useOverlay(emphasised: Track | null, collapseIdle: boolean): Overlay {
  const session = useSession();
  const selection = useSelection();
  const markers = useMarkers();
  const tasks = useMemo(
    () => session.runs.flatMap(taskRuns).sort((a, b) => a.start - b.start),
    [session.runs],
  );
  const live = isLive(session);
  // Old traces are stored long after they ended, so only a lost run ends when last heard of.
  const end = session.status === "lost" ? endOf(session) : null;
  return useMemo(
    () => ({ live, end, collapseIdle, selection, markers, tasks, emphasised }),
    [live, end, collapseIdle, selection, markers, tasks, emphasised],
  );
}

function taskRuns({ plan }: Schema["RunView"]): TaskRun[] {
  if (!plan || plan.implicit) return [];
  return plan.tasks.flatMap(({ id, title, status, attempts }) =>
    attempts.map((attempt, at) => ({
      id,
      title: title || id,
      status: at === attempts.length - 1 ? status : "pending",
      agent: attempt.agent,
      start: attempt.started_ms,
      end: attempt.ended_ms ?? Infinity,
    })),
  );
}

/** When the selection happened, and its index if it is a span. Null if it has no time. */
export function extentOf(
  { selection, markers, tasks }: Overlay,
  { spans }: Layout,
): [start: number, end: number, span?: number] | null {
  if (!selection) return null;
  const { kind, id } = selection;
  const span = kind === "span" ? spans.find(id) : NONE;
  if (span !== NONE) return [spans.start[span], spans.end[span], span];
  const task = kind === "task" && tasks.findLast((run) => run.id === id);
  if (task) return [task.start, task.end];
  const time = kind === "moment" ? Number(id) : markers.find((marker) => marker.id === id)?.time;
  return time ? [time, time] : null;
}
