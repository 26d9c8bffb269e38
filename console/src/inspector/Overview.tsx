import { useMutation } from "@tanstack/react-query";
import { Trash2 } from "lucide-react";
import { useState } from "react";
import { useBarred } from "@/api/caller";
import { api, type Schema, unwrap } from "@/api/client";
import { amount, count, dateTime, plural } from "@/lib/format";
import { navigate } from "@/lib/router";
import { Button, CopyButton, Dialog, ErrorText, Facts, Section, Text, toneOf } from "@/ui";
import { isLive, useSession } from "@/workspace/context";
import { SpanList } from "./SpanList";

/** What the inspector shows until something is selected. */
export function Overview() {
  const session = useSession();
  const run = session.runs.at(-1);
  return (
    <>
      <div className="panel-header">
        <div className="row">
          <h2 className="eyebrow grow">Overview</h2>
          <CopyButton text={session.id} label="Copy the session's id" />
          {!session.runs.some(isLive) && <Delete session={session} />}
        </div>
      </div>
      {run && <Run run={run} title={session.title} />}
      <SpanList title="Failures" where={(spans, span) => spans.failed(span)} />
    </>
  );
}

export function SessionFacts() {
  const session = useSession();
  const run = session.runs.at(-1);
  const { input_tokens, output_tokens, cache_read_tokens, unpriced_calls } = session;
  return (
    <Section title="Session">
      <Facts
        items={[
          ["Started", dateTime(session.started_ms)],
          ["Runs", session.run_count > 1 && count(session.run_count)],
          [
            "Tokens",
            input_tokens + output_tokens > 0 &&
              `${count(input_tokens)} in, ${count(output_tokens)} out`,
          ],
          ["From cache", cache_read_tokens > 0 && plural(cache_read_tokens, "token")],
          ["No known price", unpriced_calls > 0 && plural(unpriced_calls, "model call")],
          ...Object.entries(session.labels),
          ...Object.entries(run?.scores ?? {}).map(
            ([name, score]) => [`Score: ${name}`, String(score)] as const,
          ),
          ["Id", <code>{session.id}</code>],
        ]}
      />
    </Section>
  );
}

function Run({ run, title }: { run: Schema["RunView"]; title: string }) {
  const goals = run.goals.filter((goal) => goal.summary !== run.input && goal.summary !== title);
  const budget = Object.entries(run.budget);
  return (
    <>
      {(run.reason || run.waiting_for) && (
        <p className="callout" data-tone={toneOf(run.status)}>
          <Text>{run.reason || run.waiting_for}</Text>
        </p>
      )}
      {run.input && run.input !== title && (
        <Section title="Request">
          <Text limit={500}>{run.input}</Text>
        </Section>
      )}
      {goals.length > 0 && (
        <Section title="Goals">
          {goals.map((goal) => (
            <Text key={goal.id}>{goal.summary}</Text>
          ))}
        </Section>
      )}
      {run.output && (
        <Section title="Result" actions={<CopyButton text={run.output} label="Copy the result" />}>
          <Text>{run.output}</Text>
        </Section>
      )}
      {budget.length > 0 && (
        <Section title="Budget">
          {budget.map(([resource, limit]) => {
            const used = run.usage[resource as keyof Schema["Usage"]] ?? 0;
            return (
              <label
                key={resource}
                className="budget"
                data-tone={used >= 0.8 * limit ? "warn" : "live"}
              >
                <span>
                  {amount(resource, used)}{" "}
                  <span className="faint">of {amount(resource, limit)}</span>
                </span>
                <progress max={limit} value={used} />
              </label>
            );
          })}
        </Section>
      )}
    </>
  );
}

function Delete({ session }: { session: Schema["SessionDetail"] }) {
  const [asking, setAsking] = useState(false);
  const params = { path: { session_id: session.id } };
  const remove = useMutation({
    mutationFn: () => unwrap(api.DELETE("/api/v1/sessions/{session_id}", { params })),
    onSuccess: () => navigate("/sessions", { replace: true }),
  });
  return (
    <>
      <Button
        variant="quiet"
        icon={Trash2}
        label="Delete this session"
        unavailable={useBarred("manage")}
        onClick={() => setAsking(true)}
      />
      {asking && (
        <Dialog title="Delete this session?" onClose={() => setAsking(false)}>
          <p>
            Its {plural(session.span_count, "span")} and all else that is stored about it go for
            good.
          </p>
          <ErrorText error={remove.error} />
          <div className="row">
            <Button variant="danger" disabled={remove.isPending} onClick={() => remove.mutate()}>
              Delete
            </Button>
            <Button data-autofocus onClick={() => setAsking(false)}>
              Keep
            </Button>
          </div>
        </Dialog>
      )}
    </>
  );
}
