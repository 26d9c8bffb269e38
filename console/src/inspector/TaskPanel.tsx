import { Flag } from "lucide-react";
import { count } from "@/lib/format";
import { Elapsed, Facts, Section, StatusIcon, Text, toneOf } from "@/ui";
import { useSession } from "@/workspace/context";
import { select } from "@/workspace/selection";
import { PanelHeader } from "./PanelHeader";
import { SelectLink } from "./SelectLink";
import { SpanList } from "./SpanList";
import { TaskScore } from "./TaskScore";

export function TaskPanel({ id }: { id: string }) {
  const run = useSession().runs.findLast(({ plan }) => plan?.tasks.some((task) => task.id === id));
  const tasks = run?.plan?.tasks ?? [];
  const task = tasks.find((task) => task.id === id);
  const header = (
    <PanelHeader
      icon={<Flag aria-hidden />}
      kind="Task"
      title={task?.title || id}
      status={task?.status}
    />
  );
  const steps = (
    <SpanList title="Steps" where={(spans, span) => spans.names.values[spans.task[span]] === id} />
  );
  if (!run || !task) {
    return (
      <>
        {header}
        <p className="faint">This task is not in the current plan.</p>
        {steps}
      </>
    );
  }
  const attempt = task.attempts.at(-1);
  const agent = attempt?.agent || task.assignee;
  const progress = [task.progress !== null && `${Math.round(task.progress * 100)}%`, task.detail];
  const needed = tasks.filter((other) => task.depends_on.includes(other.id));
  return (
    <>
      {header}
      {task.reason && (
        <p className="callout" data-tone={toneOf(task.status)}>
          <Text>{task.reason}</Text>
        </p>
      )}
      {task.description && <Text>{task.description}</Text>}
      <Facts
        items={[
          ["Agent", agent && <SelectLink kind="agent" id={agent} />],
          ["Time", attempt && <Elapsed start={attempt.started_ms} end={attempt.ended_ms} />],
          ["Progress", task.status === "running" && progress.filter(Boolean).join(" · ")],
          ["Attempts", task.attempts.length > 1 && count(task.attempts.length)],
          ["Priority", task.priority !== 0 && String(task.priority)],
        ]}
      />
      {task.summary && (
        <Section title="Result">
          <Text>{task.summary}</Text>
        </Section>
      )}
      {attempt?.ended_ms && <TaskScore key={id} runId={run.id} taskId={id} />}
      {needed.length > 0 && (
        <Section title="Depends on">
          <div className="span-list">
            {needed.map((other) => (
              <button
                key={other.id}
                type="button"
                className="row"
                onClick={() => select("task", other.id)}
              >
                <StatusIcon status={other.status} />
                <span className="clip">{other.title || other.id}</span>
              </button>
            ))}
          </div>
        </Section>
      )}
      {steps}
    </>
  );
}
