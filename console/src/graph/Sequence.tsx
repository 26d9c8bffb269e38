import { Network } from "lucide-react";
import {
  type CSSProperties,
  useEffect,
  useEffectEvent,
  useLayoutEffect,
  useRef,
  useState,
} from "react";
import { api, type Schema, unwrap } from "@/api/client";
import { useKept, useStepping } from "@/diagram/hooks";
import { duration, offset as clock } from "@/lib/format";
import { useRows } from "@/lib/rows";
import { clamp } from "@/timeline/core/search";
import { Empty, Failure, KindIcon, Loading, StatusIcon, toneOf } from "@/ui";
import { isLive, usePlan, useSession, useSessionQuery } from "@/workspace/context";
import { select, useSelected } from "@/workspace/selection";

type Step = Schema["SequenceStep"];

const ROW = 30;
/** Steps are fetched in overlapping windows of twice this. */
const STRIDE = 250;

/** One row for each call, return and hand-off, so idle time takes no room. */
export function Sequence({ tools }: { tools: boolean }) {
  const [total, setTotal] = useState(0);
  const { ref, first, last } = useRows(total, ROW);
  const offset = Math.floor(first / STRIDE) * STRIDE;
  const query = useSessionQuery(
    ["sequence", tools, offset],
    (session_id) =>
      unwrap(
        api.GET("/api/v1/sessions/{session_id}/sequence", {
          params: { path: { session_id }, query: { tools, offset, limit: 2 * STRIDE } },
        }),
      ),
    { costly: true },
  );
  const data = useKept(query.data);
  if (data && data.total !== total) setTotal(data.total);
  const { steps = [], participants = [] } = data ?? {};

  const session = useSession();
  const selected = useSelected("span");
  const starts = steps.filter(({ kind }) => kind !== "return");
  const at = starts.findIndex(({ span_id }) => span_id === selected);
  useStepping(starts, at, ({ span_id }) => select("span", span_id));
  const place = data && at >= 0 ? data.offset + steps.indexOf(starts[at]) : -1;
  const reveal = useEffectEvent(() => {
    const list = ref.current!;
    const [least, most] = [(place + 3) * ROW - list.clientHeight, place * ROW];
    if (place >= 0) list.scrollTop = clamp(list.scrollTop, least, most);
  });
  const loaded = total > 0;
  useEffect(() => reveal(), [selected, loaded]);

  // It keeps to the latest step until the reader scrolls away or selects one.
  const following = useRef(isLive(session));
  useLayoutEffect(() => {
    if (following.current && !selected) ref.current!.scrollTop = total * ROW;
  }, [total, selected, ref]);

  const titles = new Map(usePlan()?.tasks.map(({ id, title }) => [id, title]));
  const dense = steps.length > 0 && steps.at(-1)!.time_ms - steps[0].time_ms < steps.length * 100;
  const column = new Map(participants.map((name, index) => [name, index]));
  const from = data ? Math.max(first, data.offset) : 0;
  const shown = data ? steps.slice(from - data.offset, Math.max(0, last - data.offset)) : [];
  return (
    <div
      ref={ref}
      className="sequence"
      role="group"
      aria-label="Sequence"
      tabIndex={0}
      style={{ "--columns": participants.length } as CSSProperties}
      onScroll={({ currentTarget: list }) => {
        const atEnd = list.scrollHeight - list.scrollTop - list.clientHeight < ROW;
        following.current = atEnd && isLive(session);
      }}
    >
      {!data &&
        (query.error ? (
          <Failure error={query.error} retry={query.refetch} />
        ) : (
          <Loading what="the sequence" />
        ))}
      {data?.total === 0 && (
        <Empty icon={Network} title="No calls yet">
          <p>Calls between agents{tools && " and to tools"} show here in order.</p>
        </Empty>
      )}
      {loaded && (
        <>
          <div className="sequence-heads">
            {participants.map((name, index) => (
              <span key={index}>
                {name === null ? (
                  <span className="faint">Request</span>
                ) : (
                  <button
                    type="button"
                    className="clip"
                    title={name}
                    onClick={() => select("agent", name)}
                  >
                    {name}
                  </button>
                )}
              </span>
            ))}
          </div>
          <div className="sequence-steps" style={{ height: total * ROW, paddingTop: from * ROW }}>
            {shown.map((step, index) => (
              <Row
                key={from + index}
                step={step}
                column={column}
                task={titles.get(step.task_id)}
                time={clock(step.time_ms - session.started_ms, dense ? 1 : 100)}
                selected={step.span_id === selected}
              />
            ))}
          </div>
        </>
      )}
    </div>
  );
}

const VERBS = {
  call: "calls",
  return: "returns to",
  handoff: "hands off to",
  refusal: "is refused a call to",
  tool: "uses",
};

interface RowProps {
  step: Step;
  column: Map<string | null, number>;
  /** The title of the task that it is for. */
  task: string | undefined;
  time: string;
  selected: boolean;
}

function Row({ step, column, task, time, selected }: RowProps) {
  const { kind, source, target, name, status, duration_ms } = step;
  const [from, to] = [column.get(source)!, column.get(target)!];
  const at = (index: number, span = 0) => ({ "--at": index, "--span": span }) as CSSProperties;
  const took = duration_ms === null ? "" : duration(duration_ms);
  // A call is told of twice: it is lit until it returns, and its return says how it went.
  const shown = kind === "call" ? duration_ms === null : status !== "ok";
  const words = {
    call: task ?? name,
    handoff: "hand-off",
    refusal: "refused",
    tool: name,
    return: "",
  }[kind];
  return (
    <button
      type="button"
      aria-pressed={selected}
      data-kind={kind}
      data-tone={shown ? toneOf(status) : "neutral"}
      onClick={() => select("span", step.span_id)}
    >
      <time className="faint">{time}</time>
      <span className="unseen">
        {source ?? "The request"} {VERBS[kind]} {kind !== "tool" && (target ?? "the request")}
      </span>
      {[...new Set(kind === "return" ? [...step.busy, source] : step.busy)].map((agent) => (
        <i key={agent} style={at(column.get(agent)!)} />
      ))}
      <span
        className={kind === "tool" ? "sequence-tool" : "sequence-arrow"}
        data-back={to < from || undefined}
        style={at(Math.min(from, to), Math.abs(to - from))}
      >
        <span className="row">
          {shown ? <StatusIcon status={status} /> : kind === "tool" && <KindIcon kind="tool" />}
          {kind !== "return" && (
            <span className="clip" title={words}>
              {words}
            </span>
          )}
          {(kind === "return" || kind === "tool") && <span className="faint">{took}</span>}
        </span>
      </span>
    </button>
  );
}
