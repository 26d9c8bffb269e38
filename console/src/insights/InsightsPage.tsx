import "./insights.css";

import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { ChartColumn, Download } from "lucide-react";
import { api, type Schema, unwrap } from "@/api/client";
import { now } from "@/lib/clock";
import { setParams, useAddress, withParams } from "@/lib/router";
import { Button, Empty, Failure, Loading, Page, Segmented } from "@/ui";
import { nounOf, type Period } from "./links";
import { Causes, Groups } from "./Tables";
import { Trends } from "./Trends";

const HOURS: Record<string, number | undefined> = { hour: 1, day: 24, week: 168, month: 720 };
// prettier-ignore
const PERIODS = [["hour", "Hour"], ["day", "24 hours"], ["week", "7 days"], ["month", "30 days"], ["all", "All time"]] as const;
// prettier-ignore
const DIMENSIONS = [["agent", "Agent"], ["tool", "Tool"], ["model", "Model"]] as const;
/** Offered once a span has had one. */
// prettier-ignore
const FACETS = [["role", "Role"], ["specialization", "Specialization"], ["failure_class", "Failure class"]] as const;

export default function InsightsPage() {
  const { params } = useAddress();
  const [by, period] = [params.get("by") ?? "agent", params.get("period") ?? "day"];
  const { data, error, refetch } = useQuery({
    queryKey: ["insights", by, period],
    queryFn: async () => {
      const hours = HOURS[period];
      const since = hours ? new Date(now() - hours * 3_600_000).toISOString() : undefined;
      const query = { by, since };
      return { by, insights: await unwrap(api.GET("/api/v1/insights", { params: { query } })) };
    },
    placeholderData: keepPreviousData,
    refetchInterval: ({ state }) => (state.data?.insights.behind ? 1500 : 5000),
  });
  const found = data?.insights.dimensions ?? [];
  const options = [...DIMENSIONS, ...FACETS.filter(([name]) => found.includes(name))];
  const labels = found.filter((name) => name.startsWith("label:"));
  const isOther = !options.some(([name]) => name === by);

  return (
    <Page title="Insights" actions={data && <Exports {...data} />}>
      <div className="insight-filters row">
        <Segmented
          label="Compare by"
          options={options}
          value={by}
          onChange={(value) => setParams({ by: value })}
        />
        {!!labels.length && (
          <select
            aria-label="Compare by label"
            data-chosen={isOther || undefined}
            value={isOther ? by : "agent"}
            onChange={(event) => setParams({ by: event.target.value })}
          >
            <option value="agent">Label…</option>
            {labels.map((name) => (
              <option key={name} value={name}>
                {nounOf(name)}
              </option>
            ))}
          </select>
        )}
        <span className="grow faint">{data?.insights.behind && "Counting the latest…"}</span>
        <Segmented
          label="Period"
          options={PERIODS}
          value={period}
          onChange={(value) => setParams({ period: value })}
        />
      </div>
      {error ? (
        <Failure error={error} retry={refetch} />
      ) : !data ? (
        <Loading what="insights" />
      ) : data.insights.overall.series.length ? (
        <Report {...data} />
      ) : (
        <Empty icon={ChartColumn} title={HOURS[period] ? "Nothing in this period" : "Nothing yet"}>
          <p>Completion, latency, errors and cost show here as your agents finish work.</p>
          {HOURS[period] && (
            <Button onClick={() => setParams({ period: "all" })}>Show all time</Button>
          )}
        </Empty>
      )}
    </Page>
  );
}

interface Shown {
  insights: Schema["Insights"];
  by: string;
}

function Report({ insights, by }: Shown) {
  const period: Period = [insights.since_ms, insights.until_ms];
  return (
    <>
      <Trends insights={insights} by={by} />
      <Groups insights={insights} period={period} by={by} noun={nounOf(by)} />
      <Causes insights={insights} period={period} />
    </>
  );
}

function Exports({ insights, by }: Shown) {
  const [since, until] = [insights.since_ms, insights.until_ms].map((time) =>
    new Date(time).toISOString(),
  );
  return [
    ["Table as CSV", withParams("api/v1/insights/groups.csv", { by, since, until })],
    ["Sessions as CSV", withParams("api/v1/insights/sessions.csv", { since, until })],
  ].map(([name, path]) => (
    <a key={name} className="button" href={new URL(path, document.baseURI).href} download>
      <Download aria-hidden />
      {name}
    </a>
  ));
}
