import type { Schema } from "@/api/client";
import { setParams, useAddress } from "@/lib/router";
import { Chart, type Series, valuesOf } from "./Chart";
import { groupFilter, groupName } from "./links";
import { type Metric, metricsIn } from "./metrics";

type Insights = Schema["Insights"];

function seriesOf(insights: Insights, by: string, metric: Metric): Series[] {
  const overall = valuesOf(insights.overall, metric);
  const groups: Series[] = insights.groups
    .map((group, rank) => ({
      name: groupName(group.name),
      rank,
      values: valuesOf(group, metric),
      filter: groupFilter(by, group.name),
    }))
    .filter((each) => each.values.size);
  if (!groups.length) return [{ name: "Overall", rank: 0, values: overall }];
  if (!metric.adds) return groups;
  const rest = [...overall]
    .map(([time, all]) => {
      const charted = groups.reduce((sum, each) => sum + (each.values.get(time) ?? 0), 0);
      return [time, all - charted] as const;
    })
    .filter(([, value]) => value > 1e-9);
  return rest.length
    ? [...groups, { name: "The rest", rank: "rest", values: new Map(rest) }]
    : groups;
}

/** The period's totals. Each is a button that charts it, split by the busiest groups. */
export function Trends({ insights, by }: { insights: Insights; by: string }) {
  const { figures } = insights.overall;
  const tiles = metricsIn([figures]).filter((each) => each.note);
  const chosen = useAddress().params.get("chart");
  const metric = tiles.find((each) => each.id === chosen) ?? tiles.at(0);
  if (!metric) return null;
  const series = seriesOf(insights, by, metric);
  return (
    <section className="trends card" aria-label="Over time">
      <div className="trend-tiles" role="group" aria-label="Figure to chart">
        {tiles.map((each) => (
          <button
            key={each.id}
            type="button"
            aria-pressed={each === metric}
            onClick={() => setParams({ chart: each.id })}
          >
            <span className="eyebrow clip">{each.name}</span>
            <strong>{each.show(each.of(figures)!)}</strong>
            <span className="faint clip">{each.note!(figures)}</span>
          </button>
        ))}
      </div>
      <ul className="trend-legend">
        {series.map((each) => (
          <li key={each.rank} className="row">
            <i className="series-key" data-rank={each.rank} />
            <span className="clip">{each.name}</span>
          </li>
        ))}
      </ul>
      <Chart insights={insights} metric={metric} series={series} />
    </section>
  );
}
