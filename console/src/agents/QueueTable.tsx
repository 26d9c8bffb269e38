import { useMutation } from "@tanstack/react-query";
import { useBarred } from "@/api/caller";
import { api, queries, type Schema, unwrap } from "@/api/client";
import { count } from "@/lib/format";
import { Link, sessionPath } from "@/lib/router";
import { Badge, Elapsed, ErrorText } from "@/ui";
import { AssigneeSelect } from "./AssigneeSelect";

type Task = Schema["QueuedTask"];

const WAITS_FOR: Record<Task["waits_for"], string> = {
  busy: "A free agent",
  absent: "Nobody is on call",
  person: "A person",
  tasks: "Other tasks",
};

/** In the order in which it will start. */
export function QueueTable({ queue }: { queue: Schema["Queue"] }) {
  const change = useMutation({
    mutationFn: ({ task, ...body }: { task: Task } & Schema["TaskChange"]) => {
      const path = { run_id: task.run_id, task_id: task.task_id };
      return unwrap(api.PATCH("/api/v1/queue/{run_id}/{task_id}", { params: { path }, body }));
    },
    onSettled: () => queries.invalidateQueries({ queryKey: ["queue"] }),
  });
  const barred = !!useBarred("act");
  const more = queue.total - queue.items.length;
  return (
    <>
      <ErrorText error={change.error} />
      <div className="card agent-table" data-queue>
        <table aria-label="Waiting tasks">
          <thead>
            <tr>
              <th>Task</th>
              <th data-width="middle">Assignee</th>
              <th data-width="short">Priority</th>
              <th data-width="middle">Waits for</th>
              <th data-width="short">Ready for</th>
            </tr>
          </thead>
          <tbody>
            {queue.items.map((task) => (
              <tr key={`${task.run_id} ${task.task_id}`}>
                <td className="clip">
                  <Link to={sessionPath(task.session_id)}>{task.title}</Link>
                </td>
                <td>
                  <AssigneeSelect
                    aria-label={`Assignee of ${task.title}`}
                    value={task.assignee}
                    disabled={barred}
                    onChange={(assignee) => change.mutate({ task, assignee })}
                  />
                </td>
                <td>
                  <input
                    key={task.priority}
                    type="number"
                    aria-label={`Priority of ${task.title}`}
                    disabled={barred}
                    defaultValue={task.priority}
                    onKeyDown={(event) => event.key === "Enter" && event.currentTarget.blur()}
                    onBlur={({ target }) => {
                      const priority = target.valueAsNumber;
                      if (Number.isNaN(priority)) target.value = String(task.priority);
                      else if (priority !== task.priority) change.mutate({ task, priority });
                    }}
                  />
                </td>
                <td>
                  <Badge tone={task.waits_for === "absent" ? "warn" : "neutral"}>
                    {WAITS_FOR[task.waits_for]}
                  </Badge>
                </td>
                <td className="faint">{task.ready_ms && <Elapsed start={task.ready_ms} />}</td>
              </tr>
            ))}
          </tbody>
        </table>
      </div>
      {more > 0 && <p className="faint">And {count(more)} more.</p>}
    </>
  );
}
