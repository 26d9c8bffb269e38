import "./notes.css";

import { useMutation } from "@tanstack/react-query";
import { Compass, Trash2 } from "lucide-react";
import { useRef, useState } from "react";
import { api, queries, type Schema, unwrap } from "@/api/client";
import { SelectLink } from "@/inspector/SelectLink";
import { offset } from "@/lib/format";
import { useShortcut } from "@/lib/shortcuts";
import { NONE } from "@/timeline/core/table";
import { useInterventions } from "@/trajectory/interventions";
import { Ago, Button, ErrorText, Section, Text } from "@/ui";
import { useLive, useSession, useSessionQuery } from "@/workspace/context";
import { useControl, useObstacle } from "@/workspace/controls";
import type { Selection } from "@/workspace/selection";

type Note = Schema["NoteView"];

const PATH = "/api/v1/sessions/{session_id}/notes";
const isTarget = (kind: string): kind is Note["target"] =>
  ["span", "task", "moment"].includes(kind);
const refresh = (session: string) => queries.invalidateQueries({ queryKey: ["session", session] });

/** Under a span, task or moment: its notes, and a box for another. Under the overview: all. */
export function Notes({ selection }: { selection: Selection | null }) {
  const { data } = useSessionQuery(["notes"], (session_id) =>
    unwrap(api.GET(PATH, { params: { path: { session_id }, query: { limit: 100_000 } } })),
  );
  const notes = (data?.items ?? []).filter(
    ({ target, target_id }) =>
      !selection || (target === selection.kind && target_id === selection.id),
  );
  const target = selection && isTarget(selection.kind) && selection.kind;
  if (!target && notes.length === 0) return null;
  return (
    <Section title="Notes">
      {notes.map((note) => (
        <NoteCard key={note.id} note={note} linked={!selection} />
      ))}
      {target && <Composer target={target} id={selection.id} />}
    </Section>
  );
}

function Composer({ target, id }: { target: Note["target"]; id: string }) {
  const session_id = useSession().id;
  const [text, setText] = useState("");
  const field = useRef<HTMLTextAreaElement>(null);
  useShortcut("note", () => field.current!.focus());
  const add = useMutation({
    mutationFn: () =>
      unwrap(
        api.POST(PATH, { params: { path: { session_id } }, body: { target, target_id: id, text } }),
      ),
    onSuccess: () => {
      setText("");
      return refresh(session_id);
    },
  });
  const submit = () => text.trim() && !add.isPending && add.mutate();
  return (
    <div className="note-composer">
      <textarea
        ref={field}
        rows={1}
        aria-label={`Note on this ${target}`}
        placeholder={`Add a note on this ${target}`}
        value={text}
        onChange={(event) => setText(event.target.value)}
        onKeyDown={(event) => {
          if (event.key !== "Enter" || event.shiftKey || event.nativeEvent.isComposing) return;
          event.preventDefault();
          submit();
        }}
      />
      {text.trim() && (
        <Button disabled={add.isPending} onClick={submit}>
          Add note
        </Button>
      )}
      <ErrorText error={add.error} />
    </div>
  );
}

function NoteCard({ note, linked }: { note: Note; linked: boolean }) {
  const { id: session_id, run_count } = useSession();
  const remove = useMutation({
    mutationFn: () =>
      unwrap(
        api.DELETE(`${PATH}/{note_id}`, { params: { path: { session_id, note_id: note.id } } }),
      ),
    onSuccess: () => refresh(session_id),
  });
  // The steer takes the note's id, so a second click or a second viewer can't send it twice.
  const steer = useControl();
  const obstacle = useObstacle("steer");
  const sent = useInterventions().find(({ id, kind }) => id === note.id && kind === "steer");
  const subject = useSubject(note);
  return (
    <article className="callout note" data-tone="person" aria-label={`Note by ${note.author}`}>
      <div className="row">
        <span className="clip grow">
          <strong>{note.author}</strong> · <Ago time={note.created_ms} />
        </span>
        <Button
          variant="quiet"
          icon={Trash2}
          label="Delete the note"
          onClick={() => remove.mutate()}
        />
      </div>
      <Text limit={600}>{note.text}</Text>
      <div className="row note-actions">
        {linked && (
          <SelectLink kind={note.target} id={note.target_id}>
            On {subject}
          </SelectLink>
        )}
        {sent ? (
          <SelectLink kind="intervention" id={note.id}>
            Sent as a steer{sent.state && `: ${sent.state}`}
          </SelectLink>
        ) : (
          run_count > 0 && (
            <Button
              icon={Compass}
              unavailable={obstacle}
              onClick={() => steer.mutate({ kind: "steer", id: note.id, note: note.text })}
            >
              Send as a steer
            </Button>
          )
        )}
      </div>
      <ErrorText error={steer.error ?? remove.error} />
    </article>
  );
}

function useSubject({ target, target_id }: Note): string {
  const { started_ms, runs } = useSession();
  const { spans } = useLive().layout;
  if (target === "moment") return `the moment at ${offset(Number(target_id) - started_ms, 100)}`;
  if (target === "span") {
    const span = spans.find(target_id);
    return span === NONE ? "a span" : spans.get(span).name;
  }
  const tasks = runs.flatMap((run) => run.plan?.tasks ?? []);
  return tasks.findLast(({ id }) => id === target_id)?.title || target_id;
}
