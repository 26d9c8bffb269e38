import type { ReactNode } from "react";
import { Company } from "@/accounts/Company";
import { compact, cost, count, plural } from "@/lib/format";
import { Concerns } from "@/sessions/Concerns";
import { Elapsed, Status } from "@/ui";
import { endOf, useSession } from "./context";

/** What the run is for, how it stands and what it has used. */
export function Header() {
  const session = useSession();
  const tokens = session.input_tokens + session.output_tokens;
  const run = session.runs.at(-1);
  const reason = run?.reason || run?.waiting_for;
  return (
    <header className="session-header">
      <div className="grow">
        <h1 className="clamp" title={session.title}>
          {session.title}
        </h1>
        <div className="row">
          <span role="status" className="row">
            <Status status={session.status} />
          </span>
          <Concerns session={session} />
          <Company id={session.id} />
          <span className="faint clip" title={reason}>
            {reason ||
              [plural(session.agents.length, "agent"), plural(session.span_count, "span")].join(
                " · ",
              )}
          </span>
        </div>
      </div>
      <dl className="gauges">
        <Gauge name="Time">
          <Elapsed start={session.started_ms} end={endOf(session)} />
        </Gauge>
        {session.llm_calls > 0 && <Gauge name="Model calls">{compact(session.llm_calls)}</Gauge>}
        {session.tool_calls > 0 && <Gauge name="Tool calls">{compact(session.tool_calls)}</Gauge>}
        {tokens > 0 && (
          <Gauge
            name="Tokens"
            hint={`${count(session.input_tokens)} in, ${count(session.output_tokens)} out`}
          >
            {compact(tokens)}
          </Gauge>
        )}
        {session.cost_usd !== null && (
          <Gauge
            name="Cost"
            hint={
              session.unpriced_calls
                ? `And ${plural(session.unpriced_calls, "call")} with no known price`
                : undefined
            }
          >
            {cost(session.cost_usd)}
            {session.unpriced_calls > 0 && "+"}
          </Gauge>
        )}
      </dl>
    </header>
  );
}

function Gauge({ name, hint, children }: { name: string; hint?: string; children: ReactNode }) {
  return (
    <div title={hint}>
      <dt className="eyebrow">{name}</dt>
      <dd>{children}</dd>
    </div>
  );
}
