import { RowEnds } from "./rows";
import { firstIndex } from "./search";
import { NONE, type SpanTable, withRoom } from "./table";

/** Spans in order of start. Within a row they don't overlap, so their ends are in order too. */
export type Track = number[];

export interface Row {
  spans: Track;
  /** Kept apart and drawn last, so that no zoom level can merge one away. */
  failures: Track;
}

export class Lane {
  rows: Row[] = [];
  size = 0;
  failures = 0;
  ends = new RowEnds();

  constructor(readonly agent: string) {}
}

/**
 * Gives each span a lane, by its agent, and the first free row below its parent's.
 *
 * A span's place depends only on those that start before it. So an update takes back the spans
 * from the earliest change on and places them again: its cost follows what arrived.
 */
export class Layout {
  readonly order: Track = [];
  /** In order of first appearance. */
  lanes: Lane[] = [];
  row = new Int32Array();
  private readonly laneBySpan: (Lane | undefined)[] = [];
  private readonly laneByAgent = new Map<number, Lane>();

  constructor(readonly spans: SpanTable) {}

  laneOf(span: number): Lane {
    return this.laneBySpan[span]!;
  }

  /** Where a span is in `track`, or else where the first one that starts later is. */
  position(track: Track, span: number): number {
    const { start } = this.spans;
    let at = firstIndex(0, track.length, (index) => start[track[index]] >= start[span]);
    while (at < track.length && track[at] !== span && start[track[at]] === start[span]) at++;
    return at;
  }

  update(): this {
    const { spans, order } = this;
    const { start, end, changedFrom } = spans;
    if (changedFrom === Infinity) return this;
    spans.changedFrom = Infinity;
    this.row = withRoom(this.row, spans.size);

    const placed = order.length;
    const moving = order.splice(firstIndex(0, placed, (at) => start[order[at]] >= changedFrom));
    for (let at = moving.length - 1; at >= 0; at--) this.takeBack(moving[at]);
    this.lanes = this.lanes.filter((lane) => lane.size > 0);
    for (const lane of this.laneByAgent.values()) {
      while (lane.rows.at(-1)?.spans.length === 0) lane.rows.pop();
      lane.ends = new RowEnds(lane.rows.map((row) => end[row.spans[row.spans.length - 1]]));
    }

    for (let span = placed; span < spans.size; span++) {
      moving.push(span);
      this.laneBySpan.push(undefined);
    }
    // Of two that start together, the outer one goes first.
    const { parent, kind } = spans;
    moving.sort(
      (a, b) =>
        start[a] - start[b] ||
        end[b] - end[a] ||
        Number(parent[a] === b) - Number(parent[b] === a) ||
        kind[a] - kind[b],
    );
    for (const span of moving) this.place(span);
    return this;
  }

  private place(span: number): void {
    const { spans } = this;
    const agent = spans.agent[span];
    let lane = this.laneByAgent.get(agent);
    if (!lane) this.laneByAgent.set(agent, (lane = new Lane(spans.names.values[agent])));
    if (lane.size++ === 0) this.lanes.push(lane);

    const parent = spans.parent[span];
    const nested = parent !== NONE && this.laneBySpan[parent] === lane;
    const row = lane.ends.firstFree(nested ? this.row[parent] + 1 : 0, spans.start[span]);
    lane.ends.occupy(row, spans.end[span]);
    lane.rows[row] ??= { spans: [], failures: [] };
    lane.rows[row].spans.push(span);
    if (spans.failed(span)) {
      lane.rows[row].failures.push(span);
      lane.failures++;
    }
    this.row[span] = row;
    this.laneBySpan[span] = lane;
    this.order.push(span);
  }

  private takeBack(span: number): void {
    const lane = this.laneOf(span);
    const row = lane.rows[this.row[span]];
    row.spans.pop();
    lane.size--;
    if (row.failures.at(-1) === span) {
      row.failures.pop();
      lane.failures--;
    }
    this.laneBySpan[span] = undefined;
  }
}
