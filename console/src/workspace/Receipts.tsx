import type { Schema } from "@/api/client";
import { label } from "@/lib/format";
import { useStore } from "@/lib/store";
import { Status } from "@/ui";
import { useLive } from "./context";

const STAGES: Schema["ControlState"][] = ["queued", "delivered", "applied"];
const MOST = 3;

/** The latest control, and any earlier one that has not had its effect yet. */
export function Receipts() {
  const controls = useStore(useLive().controls);
  const shown = controls
    .filter(
      ({ state }, at) => at === controls.length - 1 || state === "queued" || state === "delivered",
    )
    .slice(-MOST);
  return (
    <ul className="receipts" aria-label="Receipts" aria-live="polite">
      {shown.map((control) => (
        <Receipt key={control.id} control={control} />
      ))}
    </ul>
  );
}

function Receipt({ control }: { control: Schema["ControlView"] }) {
  const { kind, state, agent, task_id, note, detail, author } = control;
  const reached = STAGES.indexOf(state);
  return (
    <li className="row" data-state={state}>
      <strong className="toned" data-tone="person">
        {label(kind)} {task_id} {agent && `to ${agent}`}
      </strong>
      {note && (
        <q className="clip" title={note}>
          {note}
        </q>
      )}
      <span className="faint clip grow" title={detail}>
        {[author && `by ${author}`, detail].filter(Boolean).join(" · ")}
      </span>
      {reached < 0 ? (
        <Status status={state} />
      ) : (
        <span
          className="stages"
          role="img"
          aria-label={label(state)}
          data-tone={state === "applied" ? "good" : "live"}
        >
          {STAGES.map((stage, at) => (
            <span key={stage} data-reached={at <= reached}>
              {label(stage)}
            </span>
          ))}
        </span>
      )}
    </li>
  );
}
