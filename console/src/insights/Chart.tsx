import { useLayoutEffect, useRef, useState } from "react";
import type { Schema } from "@/api/client";
import { navigate } from "@/lib/router";
import { type Period, sessionsIn } from "./links";
import type { Metric } from "./metrics";

export interface Series {
  name: string;
  /** Sets its colour. */
  rank: number | "rest";
  /** By the start of each step. */
  values: Map<number, number>;
  filter?: Record<string, string>;
}

export function valuesOf(group: Schema["Group"], metric: Metric): Map<number, number> {
  const values = group.series.map((point) => [point.start_ms, metric.of(point.figures)] as const);
  return new Map(values.filter((pair): pair is [number, number] => pair[1] !== null));
}

function stepsOf({ since_ms, until_ms, step_ms }: Schema["Insights"]): number[] {
  const first = since_ms - (since_ms % step_ms);
  const length = Math.ceil((until_ms - first) / step_ms);
  return Array.from({ length }, (_, index) => first + index * step_ms);
}

const [HEIGHT, LEFT, TOP, BOTTOM] = [250, 58, 10, 24];
const DAY = 86_400_000;

/** Round values from at or below `low` to at or above `high`. */
function ticks(low: number, high: number, whole: boolean): number[] {
  const rough = Math.max((high - low || 1) / 4, whole ? 1 : 0);
  const power = 10 ** Math.floor(Math.log10(rough));
  const gap = power * [1, 2, 5, 10].find((times) => times * power >= rough)!;
  const [first, last] = [Math.floor(low / gap), Math.max(1, Math.ceil(high / gap - 1e-9))];
  return Array.from({ length: last - first + 1 }, (_, index) => (first + index) * gap);
}

/** Days are counted in UTC, so they are named in it too. */
function timeFormat(step: number, span: number): Intl.DateTimeFormat {
  const date = { month: "short", day: "numeric" } as const;
  const time = { hour: "numeric", minute: "2-digit" } as const;
  const days = { ...date, year: span > 300 * DAY ? "numeric" : undefined } as const;
  return new Intl.DateTimeFormat(
    undefined,
    step >= DAY ? { ...days, timeZone: "UTC" } : span > DAY * 1.1 ? { ...date, ...time } : time,
  );
}

function useWidth() {
  const ref = useRef<HTMLDivElement>(null);
  const [width, setWidth] = useState(800);
  useLayoutEffect(() => {
    const observer = new ResizeObserver(([entry]) => setWidth(entry.contentRect.width));
    observer.observe(ref.current!);
    return () => observer.disconnect();
  }, []);
  return [ref, width] as const;
}

interface Props {
  insights: Schema["Insights"];
  metric: Metric;
  series: Series[];
}

/** A mark leads to its group's sessions in that step, and the ground behind it to all of them. */
export function Chart({ insights, metric, series }: Props) {
  const [ref, width] = useWidth();
  const [pointed, setPointed] = useState<number | null>(null);
  const [steps, step] = [stepsOf(insights), insights.step_ms];
  const at = (time: number) => series.filter((each) => each.values.has(time));
  const sum = (some: Series[], time: number) =>
    some.reduce((total, each) => total + (each.values.get(time) ?? 0), 0);
  const heights = metric.adds
    ? steps.map((time) => sum(series, time))
    : series.flatMap((each) => [...each.values.values()]);
  const whole = !!metric.adds && heights.every(Number.isInteger);
  const grid = ticks(Math.min(0, ...heights), Math.max(0, ...heights), whole);
  const [low, high] = [grid[0], grid.at(-1)!];
  const slot = (width - LEFT) / steps.length;
  const bar = Math.min(slot * 0.72, 56);
  const x = (time: number) => LEFT + ((time - steps[0]) / step + 0.5) * slot;
  const y = (value: number) => TOP + ((high - value) / (high - low)) * (HEIGHT - TOP - BOTTOM);
  const format = timeFormat(step, insights.until_ms - insights.since_ms);
  const labelEvery = Math.ceil(130 / slot);
  const open = (time: number, filter?: Series["filter"]) => {
    const period: Period = [Math.max(time, insights.since_ms), time + step];
    navigate(sessionsIn(period, filter));
  };

  const mark = (each: Series, index: number, time: number) => {
    const value = each.values.get(time)!;
    const top = y(sum(series.slice(0, index + 1), time));
    const shared = { "data-rank": each.rank, onClick: () => open(time, each.filter) };
    return metric.adds ? (
      <rect
        key={index}
        {...shared}
        x={x(time) - bar / 2}
        y={top}
        width={bar}
        height={y(0) - y(value)}
      />
    ) : (
      <circle key={index} {...shared} cx={x(time)} cy={y(value)} r={pointed === time ? 4.5 : 2.5} />
    );
  };

  return (
    <div ref={ref} className="trend" onPointerLeave={() => setPointed(null)}>
      <svg width={width} height={HEIGHT} role="group" aria-label={`${metric.name} over time`}>
        <g aria-hidden>
          {grid.map((value) => (
            <g key={value} transform={`translate(0 ${y(value)})`}>
              <line x1={LEFT} x2={width} />
              <text x={LEFT - 8} dy="0.32em" textAnchor="end">
                {metric.show(value)}
              </text>
            </g>
          ))}
          {steps.map(
            (time, index) =>
              index % labelEvery === Math.floor(labelEvery / 2) % steps.length &&
              x(time) < width - 45 && (
                <text key={time} x={x(time)} y={HEIGHT - 6} textAnchor="middle">
                  {format.format(time)}
                </text>
              ),
          )}
          {!metric.adds &&
            series.map((each) => (
              <polyline
                key={each.rank}
                data-rank={each.rank}
                points={[...each.values].map(([time, value]) => `${x(time)},${y(value)}`).join(" ")}
              />
            ))}
        </g>
        {steps
          .filter((time) => at(time).length)
          .map((time) => (
            <g
              key={time}
              role="link"
              tabIndex={0}
              aria-label={`Sessions at ${format.format(time)}`}
              onKeyDown={(event) => event.key === "Enter" && open(time)}
              onPointerEnter={() => setPointed(time)}
              onFocus={() => setPointed(time)}
              onBlur={() => setPointed(null)}
            >
              <rect
                className="trend-step"
                x={x(time) - slot / 2}
                y={TOP}
                width={slot}
                height={HEIGHT - TOP - BOTTOM}
                onClick={() => open(time)}
              />
              {series.map((each, index) => each.values.has(time) && mark(each, index, time))}
            </g>
          ))}
      </svg>
      {pointed !== null && (
        <div
          className="trend-tip card"
          style={
            x(pointed) < width / 2
              ? { left: x(pointed) + bar }
              : { right: width - x(pointed) + bar }
          }
        >
          <strong>{format.format(pointed)}</strong>
          {at(pointed).map((each) => (
            <div key={each.rank} className="row">
              <i className="series-key" data-rank={each.rank} />
              <span className="grow clip">{each.name}</span>
              {metric.show(each.values.get(pointed)!)}
            </div>
          ))}
        </div>
      )}
    </div>
  );
}
