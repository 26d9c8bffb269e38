import { useMutation } from "@tanstack/react-query";
import { Check, X } from "lucide-react";
import { useBarred } from "@/api/caller";
import { api, queries, unwrap } from "@/api/client";
import { Ago, Button, ErrorText, Section } from "@/ui";
import { useSession, useSessionQuery } from "@/workspace/context";

const CHOICES = [
  [true, "Correct", Check],
  [false, "Incorrect", X],
] as const;

/** A person's verdict on a task's result. Pressing the same button again takes it away. */
export function TaskScore({ runId, taskId }: { runId: string; taskId: string }) {
  const session_id = useSession().id;
  const barred = useBarred("act");
  const { data, error } = useSessionQuery(["scores"], () =>
    unwrap(
      api.GET("/api/v1/sessions/{session_id}/scores", {
        params: { path: { session_id }, query: { limit: 100_000 } },
      }),
    ),
  );
  const score = data?.items.find(({ run_id, task_id }) => run_id === runId && task_id === taskId);
  const save = useMutation({
    mutationFn: (correct: boolean | null) =>
      unwrap(
        api.PUT("/api/v1/sessions/{session_id}/runs/{run_id}/tasks/{task_id}/score", {
          params: { path: { session_id, run_id: runId, task_id: taskId } },
          body: { correct },
        }),
      ),
    onSuccess: () => queries.invalidateQueries({ queryKey: ["session", session_id] }),
  });
  return (
    <Section title="Score">
      <div className="row">
        {CHOICES.map(([correct, name, icon]) => (
          <Button
            key={name}
            icon={icon}
            unavailable={barred}
            aria-pressed={score?.correct === correct}
            onClick={() => save.mutate(score?.correct === correct ? null : correct)}
          >
            {name}
          </Button>
        ))}
      </div>
      {score && (
        <p className="faint">
          Scored by {score.author} · <Ago time={score.scored_ms} />
        </p>
      )}
      <ErrorText error={save.error ?? error} />
    </Section>
  );
}
