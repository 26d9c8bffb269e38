/**
 * Three spaces: *time* is epoch milliseconds, *distance* is milliseconds along the timeline once
 * idle gaps are shortened, and *x* is CSS pixels.
 */
import type { Layout } from "./layout";
import { firstIndex } from "./search";
import { KINDS, NONE } from "./table";

/** A wait this long is always a gap. One of a second is, if all the work took little longer. */
const [SHORT_GAP, LONG_GAP] = [1000, 5000];
/** What all gaps together may take, as a share of the time spent working. */
const GAP_SHARE = 0.3;

export interface Gap {
  start: number;
  end: number;
}

export interface Activity {
  gaps: Gap[];
  /** When work last stopped. Infinity if it is going on. */
  busyUntil: number;
}

/** Finds when nothing was at work. Waiting for a person, or around other spans, is not work. */
export function findActivity({ spans, order }: Layout): Activity {
  const [agent, llm, tool, human] = (["agent", "llm", "tool", "human"] as const).map((name) =>
    KINDS.indexOf(name),
  );
  const { start, end, kind, parent } = spans;
  const idle = new Uint8Array(spans.size);
  for (let span = 0; span < spans.size; span++) {
    if (kind[span] === human) idle[span] = 1;
    const outer = parent[span];
    if (outer === NONE) continue;
    const isCall = kind[outer] === llm || kind[outer] === tool;
    if (!isCall || kind[span] === human || kind[span] === agent) idle[outer] = 1;
  }
  const gaps: Gap[] = [];
  let busyUntil = start[order[0]];
  let busy = 0;
  for (const span of order) {
    if (idle[span]) continue;
    if (start[span] - busyUntil > SHORT_GAP) gaps.push({ start: busyUntil, end: start[span] });
    if (end[span] <= busyUntil) continue;
    busy += Math.min(end[span], spans.latest) - Math.max(start[span], busyUntil);
    busyUntil = end[span];
  }
  const least = Math.min(LONG_GAP, busy / 2);
  return { gaps: gaps.filter((gap) => gap.end - gap.start > least), busyUntil };
}

/** Time to distance and back. */
export class Scale {
  /** The gaps that are shortened, in order. */
  readonly gaps: Gap[] = [];
  readonly length: number;
  private readonly times: number[];
  private readonly distances = [0];

  constructor(
    readonly start: number,
    readonly end: number,
    activity?: Activity,
  ) {
    this.times = [start];
    const gaps = [...(activity?.gaps ?? [])];
    if (activity && end - activity.busyUntil > LONG_GAP)
      gaps.push({ start: activity.busyUntil, end });
    const busy = gaps.reduce((left, gap) => left - (gap.end - gap.start), end - start);
    const kept = (Math.max(busy, 1) * GAP_SHARE) / Math.max(gaps.length, 3);
    for (const gap of gaps) {
      if (gap.end - gap.start <= kept) continue;
      const distance = this.distance(gap.start);
      this.times.push(gap.start, gap.end);
      this.distances.push(distance, distance + kept);
      this.gaps.push(gap);
    }
    this.length = this.distance(end);
  }

  distance(time: number): number {
    return interpolate(this.times, this.distances, time);
  }

  time(distance: number): number {
    return interpolate(this.distances, this.times, distance);
  }
}

/** Linear between the knots, and one to one outside them. */
function interpolate(from: number[], to: number[], value: number): number {
  if (from.length === 1 || value <= from[0]) return to[0] + (value - from[0]);
  const next = firstIndex(1, from.length, (knot) => from[knot] >= value);
  const slope = next < from.length ? (to[next] - to[next - 1]) / (from[next] - from[next - 1]) : 1;
  return to[next - 1] + (value - from[next - 1]) * slope;
}

/** A stretch of the scale, spread over the pixels from `left` to `right`. */
export class Frame {
  readonly msPerPixel: number;

  constructor(
    readonly scale: Scale,
    readonly from: number,
    readonly length: number,
    readonly left: number,
    readonly right: number,
  ) {
    this.msPerPixel = length / Math.max(1, right - left);
  }

  /** What is still running ends at the end of the scale. */
  x(time: number): number {
    const distance = this.scale.distance(time === Infinity ? this.scale.end : time);
    return this.left + (distance - this.from) / this.msPerPixel;
  }

  distance(x: number): number {
    return this.from + (x - this.left) * this.msPerPixel;
  }

  time(x: number): number {
    return this.scale.time(this.distance(x));
  }
}

const STEPS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21_600, 43_200];

/** Round times since the start, at least `spacing` pixels apart, and none inside a gap. */
export function ticks(frame: Frame, spacing: number): { step: number; times: number[] } {
  const least = frame.msPerPixel * spacing;
  const unit = least > 43_200_000 ? 86_400_000 : 1;
  const decade = unit * 10 ** Math.floor(Math.log10(least / unit));
  const decimal = [1, 2, 5, 10].map((n) => n * decade).find((step) => step >= least)!;
  const step = least > 1000 && unit === 1 ? 1000 * STEPS.find((s) => s * 1000 >= least)! : decimal;

  const { start, gaps } = frame.scale;
  const times: number[] = [];
  for (let x = Math.max(frame.left, frame.x(start)); x <= frame.right;) {
    const time = start + Math.ceil((frame.time(x) - start) / step - 0.01) * step;
    const gap = gaps[firstIndex(0, gaps.length, (at) => gaps[at].end > time)];
    if (gap && gap.start < time) x = Math.max(x + 1, frame.x(gap.end));
    else {
      if (frame.x(time) <= frame.right) times.push(time);
      x = Math.max(x + 1, frame.x(time) + spacing * 0.9);
    }
  }
  return { step, times };
}
