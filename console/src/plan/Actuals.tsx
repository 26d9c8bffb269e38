import { useEffect } from "react";
import type { Schema } from "@/api/client";
import { useStepping } from "@/diagram/hooks";
import { useNow } from "@/lib/clock";
import { duration, offset } from "@/lib/format";
import { useRows } from "@/lib/rows";
import { clamp } from "@/timeline/core/search";
import { StatusIcon, toneOf } from "@/ui";
import { endOf, isLive, useSession } from "@/workspace/context";
import { select, useSelected } from "@/workspace/selection";
import type { Tasks } from "./PlanGraph";

const ROW = 44;

interface Props {
  run: Schema["RunView"];
  records: Schema["TaskRecord"][];
  tasks: Tasks;
}

/** Every task that was ever planned, beside when it ran and how that differed. */
export function Actuals({ run, records, tasks }: Props) {
  const { ref, first, last } = useRows(records.length, ROW);
  const selected = useSelected("task");
  const at = records.findIndex(({ id }) => id === selected);
  useStepping(records, at, ({ id }) => select("task", id));
  useEffect(() => {
    const list = ref.current!;
    if (at >= 0)
      list.scrollTop = clamp(list.scrollTop, (at + 1) * ROW - list.clientHeight, at * ROW);
  }, [at, ref]);

  const now = useNow(isLive(run) ? 500 : null);
  const stopped = endOf(useSession());
  const end = run.ended_ms ?? stopped ?? now;
  const percent = (ms: number) => `${clamp((ms / (end - run.started_ms || 1)) * 100, 0, 100)}%`;

  return (
    <div className="actuals">
      <div className="actuals-row eyebrow" aria-hidden>
        <span>Planned</span>
        <span className="row">
          <span className="grow">When it ran</span>
          {offset(end - run.started_ms)}
        </span>
        <span>Took</span>
        <span>Against the first plan</span>
      </div>
      <div ref={ref} role="group" aria-label="Planned and actual">
        <div style={{ height: records.length * ROW, paddingTop: first * ROW }}>
          {records.slice(first, last).map(({ id, title, assignee, departures }) => {
            const { status = "not_needed", attempts = [] } = tasks.get(id) ?? {};
            const took = attempts.map((each) => (each.ended_ms ?? end) - each.started_ms);
            return (
              <button
                key={id}
                type="button"
                className="actuals-row"
                aria-pressed={id === selected}
                onClick={() => select("task", id)}
              >
                <span className="row">
                  <StatusIcon status={status} />
                  <span className="grow" title={title}>
                    <span className="clip">{tasks.has(id) ? title : <del>{title}</del>}</span>
                    <span className="clip faint">{assignee}</span>
                  </span>
                </span>
                <span className="actuals-track">
                  {attempts.map(({ started_ms }, index) => (
                    <i
                      key={index}
                      data-tone={index === attempts.length - 1 ? toneOf(status) : "neutral"}
                      style={{
                        left: percent(started_ms - run.started_ms),
                        width: percent(took[index]),
                      }}
                    />
                  ))}
                </span>
                <span>{took.length > 0 && duration(took.reduce((a, b) => a + b))}</span>
                <span
                  className={departures.length ? "clamp" : "faint"}
                  title={departures.join("\n")}
                >
                  {departures.join(" · ") ||
                    (status === "completed" ? "As planned" : status === "failed" && "Failed")}
                </span>
              </button>
            );
          })}
        </div>
      </div>
    </div>
  );
}
