import { KINDS, type SpanTable } from "./table";

/** One stretch of time in which a task ran. */
export interface TaskRun {
  id: string;
  title: string;
  status: string;
  agent: string;
  start: number;
  end: number;
}

export interface PlacedTasks {
  /** By the span of the agent that was invoked for it. That bar takes the task's title. */
  bars: Map<number, TaskRun>;
  /** Those with no span of their own, drawn as brackets over their agent's lane. */
  brackets: TaskRun[];
}

export function placeTasks(spans: SpanTable, tasks: readonly TaskRun[]): PlacedTasks {
  const bars = new Map<number, TaskRun>();
  const byId = Map.groupBy(tasks, ({ id }) => id);
  const agent = KINDS.indexOf("agent");
  for (let span = 0; tasks.length > 0 && span < spans.size; span++) {
    const task = spans.task[span];
    if (spans.kind[span] !== agent || task === spans.task[spans.parent[span]]) continue;
    const run = byId
      .get(spans.names.values[task])
      ?.findLast(({ start, end }) => start <= spans.end[span] && end >= spans.start[span]);
    if (run) bars.set(span, run);
  }
  // A task can fail though its agent returned well, and then only a bracket can show it.
  const shown = new Set<TaskRun>();
  for (const [span, run] of bars) {
    if (spans.failed(span) || !["failed", "blocked"].includes(run.status)) shown.add(run);
  }
  return { bars, brackets: tasks.filter((run) => !shown.has(run)) };
}
