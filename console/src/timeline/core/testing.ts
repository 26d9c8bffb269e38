/** Spans for the tests of this folder. */
import * as fc from "fast-check";
import type { Schema } from "@/api/client";
import { Layout } from "./layout";
import { SpanTable } from "./table";

fc.configureGlobal({ seed: 1, numRuns: 200 });

export const ORIGIN = 1_800_000_000_000;

export interface Sample {
  id: string;
  start: number;
  end: number | null;
  parent?: string;
  trace?: number;
  agent?: string;
  task?: string;
  kind?: Schema["SpanKind"];
  failed?: boolean;
}

export function timeline(samples: Sample[], origin = ORIGIN): Schema["Timeline"] {
  const column = <T>(value: (sample: Sample) => T) => samples.map(value);
  const shift = ORIGIN - origin;
  return {
    cursor: 0,
    complete: false,
    origin_ms: origin,
    trace_ids: { 0: "trace0", 1: "trace1" },
    columns: {
      span_id: column((s) => s.id),
      parent_id: column((s) => s.parent ?? ""),
      trace: column((s) => s.trace ?? 0),
      name: column((s) => s.id),
      kind: column((s) => s.kind ?? "tool"),
      agent: column((s) => s.agent ?? "a"),
      status: column((s) => (s.end === null ? "running" : s.failed ? "error" : "ok")),
      start: column((s) => s.start + shift),
      end: column((s) => (s.end === null ? null : s.end + shift)),
      task_id: column((s) => s.task ?? ""),
      handoff_to: column(() => ""),
    },
  };
}

/** A layout that is brought up to date after each batch. */
export function laidOut(...batches: Sample[][]): Layout {
  const layout = new Layout(new SpanTable());
  for (const batch of batches) {
    layout.spans.upsert(timeline(batch));
    layout.update();
  }
  return layout;
}

/** Spans that start at distinct times, each perhaps the child of an earlier one. */
export const samples = fc
  .array(
    fc.record({
      wait: fc.integer({ min: 1, max: 40 }),
      length: fc.option(fc.oneof(fc.nat(5), fc.nat(400))),
      parent: fc.nat(60),
      agent: fc.constantFrom("a", "b"),
      failed: fc.boolean(),
    }),
    { minLength: 1, maxLength: 60, size: "max" },
  )
  .map((drawn) => {
    let start = 0;
    return drawn.map(({ wait, length, parent, ...rest }, index): Sample => {
      start += wait;
      const end = length === null ? null : start + length;
      return { ...rest, id: `s${index}`, start, end, parent: parent < index ? `s${parent}` : "" };
    });
  });
