import { memo, useEffect } from "react";
import type { Schema } from "@/api/client";
import { compact, cost } from "@/lib/format";
import { Link, sessionPath, setParams } from "@/lib/router";
import { useRows } from "@/lib/rows";
import { useShortcut } from "@/lib/shortcuts";
import { Ago, Elapsed, Status } from "@/ui";
import { endOf } from "@/workspace/context";
import { Concerns } from "./Concerns";

const ROW = 58;
const COLUMNS = ["Status", "Session", "Started", "Time", "Calls", "Tokens", "Cost"];
const MOST_TAGS = 5;

interface Props {
  sessions: Schema["SessionSummary"][];
  onNearEnd: () => void;
}

export function SessionTable({ sessions, onNearEnd }: Props) {
  const { ref: scroller, first, last } = useRows(sessions.length, ROW);
  useEffect(() => {
    if (last === sessions.length) onNearEnd();
  });

  function move(step: number) {
    const links = [...scroller.current!.querySelectorAll("a")];
    links[links.findIndex((link) => link === document.activeElement) + step]?.focus();
  }
  useShortcut("next", () => move(1));
  useShortcut("previous", () => move(-1));

  return (
    <div
      ref={scroller}
      className="session-table card"
      role="table"
      aria-label="Sessions"
      aria-rowcount={sessions.length + 1}
    >
      <div role="row" className="eyebrow">
        {COLUMNS.map((name) => (
          <span key={name} role="columnheader">
            {name}
          </span>
        ))}
      </div>
      <div role="rowgroup" style={{ height: sessions.length * ROW, paddingTop: first * ROW }}>
        {sessions.slice(first, last).map((session, at) => (
          <SessionRow key={session.id} session={session} index={first + at} />
        ))}
      </div>
    </div>
  );
}

const SessionRow = memo(function SessionRow(props: {
  session: Schema["SessionSummary"];
  index: number;
}) {
  const { session, index } = props;
  const { agents, labels, llm_calls, tool_calls, cost_usd, unpriced_calls } = session;
  const tokens = session.input_tokens + session.output_tokens;
  return (
    <div role="row" aria-rowindex={index + 2} style={{ height: ROW }} data-status={session.status}>
      <span role="cell">
        <Status status={session.status} />
      </span>
      <span role="cell">
        <span className="row">
          <Link className="clip" to={sessionPath(session.id)} title={session.title}>
            {session.title}
          </Link>
        </span>
        <span className="tags">
          <Concerns session={session} />
          {agents.slice(0, MOST_TAGS).map((agent) => (
            <button
              key={agent}
              type="button"
              title="Filter by this agent"
              onClick={() => setParams({ agent })}
            >
              {agent}
            </button>
          ))}
          {agents.length > MOST_TAGS && <span>+{agents.length - MOST_TAGS}</span>}
          {Object.entries(labels)
            .slice(0, MOST_TAGS)
            .map(([name, value]) => (
              <button
                key={name}
                type="button"
                className="mono"
                title="Filter by this label"
                onClick={() => setParams({ label: `${name}:${value}` })}
              >
                {name}:{value}
              </button>
            ))}
        </span>
      </span>
      <span role="cell">
        <Ago time={session.started_ms} />
      </span>
      <span role="cell">
        <Elapsed start={session.started_ms} end={endOf(session)} />
      </span>
      <span role="cell" title={`${llm_calls} to models, ${tool_calls} to tools`}>
        {llm_calls + tool_calls > 0 && compact(llm_calls + tool_calls)}
      </span>
      <span role="cell">{tokens > 0 && compact(tokens)}</span>
      <span role="cell">{cost_usd !== null && cost(cost_usd) + (unpriced_calls ? "+" : "")}</span>
    </div>
  );
});
