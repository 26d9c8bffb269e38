import { useMemo } from "react";
import type { Schema } from "@/api/client";
import { Card } from "@/diagram/Card";
import { Diagram, type DiagramEdge } from "@/diagram/Diagram";
import { useStepping } from "@/diagram/hooks";
import { count, label } from "@/lib/format";
import { Elapsed, StatusIcon, toneOf } from "@/ui";
import { select, useSelected } from "@/workspace/selection";
import { ChangeTag } from "./ChangeTag";
import { nearby } from "./nearby";

type Planned = Schema["PlannedTask"];
export type Tasks = Map<string, Schema["TaskView"]>;

const MOST_TASKS = 60;
/** A layout's cost follows its arrows, so each task of a dense plan keeps only its nearest. */
const MOST_ARROWS = 300;

/** One revision's tasks, in the states that they have now. */
export function PlanGraph({ planned, tasks }: { planned: Planned[]; tasks: Tasks }) {
  const selected = useSelected("task");
  const at = planned.findIndex(({ id }) => id === selected);
  useStepping(planned, at, ({ id }) => select("task", id));
  const first = (...statuses: string[]) =>
    planned.findIndex(({ id }) => statuses.includes(tasks.get(id)?.status ?? ""));
  const centre = [at, first("running", "blocked"), first("failed"), 0].find((place) => place >= 0)!;
  const large = planned.length > MOST_TASKS;
  const around = large ? centre : 0;
  const shown = useMemo(() => nearby(planned, around, MOST_TASKS), [planned, around]);

  const byId = new Map(shown.map((task) => [task.id, task]));
  const needs = shown.map((task) => task.depends_on.filter((id) => byId.has(id)));
  const dense = needs.flat().length > MOST_ARROWS;
  const edges = shown.flatMap((task, place) =>
    needs[place].slice(dense ? -3 : 0).map((from): DiagramEdge => {
      const edge = { from, to: task.id };
      if (task.change === "removed") return { ...edge, look: "dashed" };
      if (tasks.get(task.id)?.status === "running")
        return { ...edge, tone: "live", look: "active" };
      return task.new_dependencies.includes(from) ? { ...edge, tone: "good" } : edge;
    }),
  );
  return (
    <>
      {(large || dense) && (
        <p className="diagram-notice">
          {large &&
            `The ${MOST_TASKS} of ${count(planned.length)} tasks nearest to “${planned[centre].title}”. Select another to move, or see them all under Planned and actual. `}
          {dense && "Only three dependencies of each task are drawn."}
        </p>
      )}
      <Diagram
        label="Task graph"
        across
        gap={46}
        focus={planned[centre]?.id}
        edges={edges}
        nodes={shown.map((task) => ({
          id: task.id,
          width: 184,
          height: 68,
          content: (
            <TaskCard planned={task} now={tasks.get(task.id)} selected={task.id === selected} />
          ),
        }))}
      />
    </>
  );
}

function TaskCard(props: { planned: Planned; now?: Schema["TaskView"]; selected: boolean }) {
  const { planned, now, selected } = props;
  const status = now?.status ?? "not_needed";
  const attempt = status === "pending" ? undefined : now?.attempts.at(-1);
  const plain = ["pending", "running", "completed"].includes(status);
  return (
    <Card
      tone={toneOf(status)}
      ghost={!now}
      selected={selected}
      title={planned.title}
      onClick={() => select("task", planned.id)}
    >
      <span className="row task-title">
        <StatusIcon status={status} />
        <strong className="clamp">{planned.title}</strong>
      </span>
      <span className="row faint">
        <span className="clip grow">{attempt?.agent || planned.assignee}</span>
        {plain
          ? attempt && <Elapsed start={attempt.started_ms} end={attempt.ended_ms} />
          : now
            ? label(status)
            : "Dropped"}
      </span>
      {status === "running" && now?.progress != null && (
        <span className="task-progress" style={{ width: `${now.progress * 100}%` }} />
      )}
      {planned.change && <ChangeTag change={planned.change} />}
    </Card>
  );
}
