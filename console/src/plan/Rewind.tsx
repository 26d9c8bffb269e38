import { Undo2 } from "lucide-react";
import { useState } from "react";
import type { Schema } from "@/api/client";
import { useShortcut } from "@/lib/shortcuts";
import { Button, Dialog, ErrorText } from "@/ui";
import { isLive } from "@/workspace/context";
import { useControl, useObstacle } from "@/workspace/controls";
import { useSelected } from "@/workspace/selection";
import type { Tasks } from "./PlanGraph";

/** Runs the selected task again, after saying what that repeats. */
export function Rewind({ run, tasks }: { run: Schema["RunView"]; tasks: Tasks }) {
  const task = tasks.get(useSelected("task") ?? "");
  const obstacle =
    useObstacle("rewind_to") ??
    (!isLive(run)
      ? "This run has ended."
      : !task
        ? "Select a task first."
        : task.status === "pending"
          ? "This task has not run yet."
          : null);
  const control = useControl();
  const [asked, setAsked] = useState<Schema["TaskView"] | null>(null);
  const ask = () => {
    control.reset();
    setAsked(task!);
  };
  useShortcut("rewind", ask, !obstacle);
  const close = () => setAsked(null);

  return (
    <>
      <Button variant="quiet" icon={Undo2} shortcut="rewind" unavailable={obstacle} onClick={ask}>
        Rewind to task
      </Button>
      {asked && (
        <Dialog title="Rewind to this task?" onClose={close}>
          <p className="prose">
            <strong>{asked.title || asked.id}</strong> will run again, and so will every task that
            depends on it. What their tools have done is not undone, and may be done twice.
          </p>
          <ErrorText error={control.error} />
          <div className="row">
            <span className="grow" />
            <Button data-autofocus onClick={close}>
              Keep going
            </Button>
            <Button
              variant="primary"
              disabled={control.isPending}
              onClick={() =>
                control.mutate(
                  { kind: "rewind_to", task_id: asked.id, run_id: run.id },
                  { onSuccess: close },
                )
              }
            >
              Rewind
            </Button>
          </div>
        </Dialog>
      )}
    </>
  );
}
