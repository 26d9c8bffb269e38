import { useQuery } from "@tanstack/react-query";
import { Workflow } from "lucide-react";
import { useEffect, useRef } from "react";
import type { Schema } from "@/api/client";
import { useKept, useStepping } from "@/diagram/hooks";
import { count, dateTime, label } from "@/lib/format";
import { Link, navigate, sessionPath, setParams, useAddress } from "@/lib/router";
import { useSessions } from "@/sessions/query";
import {
  Button,
  Empty,
  Failure,
  Loading,
  Page,
  SearchField,
  Status,
  StatusIcon,
  toneOf,
} from "@/ui";
import { selectParam } from "@/workspace/selection";
import { fetchFlow, FlowView } from "./FlowView";

type Session = Schema["SessionSummary"];

/** Every session as a box in the colour of its outcome, and the chosen one's flow. */
export default function FlowsPage() {
  const { params } = useAddress();
  const q = params.get("q") ?? undefined;
  const { query, sessions, settled } = useSessions({ q, limit: 500 });
  const newest = sessions.toSorted((a, b) => b.started_ms - a.started_ms);
  const rows = [...Map.groupBy(newest, ({ labels }) => labels.benchmark_id ?? "")].sort(
    ([a], [b]) => Number(!a) - Number(!b) || a.localeCompare(b, "en", { numeric: true }),
  );
  const order = rows.flatMap(([, row]) => row);
  const chosen = params.get("session") ?? newest[0]?.id;
  const at = order.findIndex(({ id }) => id === chosen);
  const choose = ({ id }: Session) => setParams({ session: id });
  useStepping(order, at, choose);
  const grid = useRef<HTMLDivElement>(null);
  useEffect(() => {
    const box = grid.current?.querySelector<HTMLElement>("[aria-pressed=true]");
    if (grid.current?.contains(document.activeElement)) box?.focus();
    box?.scrollIntoView({ block: "nearest" });
  }, [chosen]);

  const search = (
    <SearchField
      label="Search sessions"
      value={q ?? ""}
      onChange={(event) => setParams({ q: event.target.value, session: null })}
    />
  );
  return (
    <Page title="Flows" actions={search}>
      {chosen !== undefined ? (
        <div className="flows">
          <div
            ref={grid}
            className="flow-grid card"
            onKeyDown={(event) => {
              const next = order[at + ({ ArrowRight: 1, ArrowLeft: -1 }[event.key] ?? NaN)];
              if (next) choose(next);
            }}
          >
            {rows.map(([benchmark, row]) => (
              <section key={benchmark} aria-label={benchmark || "Sessions"}>
                <div className="row">
                  <h2 className="clip grow" title={benchmark}>
                    {benchmark || (rows.length > 1 ? "No benchmark" : "Sessions")}
                  </h2>
                  <span className="faint">
                    {count(row.filter(({ status }) => status === "completed").length)} of{" "}
                    {count(row.length)} completed
                  </span>
                </div>
                <div className="flow-boxes">
                  {row.map((session, index) => (
                    <button
                      key={session.id}
                      type="button"
                      data-tone={toneOf(session.status)}
                      aria-pressed={session.id === chosen}
                      aria-label={`${session.title}: ${label(session.status)}`}
                      title={`${session.title}\n${label(session.status)} · ${dateTime(session.started_ms)}`}
                      // One stop for each row, and arrows within it.
                      tabIndex={index === 0 || session.id === chosen ? 0 : -1}
                      onClick={() => choose(session)}
                    >
                      <StatusIcon status={session.status} />
                    </button>
                  ))}
                </div>
              </section>
            ))}
            {query.hasNextPage && (
              <Button disabled={query.isFetching} onClick={() => void query.fetchNextPage()}>
                Load older sessions
              </Button>
            )}
          </div>
          <Hero key={chosen} id={chosen} session={order[at]} />
        </div>
      ) : query.error ? (
        <Failure error={query.error} retry={query.refetch} />
      ) : settled ? (
        <Empty icon={Workflow} title={q ? "No session matches" : "No flows yet"}>
          <p>Each session shows here as a box, with its tool calls as a diagram.</p>
        </Empty>
      ) : (
        <Loading what="sessions" />
      )}
    </Page>
  );
}

function Hero({ id, session }: { id: string; session: Session | undefined }) {
  const { data, error, refetch } = useQuery({
    queryKey: ["flow", id, session?.updated_ms],
    queryFn: () => fetchFlow(id),
  });
  const flow = useKept(data);
  const open = (span: string) =>
    navigate(sessionPath(id, { view: "flow", select: selectParam("span", span) }));
  return (
    <section className="view card flow-hero" aria-label="Flow">
      <div className="row">
        <h2 className="clip grow">{session?.title ?? id}</h2>
        {session && <Status status={session.status} />}
        <Link to={sessionPath(id, { view: "flow" })}>Open session</Link>
      </div>
      {error ? (
        <Failure error={error} retry={refetch} />
      ) : flow ? (
        <FlowView flow={flow} onPick={open} />
      ) : (
        <Loading what="the flow" />
      )}
    </section>
  );
}
