import { useInfiniteQuery } from "@tanstack/react-query";
import { Bell, Check, Clock, X } from "lucide-react";
import { useEffect } from "react";
import { refetch, type Schema } from "@/api/client";
import { latestAlert } from "@/api/live";
import { useNow } from "@/lib/clock";
import { duration } from "@/lib/format";
import { Link, sessionPath, withParams } from "@/lib/router";
import { Ago, Badge, Button, Empty, Failure, Loading, Section } from "@/ui";
import { fetchAlerts, seenAlert } from "./data";
import { TRIGGERS } from "./triggers";

export function History() {
  const query = useInfiniteQuery({
    queryKey: ["alerts", "history"],
    queryFn: ({ pageParam }) => fetchAlerts(50, pageParam),
    initialPageParam: undefined as string | undefined,
    getNextPageParam: (page) => page.next_cursor,
    refetchInterval: 3000,
  });
  const alerts = query.data?.pages.flatMap((page) => page.items);
  const newest = alerts?.at(0)?.id;
  useEffect(() => latestAlert.subscribe(() => void refetch(["alerts"])), []);
  useEffect(() => void (newest && seenAlert.set(String(newest))), [newest]);

  return (
    <Section title="History">
      {alerts?.length ? (
        <ol className="alert-list card" aria-label="History">
          {alerts.map((alert) => (
            <Entry key={alert.id} alert={alert} />
          ))}
        </ol>
      ) : query.error ? (
        <Failure error={query.error} retry={query.refetch} />
      ) : alerts ? (
        <Empty icon={Bell} title="All quiet">
          <p>When a rule fires, it shows here, with what it did and who was told.</p>
        </Empty>
      ) : (
        <Loading what="alerts" />
      )}
      {query.hasNextPage && <Button onClick={() => void query.fetchNextPage()}>Show older</Button>}
    </Section>
  );
}

function Entry({ alert }: { alert: Schema["Alert"] }) {
  const { icon: Icon, tone } = TRIGGERS[alert.when];
  const until = new Date(alert.fired_ms).toISOString();
  return (
    <li className="alert-entry">
      <span className="alert-icon" data-tone={tone}>
        <Icon aria-hidden />
      </span>
      <div className="stack grow">
        <div className="row">
          <strong className="clip">{alert.title}</strong>
          <span className="faint grow clip">{alert.rule}</span>
          <span className="faint">
            <Ago time={alert.fired_ms} />
          </span>
        </div>
        {alert.session_id ? (
          <Link className="clip" to={sessionPath(alert.session_id)}>
            {alert.session_title}
          </Link>
        ) : (
          <Link to={withParams("/sessions", { agent: alert.agent, until })}>See the sessions</Link>
        )}
        {alert.detail && <p className="clamp">{alert.detail}</p>}
        {alert.outcome && <p className="alert-outcome">{alert.outcome}</p>}
        <div className="alert-deliveries">
          {alert.deliveries.map((each, index) => (
            <Delivery key={index} {...each} />
          ))}
        </div>
      </div>
    </li>
  );
}

function Delivery({ destination, state, attempts, detail, due_ms }: Schema["Delivery"]) {
  const wait = (due_ms ?? 0) - useNow(due_ms ? 1000 : null);
  const next = wait > 1000 ? ` ${attempts ? "Next try" : "Goes out"} in ${duration(wait)}.` : "";
  const Icon = { sent: Check, pending: Clock, failed: X }[state];
  const tone = { sent: "good", pending: detail ? "warn" : "neutral", failed: "bad" } as const;
  const words = { sent: "Sent to", pending: "Queued for", failed: "Not sent to" }[state];
  return (
    <span className="row">
      <Badge tone={tone[state]}>
        <Icon aria-hidden />
        <span className="clip">
          {words} {destination}
        </span>
      </Badge>
      {(detail || next) && <span className="faint">{detail + next}</span>}
    </span>
  );
}
