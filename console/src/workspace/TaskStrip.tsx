import { useEffect, useRef } from "react";
import type { Schema } from "@/api/client";
import { label } from "@/lib/format";
import { Elapsed, StatusIcon, toneOf } from "@/ui";
import { usePlan } from "./context";
import { select, useSelected } from "./selection";

/** The most tasks drawn at once, around the current one. */
const WINDOW = 40;

/** The plan as one course, leg by leg. */
export function TaskStrip() {
  const plan = usePlan();
  const tasks = plan?.tasks ?? [];
  const selected = useSelected("task");
  const current = tasks.findIndex((task) =>
    selected ? task.id === selected : task.status === "running",
  );
  const first = Math.max(0, Math.min(current - WINDOW / 2, tasks.length - WINDOW));
  const list = useRef<HTMLOListElement>(null);
  useEffect(() => {
    list.current?.children[current - first]?.scrollIntoView({ block: "nearest", inline: "center" });
  }, [current, first]);

  if (!plan || tasks.length === 0) return null;
  return (
    <section className="task-strip" aria-label="Tasks">
      <p>
        <span className="eyebrow">Plan</span>
        <span>
          {plan.done} of {plan.needed}
        </span>
      </p>
      <ol ref={list}>
        {tasks.slice(first, first + WINDOW).map((task) => (
          <Leg key={task.id} task={task} selected={task.id === selected} />
        ))}
      </ol>
    </section>
  );
}

function Leg({ task, selected }: { task: Schema["TaskView"]; selected: boolean }) {
  const attempt = task.status === "pending" ? undefined : task.attempts.at(-1);
  const agent = attempt?.agent || task.assignee;
  const plain = ["pending", "running", "completed"].includes(task.status);
  return (
    <li data-tone={toneOf(task.status)} data-status={task.status}>
      <button
        type="button"
        aria-pressed={selected}
        title={task.title}
        onClick={() => select("task", task.id)}
      >
        <StatusIcon status={task.status} />
        <span className="clamp">{task.title || task.id}</span>
        <span className="faint clip">
          {agent}
          {agent && (attempt || !plain) && " · "}
          {plain
            ? attempt && <Elapsed start={attempt.started_ms} end={attempt.ended_ms} />
            : label(task.status)}
        </span>
      </button>
    </li>
  );
}
