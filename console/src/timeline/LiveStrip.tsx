import { Elapsed, KindIcon, toneOf } from "@/ui";
import { useSession } from "@/workspace/context";
import { select } from "@/workspace/selection";
import type { Layout } from "./core/layout";
import { STATUSES } from "./core/table";

const MOST = 12;

/** What each agent is doing now: a wait for a person, else its oldest innermost span. */
export function LiveStrip({ layout }: { layout: Layout }) {
  const { status } = useSession();
  const { spans } = layout;
  const outer = new Set(Array.from(spans.open, (span) => spans.parent[span]));
  const innermost = [...spans.open].filter((span) => !outer.has(span));
  const byLane = Map.groupBy(innermost, (span) => layout.laneOf(span));
  const busy = layout.lanes.filter((lane) => byLane.has(lane));
  return (
    <section className="live-strip" aria-label="Now">
      <span className="eyebrow">Now</span>
      {busy.slice(0, MOST).map((lane) => {
        const doing = byLane.get(lane)!;
        const waiting = doing.find((index) => STATUSES[spans.status[index]] === "waiting");
        const span = spans.get(
          waiting ?? doing.reduce((a, b) => (spans.start[b] < spans.start[a] ? b : a)),
        );
        const between = span.kind === "agent" || span.kind === "other";
        return (
          <button
            key={lane.agent}
            type="button"
            data-tone={toneOf(span.status)}
            onClick={() => select("span", span.key)}
          >
            <strong className="clip">{lane.agent}</strong>
            <KindIcon kind={span.kind} />
            <span className="clip">
              {between && status === "paused"
                ? "paused"
                : span.name === lane.agent
                  ? "working"
                  : span.name}
            </span>
            {doing.length > 1 && <span>+{doing.length - 1}</span>}
            <span className="toned">
              <Elapsed start={span.start} />
            </span>
          </button>
        );
      })}
      {busy.length > MOST && <span className="faint">and {busy.length - MOST} more</span>}
      {busy.length === 0 && <span className="faint">No call is known to be in flight.</span>}
    </section>
  );
}
