import { Route } from "lucide-react";
import { useEffect, useEffectEvent, useLayoutEffect, useMemo, useRef, useState } from "react";
import { useStepping } from "@/diagram/hooks";
import { count, plural } from "@/lib/format";
import { Empty, Failure, Loading, Segmented } from "@/ui";
import { useSession } from "@/workspace/context";
import { select, useSelected, useSelection } from "@/workspace/selection";
import { type Intervention, interventionTone, useInterventionsQuery } from "./interventions";
import { aftermath, At, EffectText, InterventionIcon, State, who } from "./parts";

const FILTERS = [
  ["all", "All"],
  ["user", "People"],
  ["drift", "Drift"],
  ["rule", "Automatic"],
] as const;
const PAGE = 100;
const MOST_EFFECTS = 12;

type Caused = Map<string, Intervention[]>;

export default function TrajectoryTab() {
  const { data, error, refetch } = useInterventionsQuery();
  const steerable = useSession().run_count > 0;
  if (data?.items.length) return <Story items={data.items} />;
  if (error) return <Failure error={error} retry={refetch} />;
  if (!data) return <Loading what="the trajectory" />;
  return (
    <Empty icon={Route} title="A straight course">
      <p>
        {steerable
          ? "Nothing has drifted, and nobody has stepped in. Steers, pauses, approvals, findings and plan revisions show here."
          : "No drift was found. This session only sends telemetry, so it has no steers or approvals."}
      </p>
    </Empty>
  );
}

function Story({ items }: { items: Intervention[] }) {
  const [filter, setFilter] = useState<(typeof FILTERS)[number][0]>("all");
  const { threads, caused, order } = useMemo(() => {
    const kept = items.filter(({ source }) => filter === "all" || source === filter);
    const ids = new Set(kept.map(({ id }) => id));
    const caused: Caused = Map.groupBy(kept, ({ cause_id }) => (ids.has(cause_id) ? cause_id : ""));
    const threads = caused.get("") ?? [];
    const flat = (item: Intervention): Intervention[] => [
      item,
      ...(caused.get(item.id) ?? []).flatMap(flat),
    ];
    const order = threads.flatMap((root, thread) => flat(root).map(({ id }) => ({ id, thread })));
    return { threads, caused, order };
  }, [items, filter]);

  const selection = useSelection();
  const open = useEffectEvent(() => selection || select("intervention", items.at(-1)!.id));
  useEffect(() => void open(), []);
  const selected = useSelected("intervention");
  const at = order.findIndex(({ id }) => id === selected);
  useStepping(order, at, ({ id }) => select("intervention", id));

  // Only a page is drawn: the last, or the one around the selection.
  const [page, setPage] = useState<number | null>(null);
  const lastPage = Math.max(0, threads.length - PAGE);
  const first = Math.min(page ?? lastPage, lastPage);
  const [followed, setFollowed] = useState<string | null>(null);
  if (followed !== selected) {
    setFollowed(selected);
    const thread = order[at]?.thread;
    if (thread < first || thread >= first + PAGE) setPage(Math.max(0, thread - PAGE / 2));
  }
  const later = threads.length - first - PAGE;

  const list = useRef<HTMLDivElement>(null);
  const atEnd = useRef(true);
  useLayoutEffect(() => {
    if (atEnd.current) list.current!.scrollTop = list.current!.scrollHeight;
  }, [items, filter]);
  useLayoutEffect(() => {
    list.current!.querySelector("[aria-pressed=true]")?.scrollIntoView({ block: "nearest" });
  }, [selected]);

  return (
    <>
      <div className="toolbar">
        <Segmented label="Source" options={FILTERS} value={filter} onChange={setFilter} />
        <span className="grow" />
        <span className="faint trajectory-count">{plural(order.length, "intervention")}</span>
      </div>
      <div
        ref={list}
        className="trajectory"
        onScroll={({ currentTarget: { scrollHeight, scrollTop, clientHeight } }) => {
          atEnd.current = scrollHeight - scrollTop - clientHeight < 40;
        }}
      >
        {first > 0 && (
          <button
            type="button"
            className="link"
            onClick={() => setPage(Math.max(0, first - PAGE / 2))}
          >
            Earlier ({count(first)})
          </button>
        )}
        <ol aria-label="Interventions">
          {threads.slice(first, first + PAGE).map((item) => (
            <Entry key={item.id} item={item} caused={caused} selected={selected} />
          ))}
        </ol>
        {later > 0 && (
          <button
            type="button"
            className="link"
            onClick={() => setPage(later > PAGE / 2 ? first + PAGE / 2 : null)}
          >
            Later ({count(later)})
          </button>
        )}
      </div>
    </>
  );
}

function Entry(props: { item: Intervention; caused: Caused; selected: string | null }) {
  const { item, caused, selected } = props;
  const brief = { ...item, effects: item.effects.slice(-MOST_EFFECTS) };
  const after = aftermath(brief, caused.get(item.id));
  return (
    <li className="entry" data-tone={interventionTone(item)}>
      <At time={item.time_ms} />
      <span className="entry-icon">
        <InterventionIcon item={item} />
      </span>
      <button
        type="button"
        aria-pressed={item.id === selected}
        onClick={() => select("intervention", item.id)}
      >
        <span className="row">
          <strong className="clip">{item.title}</strong>
          {item.count > 1 && <span>×{count(item.count)}</span>}
          <span className="faint clip grow">{who(item)}</span>
          <State item={item} />
        </span>
        {item.detail && <span className="clamp">{item.detail.slice(0, 500)}</span>}
      </button>
      {after.length > 0 && (
        <ol aria-label="What happened next">
          {after.map((next, index) =>
            "id" in next ? (
              <Entry key={next.id} {...props} item={next} />
            ) : (
              <li key={index} className="effect">
                <At time={next.time_ms} />
                <span>
                  <EffectText effect={next} />
                </span>
              </li>
            ),
          )}
        </ol>
      )}
    </li>
  );
}
