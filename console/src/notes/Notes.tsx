import "./notes.css";

import { useMutation } from "@tanstack/react-query";
import { Compass, Reply, Trash2 } from "lucide-react";
import { useRef, useState } from "react";
import { caller, useBarred } from "@/api/caller";
import { api, queries, type Schema, unwrap } from "@/api/client";
import { SelectLink } from "@/inspector/SelectLink";
import { count, offset } from "@/lib/format";
import { useShortcut } from "@/lib/shortcuts";
import { useStore } from "@/lib/store";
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
  const session_id = useSession().id;
  const [shown, setShown] = useState(20);
  const notes = (data?.items ?? []).filter(
    ({ target, target_id }) =>
      !selection || (target === selection.kind && target_id === selection.id),
  );
  const target = selection && isTarget(selection.kind) && selection.kind;
  if (!target && notes.length === 0) return null;
  const threads = [...Map.groupBy(notes, (note) => note.reply_to || note.id)];
  return (
    <Section title="Notes">
      {threads.length > shown && (
        <button type="button" className="link" onClick={() => setShown(shown + 50)}>
          Show earlier ({count(threads.length - shown)} left)
        </button>
      )}
      {threads.slice(-shown).map(([id, thread]) => (
        <Thread key={id} notes={thread} linked={!selection} />
      ))}
      {target && (
        <Composer
          name={`Note on this ${target}`}
          prompt={`Add a note on this ${target}`}
          send={(text) =>
            unwrap(
              api.POST(PATH, {
                params: { path: { session_id } },
                body: { target, target_id: selection.id, text },
              }),
            )
          }
        />
      )}
    </Section>
  );
}

function Thread({ notes: [first, ...replies], linked }: { notes: Note[]; linked: boolean }) {
  const [replying, setReplying] = useState(false);
  const params = { path: { session_id: useSession().id, note_id: first.id } };
  async function reply(text: string) {
    await unwrap(api.POST(`${PATH}/{note_id}/replies`, { params, body: { text } }));
    setReplying(false);
  }
  return (
    <>
      <NoteCard note={first} linked={linked} onReply={() => setReplying(!replying)} />
      <div className="note-replies stack">
        {replies.map((note) => (
          <NoteCard key={note.id} note={note} linked={false} />
        ))}
        {replying && (
          <Composer isReply name="Your reply" prompt={`Reply to ${first.author}`} send={reply} />
        )}
      </div>
    </>
  );
}

interface ComposerProps {
  name: string;
  prompt: string;
  isReply?: boolean;
  send: (text: string) => Promise<unknown>;
}

function Composer({ name, prompt, isReply, send }: ComposerProps) {
  const session_id = useSession().id;
  const barred = useBarred("act");
  const [text, setText] = useState("");
  const field = useRef<HTMLTextAreaElement>(null);
  useShortcut("note", () => field.current!.focus(), !isReply);
  const add = useMutation({
    mutationFn: () => send(text),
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
        aria-label={name}
        placeholder={barred ?? prompt}
        disabled={!!barred}
        autoFocus={isReply}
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
          {isReply ? "Add reply" : "Add note"}
        </Button>
      )}
      <ErrorText error={add.error} />
    </div>
  );
}

function NoteCard({
  note,
  linked,
  onReply,
}: {
  note: Note;
  linked: boolean;
  onReply?: () => void;
}) {
  const barred = useBarred("act");
  const mine = useStore(caller)?.name === note.author;
  const notTheirs = useBarred("manage") && !mine ? "Only its author or an admin can." : null;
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
        {onReply && (
          <Button
            variant="quiet"
            icon={Reply}
            label="Reply"
            unavailable={barred}
            onClick={onReply}
          />
        )}
        <Button
          variant="quiet"
          icon={Trash2}
          unavailable={barred ?? notTheirs}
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
