import "./sessions.css";

import { SearchX, X } from "lucide-react";
import { useMemo } from "react";
import type { Schema } from "@/api/client";
import { now } from "@/lib/clock";
import { dateTime, label } from "@/lib/format";
import { navigate, setParams, useAddress } from "@/lib/router";
import { Button, Empty, Failure, Loading, Page, SearchField, Segmented } from "@/ui";
import { Connect } from "./Connect";
import { useSessions } from "./query";
import { SessionTable } from "./SessionTable";

const GROUPS: Record<string, Schema["SessionStatus"][] | undefined> = {
  all: undefined,
  needs_you: ["waiting", "paused", "stalled"],
  live: ["running", "waiting", "paused", "stalled", "cancelling"],
  failed: ["failed", "lost"],
  completed: ["completed"],
};
const PERIODS = {
  "": "Any time",
  1: "Last hour",
  24: "Last 24 hours",
  168: "Last 7 days",
  720: "Last 30 days",
};
/** Filters that a click on a row, or a link from another page, sets. */
const CHIPS = ["agent", "label", "model", "tool", "having", "since", "until"] as const;

function chipText(name: string, values: string[]): string {
  if (name === "having")
    return values[0].replace(/^(\w+):/, (_, kind: string) => `${label(kind)}: `);
  const time = name === "since" || name === "until" ? Date.parse(values[0]) : NaN;
  return `${label(name)}: ${Number.isNaN(time) ? values.join(", ") : dateTime(time)}`;
}

export function SessionsPage() {
  const { params } = useAddress();
  const get = (name: string) => params.get(name) ?? undefined;
  const show = get("show") ?? "all";
  const hours = get("hours");
  const since = useMemo(
    () => (Number(hours) ? new Date(now() - Number(hours) * 3_600_000).toISOString() : undefined),
    [hours],
  );
  const { query, sessions, settled } = useSessions({
    q: get("q"),
    status: GROUPS[show],
    label: params.getAll("label"),
    agent: get("agent"),
    model: get("model"),
    tool: get("tool"),
    having: get("having"),
    since: get("since") ?? since,
    until: get("until"),
    limit: 100,
  });
  const filtered = ["q", "show", "hours", ...CHIPS].some(get);
  if (settled && query.isSuccess && sessions.length === 0 && !filtered) return <Connect />;

  return (
    <Page title="Sessions">
      <div className="session-filters row">
        <SearchField
          label="Search goals, prompts and results"
          value={get("q") ?? ""}
          onChange={(event) => setParams({ q: event.target.value })}
        />
        <Segmented
          label="Status"
          options={Object.keys(GROUPS).map((name) => [name, label(name)])}
          value={show}
          onChange={(name) => setParams({ show: name === "all" ? null : name })}
        />
        <select
          aria-label="Period"
          value={hours ?? ""}
          onChange={(event) => setParams({ hours: event.target.value })}
        >
          {Object.entries(PERIODS)
            .sort(([a], [b]) => Number(a) - Number(b))
            .map(([value, name]) => (
              <option key={value} value={value}>
                {name}
              </option>
            ))}
        </select>
        {CHIPS.filter(get).map((name) => (
          <Button
            key={name}
            icon={X}
            label="Remove this filter"
            onClick={() => setParams({ [name]: null })}
          >
            {chipText(name, params.getAll(name))}
          </Button>
        ))}
      </div>
      {sessions.length > 0 ? (
        <SessionTable
          sessions={sessions}
          onNearEnd={() => query.hasNextPage && !query.isFetching && void query.fetchNextPage()}
        />
      ) : query.error ? (
        <Failure error={query.error} retry={query.refetch} />
      ) : settled ? (
        <Empty icon={SearchX} title="No session matches">
          <Button onClick={() => navigate("/sessions")}>Clear the filters</Button>
        </Empty>
      ) : (
        <Loading what="sessions" />
      )}
    </Page>
  );
}
