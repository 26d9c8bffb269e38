import { Plus, Trash2 } from "lucide-react";
import { Button } from "@/ui";
import { AssigneeSelect } from "./AssigneeSelect";

export interface Draft {
  id: string;
  title: string;
  description: string;
  assignee: string;
  /** As typed, which may be a lone minus. */
  priority: string;
  depends_on: string[];
  approval: boolean;
}

export function newDraft(tasks: Draft[], assignee: string): Draft {
  const id = `t${Number(tasks.at(-1)?.id.slice(1) ?? 0) + 1}`;
  return {
    id,
    title: "",
    description: "",
    assignee,
    priority: "",
    depends_on: [],
    approval: false,
  };
}

/** A task can wait only for those above it, so no plan has a cycle. */
export function PlanComposer(props: { tasks: Draft[]; onChange: (tasks: Draft[]) => void }) {
  const { tasks, onChange } = props;
  const remove = (id: string) =>
    onChange(
      tasks
        .filter((task) => task.id !== id)
        .map((task) => ({ ...task, depends_on: task.depends_on.filter((each) => each !== id) })),
    );
  return (
    <div className="stack">
      {tasks.map((task, index) => (
        <TaskFields
          key={task.id}
          task={task}
          earlier={tasks.slice(0, index)}
          onChange={(changes) =>
            onChange(tasks.map((each) => (each === task ? { ...task, ...changes } : each)))
          }
          onRemove={tasks.length > 1 ? () => remove(task.id) : undefined}
        />
      ))}
      <div className="row">
        <Button
          icon={Plus}
          onClick={() => onChange([...tasks, newDraft(tasks, tasks.at(-1)!.assignee)])}
        >
          Add a task
        </Button>
      </div>
    </div>
  );
}

interface TaskProps {
  task: Draft;
  earlier: Draft[];
  onChange: (changes: Partial<Draft>) => void;
  onRemove?: () => void;
}

function TaskFields({ task, earlier, onChange, onRemove }: TaskProps) {
  const typed = (name: "title" | "description" | "priority") => ({
    value: task[name],
    onChange: (event: { target: { value: string } }) => onChange({ [name]: event.target.value }),
  });
  const depend = (id: string, on: boolean) =>
    onChange({
      depends_on: [...task.depends_on.filter((each) => each !== id), ...(on ? [id] : [])],
    });
  return (
    <div className="card launch-task" role="group" aria-label={`Task ${earlier.length + 1}`}>
      <div className="launch-fields">
        <label className="grow">
          Task
          <input required maxLength={1000} {...typed("title")} />
        </label>
        <label>
          Assignee
          <AssigneeSelect value={task.assignee} onChange={(assignee) => onChange({ assignee })} />
        </label>
        <label>
          Priority
          <input type="number" placeholder="0" {...typed("priority")} />
        </label>
        <Button
          variant="quiet"
          icon={Trash2}
          label="Remove this task"
          unavailable={onRemove ? null : "A plan needs a task"}
          onClick={onRemove}
        />
      </div>
      <textarea rows={1} aria-label="Details" placeholder="Details" {...typed("description")} />
      <div className="launch-after">
        <span className="faint">Starts after</span>
        {earlier.map(({ id, title }, index) => (
          <label key={id}>
            <input
              type="checkbox"
              checked={task.depends_on.includes(id)}
              onChange={(event) => depend(id, event.target.checked)}
            />
            <span className="clip">{title || `Task ${index + 1}`}</span>
          </label>
        ))}
        <label>
          <input
            type="checkbox"
            checked={task.approval}
            onChange={(event) => onChange({ approval: event.target.checked })}
          />
          A person's approval
        </label>
      </div>
    </div>
  );
}
