import "./drift.css";

import { useMutation } from "@tanstack/react-query";
import { ThumbsDown, ThumbsUp } from "lucide-react";
import { useState } from "react";
import { useBarred } from "@/api/caller";
import { api, queries, type Schema, unwrap } from "@/api/client";
import { SelectLink } from "@/inspector/SelectLink";
import { count } from "@/lib/format";
import { Button, ErrorText, Section } from "@/ui";
import { useSession, useSessionQuery } from "@/workspace/context";
import type { Selection } from "@/workspace/selection";
import { DismissFinding } from "./DismissFinding";

type Finding = Schema["FindingView"];

const MARKS = [
  ["good", "Good", ThumbsUp],
  ["bad", "Bad", ThumbsDown],
] as const;

/** Under the overview: every finding, and the session's mark. Under a span: those that cite it. */
export function DriftReview({ selection }: { selection: Selection | null }) {
  if (selection) return selection.kind === "span" && <Findings spanId={selection.id} />;
  return (
    <>
      <Findings />
      <Mark />
    </>
  );
}

function Findings({ spanId }: { spanId?: string }) {
  const { data, error } = useSessionQuery(
    ["findings"],
    (session_id) =>
      unwrap(
        api.GET("/api/v1/sessions/{session_id}/findings", {
          params: { path: { session_id }, query: { limit: 100_000 } },
        }),
      ),
    { follows: useSession().run_count ? "events" : "all" },
  );
  const [shown, setShown] = useState(5);
  const findings = (data?.items ?? [])
    .filter((finding) => !spanId || finding.span_ids.includes(spanId))
    .sort((a, b) => Number(b.stands) - Number(a.stands) || b.raised_ms - a.raised_ms);
  if (findings.length === 0 && !error) return null;
  return (
    <Section title="Drift">
      <ErrorText error={error} />
      {findings.slice(0, shown).map((finding) => (
        <FindingCard key={finding.id} finding={finding} />
      ))}
      {findings.length > shown && (
        <button type="button" className="link" onClick={() => setShown(shown + 50)}>
          Show more ({count(findings.length - shown)} left)
        </button>
      )}
    </Section>
  );
}

function FindingCard({ finding }: { finding: Finding }) {
  const { id, agent, span_ids, cleared_ms, dismissed_by } = finding;
  const name = finding.kind.replaceAll("_", " ");
  const state = dismissed_by !== null ? "dismissed" : cleared_ms !== null && "over";
  return (
    <article
      className="callout finding"
      aria-label={name}
      data-tone={finding.stands ? "warn" : "neutral"}
    >
      <div className="row">
        <h3>{name}</h3>
        <span className="clip grow">{[agent, state].filter(Boolean).join(" · ")}</span>
        {dismissed_by === null && <DismissFinding findingId={id} />}
      </div>
      <p className="prose">{finding.detail}</p>
      {span_ids.length > 0 && (
        <div className="row evidence">
          Show
          {span_ids.map((spanId, index) => (
            <SelectLink key={spanId} kind="span" id={spanId}>
              {span_ids.length > 1 ? `#${index + 1}` : "the step"}
            </SelectLink>
          ))}
        </div>
      )}
    </article>
  );
}

function Mark() {
  const params = { path: { session_id: useSession().id } };
  const { data } = useSessionQuery(
    ["mark"],
    () => unwrap(api.GET("/api/v1/sessions/{session_id}/mark", { params })),
    { follows: "events" },
  );
  const barred = useBarred("act");
  const save = useMutation({
    mutationFn: (mark: Schema["MarkRequest"]["mark"]) =>
      unwrap(api.PUT("/api/v1/sessions/{session_id}/mark", { params, body: { mark } })),
    onSuccess: () => queries.invalidateQueries({ queryKey: ["session", params.path.session_id] }),
  });
  return (
    <Section title="How did it go?">
      <div className="row">
        {MARKS.map(([mark, name, icon]) => (
          <Button
            key={mark}
            icon={icon}
            unavailable={barred}
            aria-pressed={data?.mark === mark}
            onClick={() => save.mutate(data?.mark === mark ? null : mark)}
          >
            {name}
          </Button>
        ))}
      </div>
      <ErrorText error={save.error} />
      <p className="faint">
        <code>pilothouse calibrate</code> learns what is normal from good sessions.
      </p>
    </Section>
  );
}
