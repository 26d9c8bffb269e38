import "./helm.css";

import { Navigation, Pause, Play, Square } from "lucide-react";
import { useRef, useState } from "react";
import { useShortcut } from "@/lib/shortcuts";
import { Button, Dialog, ErrorText } from "@/ui";
import { useSession } from "./context";
import { useControl, useObstacle } from "./controls";
import { Receipts } from "./Receipts";

type Sender = ReturnType<typeof useControl>;

/** Steer, Pause and Cancel, with their receipts. It never scrolls out of view. */
export function Helm() {
  const control = useControl();
  return (
    <section className="helm card" aria-label="Controls">
      <div className="row">
        <SteerForm control={control} />
        <PauseButton control={control} />
        <CancelButton control={control} />
      </div>
      <ErrorText error={control.error} />
      <Receipts />
    </section>
  );
}

function SteerForm({ control }: { control: Sender }) {
  const { agents } = useSession();
  const [note, setNote] = useState("");
  const [agent, setAgent] = useState("");
  const [interrupt, setInterrupt] = useState(false);
  const obstacle = useObstacle("steer");
  const noInterrupt = useObstacle("interrupt");
  const field = useRef<HTMLTextAreaElement>(null);
  useShortcut("steer", () => field.current?.focus(), !obstacle);

  function send() {
    if (!note.trim()) return field.current?.focus();
    if (control.isPending) return;
    control.mutate(
      { kind: "steer", note, agent, interrupt: interrupt && !noInterrupt },
      {
        onSuccess() {
          setNote((typed) => (typed === note ? "" : typed));
          setInterrupt(false);
        },
      },
    );
  }

  return (
    <div className="row grow">
      <textarea
        ref={field}
        className="grow"
        rows={1}
        aria-label="Steer"
        placeholder={obstacle ?? "Tell the agents what to do differently…"}
        // What was typed stays within reach when the run ends under it.
        disabled={!!obstacle && !note}
        value={note}
        onChange={(event) => setNote(event.target.value)}
        onKeyDown={(event) => {
          if (event.key !== "Enter" || event.shiftKey || event.nativeEvent.isComposing) return;
          event.preventDefault();
          send();
        }}
      />
      {!obstacle && (
        <>
          <select
            aria-label="Steer whom"
            value={agent}
            onChange={(event) => setAgent(event.target.value)}
          >
            <option value="">Any agent</option>
            {agents.map((name) => (
              <option key={name} value={name}>
                {name}
              </option>
            ))}
          </select>
          <label
            className="row"
            title={noInterrupt ?? "Stop the call in flight and start it again with this note"}
          >
            <input
              type="checkbox"
              checked={interrupt && !noInterrupt}
              disabled={!!noInterrupt}
              onChange={(event) => setInterrupt(event.target.checked)}
            />
            Interrupt
          </label>
        </>
      )}
      <Button
        variant="primary"
        icon={Navigation}
        shortcut="steer"
        label="Steer"
        unavailable={obstacle}
        onClick={send}
      >
        Steer
      </Button>
    </div>
  );
}

function PauseButton({ control }: { control: Sender }) {
  const session = useSession();
  const paused = [session, ...session.runs].some(({ status }) => status === "paused");
  const kind = paused ? "resume" : "pause";
  const obstacle = useObstacle(kind);
  const send = () => control.mutate({ kind });
  useShortcut("pause", send, !obstacle);
  const name = paused ? "Resume" : "Pause";
  return (
    <Button
      variant={paused ? "primary" : "plain"}
      icon={paused ? Play : Pause}
      shortcut="pause"
      label={name}
      unavailable={obstacle}
      onClick={send}
    >
      {name}
    </Button>
  );
}

function CancelButton({ control }: { control: Sender }) {
  const [asking, setAsking] = useState(false);
  const obstacle = useObstacle("cancel");
  const noun = useSession().unsteerable ? "session" : "run";
  useShortcut("cancel", () => setAsking(true), !obstacle);
  return (
    <>
      <Button
        icon={Square}
        shortcut="cancel"
        label="Cancel"
        unavailable={obstacle}
        onClick={() => setAsking(true)}
      >
        Cancel
      </Button>
      {asking && (
        <Dialog title={`Cancel this ${noun}?`} onClose={() => setAsking(false)}>
          <p>
            Work in flight is stopped and unfinished tasks are cancelled. What tools have already
            done is not undone.
          </p>
          <div className="row">
            <Button
              variant="danger"
              data-autofocus
              onClick={() => {
                setAsking(false);
                control.mutate({ kind: "cancel" });
              }}
            >
              Cancel the {noun}
            </Button>
            <Button onClick={() => setAsking(false)}>Keep running</Button>
          </div>
        </Dialog>
      )}
    </>
  );
}
