import { useEffect, useLayoutEffect, useRef } from "react";
import { offset } from "@/lib/format";
import { useRows } from "@/lib/rows";
import { Elapsed, KindIcon, Status } from "@/ui";
import { usePlan } from "@/workspace/context";
import { select, useSelected } from "@/workspace/selection";
import type { Layout, Track } from "./core/layout";
import { clamp } from "./core/search";
import { NONE } from "./core/table";

const ROW = 28;

/** The timeline in words, for reading down and for screen readers. */
export function Steps({ layout, track, live }: { layout: Layout; track: Track; live: boolean }) {
  const { spans, order } = layout;
  const { ref, first, last } = useRows(track.length, ROW);
  const origin = spans.start[order[0]];
  const titles = new Map(usePlan()?.tasks.map((task) => [task.id, task.title]));
  const selected = spans.find(useSelected("span") ?? "");
  const position = selected === NONE ? NONE : layout.position(track, selected);
  const listed = position !== NONE && track[position] === selected;

  // It keeps to the latest step until the reader scrolls away or selects one.
  const following = useRef(live);
  useLayoutEffect(() => {
    if (following.current && !listed) ref.current!.scrollTop = track.length * ROW;
  });
  useEffect(() => {
    const list = ref.current!;
    if (listed)
      list.scrollTop = clamp(
        list.scrollTop,
        (position + 1) * ROW - list.clientHeight,
        position * ROW,
      );
    // eslint-disable-next-line react-hooks/exhaustive-deps -- not when a late span moves it
  }, [selected, listed]);

  return (
    <div
      ref={ref}
      className="steps"
      role="listbox"
      aria-label="Steps"
      aria-activedescendant={
        listed && position >= first && position < last ? `step-${selected}` : undefined
      }
      tabIndex={0}
      onScroll={({ currentTarget: list }) => {
        following.current = live && list.scrollHeight - list.scrollTop - list.clientHeight < ROW;
      }}
      onKeyDown={(event) => {
        const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
        const next = step && track[listed ? position + step : first];
        if (next === undefined) return;
        event.preventDefault();
        select("span", spans.get(next).key);
      }}
    >
      <div style={{ height: track.length * ROW, paddingTop: first * ROW }}>
        {track.slice(first, last).map((index, at) => {
          const span = spans.get(index);
          return (
            <div
              key={index}
              id={`step-${index}`}
              role="option"
              aria-selected={index === selected}
              aria-posinset={first + at + 1}
              aria-setsize={track.length}
              onClick={() => select("span", span.key)}
            >
              <span className="clip">{span.agent}</span>
              <span className="faint">
                {offset(span.start - origin, spans.latest - origin < 10_000 ? 1 : 100)}
              </span>
              <span className="row">
                <KindIcon kind={span.kind} />
                <span className="clip">{span.name}</span>
                {span.status !== "ok" && <Status status={span.status} />}
                <span className="faint clip grow">{titles.get(span.taskId)}</span>
              </span>
              <span className="faint">
                <Elapsed start={span.start} end={span.end} />
              </span>
            </div>
          );
        })}
      </div>
    </div>
  );
}
