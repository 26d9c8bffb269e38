import type { Layout, Track } from "./layout";
import { NONE } from "./table";

/** Clocks that round to the millisecond make consecutive spans seem to overlap. */
const SLACK = 1;

/**
 * The spans that decided how long the session took, in order of start.
 *
 * From the end of each span, go back through its children: the one that ended last, then the one
 * that ended last before that one began, and so on. Speeding up any other span gains nothing.
 */
export function criticalPath({ spans, order }: Layout): Track {
  const { start, end, parent } = spans;
  const children = Map.groupBy(order, (span) => parent[span]);
  const critical = new Uint8Array(spans.size);
  const parents = [NONE];
  for (const outer of parents) {
    const latestFirst = (children.get(outer) ?? []).sort(
      (a, b) => end[b] - end[a] || start[a] - start[b],
    );
    let limit = Infinity;
    for (const span of latestFirst) {
      const slack = Math.min(SLACK, (end[span] - start[span]) / 10);
      if (end[span] - slack > limit) continue;
      critical[span] = 1;
      limit = start[span];
      if (children.has(span)) parents.push(span);
    }
  }
  return order.filter((span) => critical[span]);
}
