import * as fc from "fast-check";
import { expect, test } from "vitest";
import { eachBar, pick } from "./detail";
import { findActivity, Frame, Scale, ticks } from "./scale";
import { NONE } from "./table";
import { laidOut, ORIGIN, type Sample, samples } from "./testing";
import { Viewport } from "./viewport";

const HOUR = 3_600_000;
const plain = (length: number) => new Scale(ORIGIN, ORIGIN + length);

const withApproval = laidOut([
  { id: "run", kind: "agent", start: 0, end: HOUR + 30_000 },
  { id: "think", kind: "llm", parent: "run", start: 0, end: 20_000 },
  { id: "http", kind: "other", parent: "think", start: 0, end: 1 },
  { id: "send", parent: "run", start: 20_000, end: HOUR + 20_000 },
  { id: "ask", kind: "human", parent: "send", start: 20_000, end: HOUR + 20_000 },
  { id: "close", kind: "llm", parent: "run", start: HOUR + 20_000, end: HOUR + 30_000 },
]);
const collapsed = new Scale(ORIGIN, ORIGIN + HOUR + 30_000, findActivity(withApproval));

test("at any zoom, every span in view lies under a bar", async () => {
  await fc.assert(
    fc.property(
      samples,
      fc.nat(2000),
      fc.integer({ min: 10, max: 40_000 }),
      (drawn, from, length) => {
        const { spans, lanes } = laidOut(drawn);
        const frame = new Frame(plain(3000), from, length, 0, 200);
        const tracks = lanes.flatMap((lane) =>
          lane.rows.flatMap((row) => [row.spans, row.failures]),
        );
        for (const track of tracks) {
          const bars: number[][] = [];
          eachBar(spans, track, frame, (_, left, right) => bars.push([left, right]));
          for (const span of track) {
            const [left, right] = [frame.x(spans.start[span]), frame.x(spans.end[span])];
            if (right <= 0 || left >= 200) continue;
            expect(bars.some((bar) => bar[0] <= left && bar[1] >= right)).toBe(true);
          }
        }
      },
    ),
  );
});

test("100,000 spans make at most a bar a pixel, and the one failure can be picked", () => {
  const many = Array.from({ length: 100_000 }, (_, n): Sample => ({
    id: `s${n}`,
    start: n,
    end: n + 1,
    failed: n === 61_803,
  }));
  const { spans, lanes } = laidOut(many);
  const frame = new Frame(plain(100_000), 0, 100_000, 0, 1000);
  let bars = 0;
  eachBar(spans, lanes[0].rows[0].spans, frame, () => bars++);
  expect(bars).toBeLessThanOrEqual(1000);
  expect(pick(spans, lanes[0].rows, frame, 619)).toBe(61_803);
  expect(pick(spans, lanes[0].rows, frame, 1020)).toBe(NONE);
});

test("a wait for a person is collapsed, and a long model call is not", () => {
  expect(collapsed.gaps).toEqual([{ start: ORIGIN + 20_000, end: ORIGIN + HOUR + 20_000 }]);
  expect(collapsed.length).toBe(33_000);
});

test("time and distance are inverses", async () => {
  await fc.assert(
    fc.property(fc.integer({ min: -HOUR, max: 2 * HOUR }), (time) => {
      expect(collapsed.time(collapsed.distance(ORIGIN + time))).toBeCloseTo(ORIGIN + time, 2);
    }),
  );
});

test("ticks are round, spaced, and outside gaps", () => {
  const { step, times } = ticks(new Frame(collapsed, 0, collapsed.length, 0, 1000), 100);
  expect(step).toBe(5000);
  expect(times.map((time) => (time - ORIGIN) / 1000)).toEqual([0, 5, 10, 15, 20, 3620, 3625, 3630]);
});

test("zooming keeps the time under the pointer, and zooming far out fits", () => {
  const viewport = new Viewport();
  const frame = () => viewport.frame(collapsed, false, 100, 1100);
  const before = frame().time(400);
  viewport.zoom(frame(), false, 0.1, 400);
  expect(frame().time(400)).toBeCloseTo(before, 2);
  viewport.zoom(frame(), false, 20, 400);
  expect(viewport.mode).toBe("fit");
});

test("following keeps the present in place, until a pan", () => {
  const viewport = new Viewport();
  viewport.follow(1000);
  const at = (length: number) => viewport.frame(plain(length), true, 0, 1000);
  expect(at(9000).x(Infinity)).toBeCloseTo(at(5000).x(Infinity));
  viewport.pan(at(5000), -10);
  expect(at(9000).from).toBe(at(5000).from);
});
