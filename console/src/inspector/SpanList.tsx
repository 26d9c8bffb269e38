import { useMemo, useState } from "react";
import { count } from "@/lib/format";
import type { SpanTable } from "@/timeline/core/table";
import { Elapsed, KindIcon, Section, StatusIcon } from "@/ui";
import { useSpans } from "@/workspace/context";
import { select } from "@/workspace/selection";

interface Props {
  title: string;
  /** Asked again only when the spans change. */
  where: (spans: SpanTable, span: number) => boolean;
}

/** Spans to go on to. Nothing, if there are none. */
export function SpanList({ title, where }: Props) {
  const { layout, version } = useSpans();
  const { spans, order } = layout;
  // eslint-disable-next-line react-hooks/exhaustive-deps
  const indexes = useMemo(() => order.filter((span) => where(spans, span)), [layout, version]);
  const [shown, setShown] = useState(6);
  if (indexes.length === 0) return null;
  return (
    <Section title={title}>
      <div className="span-list">
        {indexes.slice(0, shown).map((index) => {
          const span = spans.get(index);
          return (
            <button
              key={index}
              type="button"
              className="row"
              onClick={() => select("span", span.key)}
            >
              <KindIcon kind={span.kind} />
              <span className="clip grow">
                {span.name}{" "}
                {span.name !== span.agent && <span className="faint">{span.agent}</span>}
              </span>
              {span.status !== "ok" && <StatusIcon status={span.status} />}
              <span className="faint span-time">
                <Elapsed start={span.start} end={span.end} />
              </span>
            </button>
          );
        })}
        {indexes.length > shown && (
          <button type="button" className="link" onClick={() => setShown(shown + 50)}>
            Show more ({count(indexes.length - shown)} left)
          </button>
        )}
      </div>
    </Section>
  );
}
