import { useMutation } from "@tanstack/react-query";
import { Play } from "lucide-react";
import { useState } from "react";
import { api, type Schema, unwrap } from "@/api/client";
import { navigate, sessionPath } from "@/lib/router";
import { Store, useStore } from "@/lib/store";
import { Button, Dialog, ErrorText, Segmented } from "@/ui";
import { AssigneeSelect } from "./AssigneeSelect";
import { type Draft, newDraft, PlanComposer } from "./PlanComposer";

const MODES = [
  ["prompt", "Prompt"],
  ["plan", "Plan"],
] as const;

const BLANK = { mode: "prompt" as "prompt" | "plan", prompt: "", tasks: [] as Draft[] };

// It outlasts the dialog, so that a stray click or Escape loses nothing.
const draft = new Store(BLANK);
const edit = (changes: Partial<typeof BLANK>) => draft.set({ ...draft.get(), ...changes });

export function LaunchDialog(props: { assignee: string; onClose: () => void }) {
  const { mode, prompt, tasks } = useStore(draft);
  const [assignee, setAssignee] = useState(props.assignee);
  const launch = useMutation({
    mutationFn: (body: Schema["Order"]) => unwrap(api.POST("/api/v1/launches", { body })),
    onSuccess: ({ session_id }) => {
      draft.set(BLANK);
      navigate(sessionPath(session_id));
    },
  });
  const planning = mode === "plan";

  function submit(form: HTMLFormElement) {
    const fields = new FormData(form);
    const number = (name: string) => (fields.get(name) ? Number(fields.get(name)) : undefined);
    const composed = tasks.map(({ priority, ...task }) => ({ ...task, priority: +priority }));
    launch.mutate({
      prompt,
      retries: number("retries"),
      budget: { cost_usd: number("cost_usd") },
      ...(planning ? { tasks: composed } : { assignee, priority: number("priority") }),
    });
  }

  return (
    <Dialog title="Launch" variant="wide" onClose={props.onClose}>
      <form
        className="launch"
        onSubmit={(event) => {
          event.preventDefault();
          if (!launch.isPending) submit(event.currentTarget);
        }}
        onKeyDown={(event) => {
          if (event.key !== "Enter") return;
          const sends = event.metaKey || event.ctrlKey;
          // Enter in a task's title must not launch half a plan.
          if (sends || event.target instanceof HTMLInputElement) event.preventDefault();
          if (sends) event.currentTarget.requestSubmit();
        }}
      >
        <div className="row">
          <Segmented
            label="What to launch"
            options={MODES}
            value={mode}
            onChange={(mode) =>
              edit({ mode, tasks: tasks.length ? tasks : [newDraft(tasks, assignee)] })
            }
          />
        </div>
        <label>
          {planning ? "What the plan is for" : "What should be done"}
          <textarea
            data-autofocus
            required={!planning}
            rows={planning ? 2 : 5}
            value={prompt}
            onChange={(event) => edit({ prompt: event.target.value })}
          />
        </label>
        {planning && <PlanComposer tasks={tasks} onChange={(tasks) => edit({ tasks })} />}
        <div className="launch-fields">
          {!planning && (
            <>
              <label className="grow">
                Assignee
                <AssigneeSelect value={assignee} onChange={setAssignee} />
              </label>
              <label>
                Priority
                <input name="priority" type="number" placeholder="0" />
              </label>
            </>
          )}
          <label>
            Retries
            <input name="retries" type="number" min={0} max={100} placeholder="0" />
          </label>
          <label>
            Budget, $
            <input name="cost_usd" type="number" min={0} step="any" placeholder="None" />
          </label>
          {planning && <span className="grow" />}
          <Button
            type="submit"
            variant="primary"
            icon={Play}
            label="Ctrl+Enter"
            unavailable={launch.isPending ? "Launching" : null}
          >
            Launch
          </Button>
        </div>
        <ErrorText error={launch.error} />
      </form>
    </Dialog>
  );
}
