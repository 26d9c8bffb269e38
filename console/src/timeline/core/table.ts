import type { Schema } from "@/api/client";

export const KINDS = ["agent", "llm", "tool", "handoff", "human", "other"] as const;
export const STATUSES = ["running", "waiting", "ok", "error", "cancelled", "lost"] as const;
export const NONE = -1;

/** Distinct strings, each stored once and known by number. */
class Names {
  readonly values: string[] = [];
  private readonly numbers = new Map<string, number>();

  add(value: string): number {
    let number = this.numbers.get(value);
    if (number === undefined) this.numbers.set(value, (number = this.values.push(value) - 1));
    return number;
  }
}

/** A span's row of the table, for code that is not in a hot loop. */
export interface Span {
  index: number;
  /** What a selection calls it: its id, then its trace's id if two spans share the first. */
  key: string;
  id: string;
  traceId: string;
  name: string;
  agent: string;
  taskId: string;
  handoffTo: string;
  kind: Schema["SpanKind"];
  status: Schema["SpanStatus"];
  start: number;
  end: number;
}

/** `array`, or a longer copy if it has no room for `size` values. */
export function withRoom<A extends Float64Array | Int32Array | Uint8Array>(
  array: A,
  size: number,
): A {
  if (size <= array.length) return array;
  const grown = new (array.constructor as new (length: number) => A)(Math.ceil(size * 1.5));
  grown.set(array);
  return grown;
}

/** A session's spans as columns. A span is its index, which never changes. */
export class SpanTable {
  size = 0;
  /** Epoch milliseconds. The end is Infinity while the span runs. */
  start = new Float64Array();
  end = new Float64Array();
  /** Indexes of KINDS and STATUSES. */
  kind = new Uint8Array();
  status = new Uint8Array();
  /** NONE for a root, and until the parent arrives. */
  parent = new Int32Array();
  /** Numbers of `names`, in which 0 is the empty string. */
  name = new Int32Array();
  agent = new Int32Array();
  task = new Int32Array();
  handoffTo = new Int32Array();
  private trace = new Int32Array();
  readonly names = new Names();
  /** The spans that are still running or waiting. */
  readonly open = new Set<number>();
  /** The latest time at which anything started or ended. */
  latest = -Infinity;
  /** Spans that start before this are where they were when it was last reset. */
  changedFrom = Infinity;

  private readonly ids: string[] = [];
  private readonly byKey = new Map<string, number>();
  private readonly orphans = new Map<string, number[]>();

  constructor() {
    this.names.add("");
  }

  /** Add or replace spans, in any order. */
  upsert({ columns, origin_ms, trace_ids }: Schema["Timeline"]): void {
    const known = this.size;
    this.reserve(known + columns.span_id.length);
    const indexes = columns.span_id.map((id, at) => {
      const index = this.claim(id, trace_ids[columns.trace[at]]);
      const start = origin_ms + columns.start[at];
      const end = Math.max(start, origin_ms + (columns.end[at] ?? Infinity));
      const agent = this.names.add(columns.agent[at]);
      const handoffTo = this.names.add(columns.handoff_to[at]);
      const failed = this.failed(index);
      this.status[index] = STATUSES.indexOf(columns.status[at]);

      if (index >= known) this.changeFrom(start);
      else if (
        // A different origin can round the same time differently.
        Math.abs(start - this.start[index]) > 0.001 ||
        agent !== this.agent[index] ||
        handoffTo !== this.handoffTo[index] ||
        failed !== this.failed(index)
      ) {
        this.changeFrom(Math.min(start, this.start[index]));
      } else if (end !== this.end[index]) this.changeFrom(Math.min(end, this.end[index]));

      if (index >= known || Math.abs(start - this.start[index]) > 0.001) this.start[index] = start;
      this.end[index] = Math.max(end, this.start[index]);
      this.kind[index] = KINDS.indexOf(columns.kind[at]);
      this.name[index] = this.names.add(columns.name[at]);
      this.task[index] = this.names.add(columns.task_id[at]);
      this.agent[index] = agent;
      this.handoffTo[index] = handoffTo;
      this.latest = Math.max(this.latest, end === Infinity ? start : end);
      if (end === Infinity) this.open.add(index);
      else this.open.delete(index);
      return index;
    });
    indexes.forEach((index, at) => index >= known && this.link(index, columns.parent_id[at]));
  }

  failed(index: number): boolean {
    const status = STATUSES[this.status[index]];
    return status === "error" || status === "lost";
  }

  /** The index of the span with this `Span.key`, or NONE. */
  find(key: string): number {
    return this.byKey.get(key) ?? NONE;
  }

  locate(id: string, traceId: string): number {
    const index = this.find(id);
    if (index === NONE || this.names.values[this.trace[index]] === traceId) return index;
    return this.find(`${id}-${traceId}`);
  }

  get(index: number): Span {
    const { values } = this.names;
    const id = this.ids[index];
    const traceId = values[this.trace[index]];
    return {
      index,
      key: this.find(id) === index ? id : `${id}-${traceId}`,
      id,
      traceId,
      name: values[this.name[index]],
      agent: values[this.agent[index]],
      taskId: values[this.task[index]],
      handoffTo: values[this.handoffTo[index]],
      kind: KINDS[this.kind[index]],
      status: STATUSES[this.status[index]],
      start: this.start[index],
      end: this.end[index],
    };
  }

  private changeFrom(time: number): void {
    this.changedFrom = Math.min(this.changedFrom, time);
  }

  private claim(id: string, traceId: string): number {
    const index = this.locate(id, traceId);
    if (index !== NONE) return index;
    this.byKey.set(this.byKey.has(id) ? `${id}-${traceId}` : id, this.size);
    this.ids.push(id);
    this.trace[this.size] = this.names.add(traceId);
    this.parent[this.size] = NONE;
    return this.size++;
  }

  /** Join a new span to its parent, and to the children that came before it. */
  private link(index: number, parentId: string): void {
    const traceId = this.names.values[this.trace[index]];
    const parent = parentId ? this.locate(parentId, traceId) : NONE;
    if (parent !== index) this.parent[index] = parent;
    if (parentId && parent === NONE) {
      const key = parentId + traceId;
      if (!this.orphans.get(key)?.push(index)) this.orphans.set(key, [index]);
    }
    if (this.orphans.size === 0) return;
    const key = this.ids[index] + traceId;
    for (const child of this.orphans.get(key) ?? []) {
      this.parent[child] = index;
      this.changeFrom(this.start[child]);
    }
    this.orphans.delete(key);
  }

  private reserve(size: number): void {
    for (const column of ["start", "end"] as const) this[column] = withRoom(this[column], size);
    for (const column of ["kind", "status"] as const) this[column] = withRoom(this[column], size);
    this.trace = withRoom(this.trace, size);
    for (const column of ["parent", "name", "agent", "task", "handoffTo"] as const) {
      this[column] = withRoom(this[column], size);
    }
  }
}
