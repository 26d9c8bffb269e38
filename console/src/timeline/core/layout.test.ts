import * as fc from "fast-check";
import { expect, test } from "vitest";
import { arrange, rowsAt, rowTop } from "./bands";
import { criticalPath } from "./critical";
import { findSpans } from "./find";
import type { Layout, Track } from "./layout";
import { NONE } from "./table";
import { placeTasks } from "./tasks";
import { laidOut, ORIGIN, type Sample, samples, timeline } from "./testing";

const ids = (layout: Layout, track: Track) => track.map((span) => layout.spans.get(span).id);
const picture = (layout: Layout) =>
  layout.lanes.map((lane) => ({
    agent: lane.agent,
    failures: lane.failures,
    rows: lane.rows.map((row) => [ids(layout, row.spans), ids(layout, row.failures)]),
  }));

test("spans of a row never overlap, and a child lies below its parent", async () => {
  await fc.assert(
    fc.property(samples, (drawn) => {
      const layout = laidOut(drawn);
      const { start, end, parent } = layout.spans;
      const rows = layout.lanes.flatMap((lane) => lane.rows.map((row) => row.spans));
      expect(rows.flat()).toHaveLength(drawn.length);
      for (const row of rows) {
        row
          .slice(1)
          .forEach((span, at) => expect(start[span]).toBeGreaterThanOrEqual(end[row[at]]));
      }
      for (const span of layout.order) {
        if (parent[span] === NONE || layout.laneOf(parent[span]) !== layout.laneOf(span)) continue;
        expect(layout.row[span]).toBeGreaterThan(layout.row[parent[span]]);
      }
    }),
  );
});

test("any order of arrival, with running records first, ends in the same picture", async () => {
  const arrivals = samples.chain((drawn) =>
    fc.tuple(
      fc.constant(drawn),
      fc.shuffledSubarray(drawn),
      fc.shuffledSubarray(drawn, { minLength: drawn.length }),
    ),
  );
  await fc.assert(
    fc.property(arrivals, fc.boolean(), ([drawn, early, finals], misnamed) => {
      const running = early.map((span) => ({
        ...span,
        end: null,
        ...(misnamed && { agent: "?" }),
      }));
      const oneByOne = laidOut(...[...running, ...finals].map((span) => [span]));
      expect(picture(oneByOne)).toEqual(picture(laidOut(drawn)));
    }),
  );
});

test("spans of two traces may share an id", () => {
  const { spans } = laidOut([
    { id: "x", start: 0, end: 9 },
    { id: "x", trace: 1, start: 1, end: 8 },
    { id: "child", trace: 1, parent: "x", start: 2, end: 3 },
  ]);
  expect([0, 1].map((span) => spans.get(span).key)).toEqual(["x", "x-trace1"]);
  expect(spans.parent[spans.find("child")]).toBe(spans.find("x-trace1"));
});

test("times survive a change of origin", () => {
  const layout = laidOut([{ id: "x", start: 10, end: null }]);
  layout.spans.upsert(timeline([{ id: "x", start: 10, end: 25 }], ORIGIN - 5000));
  expect(layout.update().spans.get(0)).toMatchObject({ start: ORIGIN + 10, end: ORIGIN + 25 });
});

test("a chain 1,000 deep folds into a short lane, and every span can still be reached", () => {
  const chain = Array.from({ length: 1000 }, (_, n): Sample => ({
    id: `s${n}`,
    parent: `s${n - 1}`,
    start: n,
    end: 3000 - n,
  }));
  const { lanes } = laidOut(chain);
  const [folded] = arrange(lanes, [], new Set());
  expect(folded.rows).toBe(10);
  expect(rowsAt([folded], rowTop(folded, 999) + 1)).toHaveLength(991);
  const [opened] = arrange(lanes, [], new Set(["a"]));
  expect(rowsAt([opened], rowTop(opened, 999) + 1)).toEqual([lanes[0].rows[999]]);
});

test("the critical path takes the slower of two parallel branches", () => {
  const layout = laidOut([
    { id: "run", start: 0, end: 100 },
    { id: "plan", parent: "run", start: 0, end: 10 },
    { id: "fast", parent: "run", start: 10, end: 40 },
    { id: "fast call", parent: "fast", start: 11, end: 39 },
    { id: "slow", parent: "run", start: 10, end: 80 },
    { id: "slow call", parent: "slow", start: 11, end: 79 },
    { id: "write", parent: "run", start: 80, end: null },
  ]);
  expect(ids(layout, criticalPath(layout))).toEqual(["run", "plan", "slow", "slow call", "write"]);
});

test("find wants every word, in any field and any case", () => {
  const layout = laidOut([
    { id: "Search web", agent: "scout", start: 0, end: 1 },
    { id: "Search docs", agent: "scout", start: 1, end: 2, failed: true },
    { id: "Search mail", agent: "clerk", start: 2, end: 3 },
  ]);
  expect(ids(layout, findSpans(layout, "search SCOUT"))).toEqual(["Search web", "Search docs"]);
  expect(ids(layout, findSpans(layout, "scout error"))).toEqual(["Search docs"]);
});

test("a task takes its agent's bar, unless it has none or failed where the agent did not", () => {
  const { spans } = laidOut([
    { id: "outer", kind: "agent", task: "draft", start: 0, end: 10 },
    { id: "helper", kind: "agent", task: "draft", parent: "outer", start: 2, end: 8 },
    { id: "returned", kind: "agent", task: "check", start: 10, end: 20 },
  ]);
  const run = (id: string, status: string, start: number) => ({
    id,
    title: id,
    status,
    agent: "a",
    start: ORIGIN + start,
    end: ORIGIN + start + 10,
  });
  const tasks = [
    run("draft", "completed", 0),
    run("check", "failed", 10),
    run("send", "completed", 20),
  ];
  const { bars, brackets } = placeTasks(spans, tasks);
  expect([...bars].map(([span, { id }]) => [spans.get(span).id, id])).toEqual([
    ["outer", "draft"],
    ["returned", "check"],
  ]);
  expect(brackets.map(({ id }) => id)).toEqual(["check", "send"]);
});
