import { ChevronLeft, ChevronRight } from "lucide-react";
import { useState } from "react";
import type { Schema } from "@/api/client";
import { SelectLink } from "@/inspector/SelectLink";
import { count, offset } from "@/lib/format";
import { setParams } from "@/lib/router";
import { useShortcut } from "@/lib/shortcuts";
import { useInterventions } from "@/trajectory/interventions";
import { Button, Text } from "@/ui";
import { useSession } from "@/workspace/context";
import { ChangeTag } from "./ChangeTag";

const name = (index: number) => (index ? `Revision ${index}` : "First plan");

/** Chooses a revision, and says what caused it and what it changed. */
export function RevisionBar({ history }: { history: Schema["PlanHistory"] }) {
  const { revisions, index, tasks } = history;
  const at = revisions.findIndex((revision) => revision.index === index);
  const { reason, time_ms, intervention_id } = revisions[at];
  // The latest has no number in the address, so that the view keeps to whichever is latest.
  const show = (place: number) =>
    revisions[place] &&
    setParams({ revision: place < revisions.length - 1 ? String(revisions[place].index) : null });
  useShortcut("previousRevision", () => show(at - 1));
  useShortcut("nextRevision", () => show(at + 1));

  const interventions = useInterventions();
  const causeId = interventions.find(({ id }) => id === intervention_id)?.cause_id;
  const cause = interventions.find(({ id }) => id === causeId);
  const began = useSession().started_ms;
  const changes = tasks.filter((task) => task.change);
  const [shown, setShown] = useState(20);
  // On a short screen the graph needs the room, and its cards carry the same labels.
  const [open, setOpen] = useState(() => innerHeight >= 850);
  const tally = (["added", "removed", "changed"] as const)
    .filter((change) => revisions[at][change] > 0)
    .map((change) => `${count(revisions[at][change])} ${change}`);
  if (revisions.length === 1 && !reason) return null;

  return (
    <section className="revision" aria-label="Revision" tabIndex={0}>
      {revisions.length > 1 && (
        <div className="row revision-choice">
          <Button
            variant="quiet"
            icon={ChevronLeft}
            label="Earlier revision"
            shortcut="previousRevision"
            unavailable={at === 0 ? "This is the first plan" : null}
            onClick={() => show(at - 1)}
          />
          <select aria-label="Revision" value={at} onChange={(e) => show(Number(e.target.value))}>
            {revisions.map((revision, place) => (
              <option key={place} value={place}>
                {name(revision.index)}
              </option>
            ))}
          </select>
          <Button
            variant="quiet"
            icon={ChevronRight}
            label="Later revision"
            shortcut="nextRevision"
            unavailable={at === revisions.length - 1 ? "This is the latest revision" : null}
            onClick={() => show(at + 1)}
          />
        </div>
      )}
      <div className="grow stack">
        <p>
          {index > 0 && <span className="faint">{offset(time_ms - began)} · </span>}
          {cause && (
            <>
              <SelectLink kind="intervention" id={cause.id}>
                {cause.title}
                {cause.author && ` by ${cause.author}`}
              </SelectLink>
              {": "}
            </>
          )}
          <Text limit={240}>{reason}</Text>{" "}
          {tally.length > 0 && (
            <button
              type="button"
              className="link revision-tally"
              aria-expanded={open}
              onClick={() => setOpen(!open)}
            >
              <ChevronRight aria-hidden />
              {tally.join(", ")}
            </button>
          )}
        </p>
        {open && changes.length > 0 && (
          <ul aria-label="Changes">
            {changes.slice(0, shown).map((task) => (
              <li key={task.id}>
                <ChangeTag change={task.change!} />
                <span>
                  <SelectLink kind="task" id={task.id}>
                    {task.title}
                  </SelectLink>
                  {task.changed_fields.map((field) => (
                    <FieldChange key={field.name} {...field} />
                  ))}
                </span>
              </li>
            ))}
          </ul>
        )}
        {open && changes.length > shown && (
          <button type="button" className="link" onClick={() => setShown(shown + 200)}>
            Show more ({count(changes.length - shown)} left)
          </button>
        )}
      </div>
    </section>
  );
}

function FieldChange({ name, before, after }: Schema["FieldChange"]) {
  return (
    <span className="faint">
      {` · ${name} `}
      {before && (
        <del>
          <Text limit={160}>{before}</Text>
        </del>
      )}
      {before && after && " → "}
      {after && (
        <ins>
          <Text limit={160}>{after}</Text>
        </ins>
      )}
    </span>
  );
}
