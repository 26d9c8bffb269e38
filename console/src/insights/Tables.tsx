import { ArrowDown } from "lucide-react";
import { useState } from "react";
import type { Schema } from "@/api/client";
import { count } from "@/lib/format";
import { Link } from "@/lib/router";
import { Section } from "@/ui";
import { groupFilter, groupName, type Period, sessionsIn } from "./links";
import { metricsIn } from "./metrics";

interface Props {
  insights: Schema["Insights"];
  period: Period;
}

export function Groups({ insights, period, by, noun }: Props & { by: string; noun: string }) {
  const [sortedBy, sortBy] = useState("");
  const metrics = metricsIn(insights.groups.map((group) => group.figures));
  const order = metrics.find((metric) => metric.id === sortedBy);
  const size = (group: Schema["Group"]) => order?.of(group.figures) ?? -Number.MAX_VALUE;
  const groups = [...insights.groups].sort((a, b) => size(b) - size(a));
  if (!groups.length) return <p className="faint">Nothing in this period has a {noun}.</p>;
  return (
    <div className="figures card">
      <table aria-label={`By ${noun}`}>
        <thead>
          <tr>
            <th className="eyebrow">{noun}</th>
            {metrics.map((metric) => (
              <th key={metric.id} aria-sort={metric === order ? "descending" : undefined}>
                <button type="button" className="eyebrow" onClick={() => sortBy(metric.id)}>
                  {metric === order && <ArrowDown aria-hidden />}
                  {metric.name.replace(" latency", "")}
                </button>
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {groups.map((group) => (
            <tr key={group.name}>
              <th scope="row">
                <Link className="row" to={sessionsIn(period, groupFilter(by, group.name))}>
                  <i
                    className="series-key"
                    data-rank={group.series.length ? insights.groups.indexOf(group) : "rest"}
                  />
                  <span className="clip" title={group.name}>
                    {groupName(group.name)}
                  </span>
                </Link>
              </th>
              {metrics.map((metric) => {
                const value = metric.of(group.figures);
                return (
                  <td key={metric.id} className={value === null ? "faint" : undefined}>
                    {value === null ? "–" : metric.show(value)}
                  </td>
                );
              })}
            </tr>
          ))}
        </tbody>
      </table>
      {insights.more_groups && (
        <p className="faint">These are the {groups.length} busiest. The CSV has them all.</p>
      )}
    </div>
  );
}

export function Causes({ insights: { causes }, period }: Props) {
  if (!causes.length) return null;
  return (
    <Section title="Errors by cause">
      <ol className="causes card">
        {causes.map(({ cause, count: times, seen_in }) => (
          <li key={cause}>
            <strong>{count(times)}</strong>
            <span className="cause-bar">
              <i style={{ width: `${(times / causes[0].count) * 100}%` }} />
            </span>
            <Link
              className="mono clip"
              title={cause}
              to={sessionsIn(period, groupFilter("cause", cause))}
            >
              {cause || "No message"}
            </Link>
            <span className="faint clip">{seen_in.join(", ")}</span>
          </li>
        ))}
      </ol>
    </Section>
  );
}
