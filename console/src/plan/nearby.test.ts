import * as fc from "fast-check";
import { expect, test } from "vitest";
import { place } from "@/diagram/layout";
import { nearby } from "./nearby";

const plans = fc
  .array(fc.array(fc.nat(), { maxLength: 3 }), { minLength: 1, maxLength: 40, size: "max" })
  .map((all) =>
    all.map((needs, at) => ({
      id: String(at),
      depends_on: at ? [...new Set(needs.map((need) => String(need % at)))] : [],
    })),
  );
const seeded = { seed: 6, numRuns: 40 };

test("a large plan is cut to the tasks around one, in their order", async () => {
  await fc.assert(
    fc.property(plans, fc.nat(), (tasks, pick) => {
      const centre = pick % tasks.length;
      const kept = nearby(tasks, centre, 16);
      expect(kept).toHaveLength(Math.min(16, tasks.length));
      expect(kept).toContain(tasks[centre]);
      expect(kept).toEqual(tasks.filter((task) => kept.includes(task)));
    }),
    seeded,
  );
});

test("tasks are placed apart, each to the right of those that it depends on", async () => {
  await fc.assert(
    fc.property(plans, (tasks) => {
      const edges = tasks.flatMap(({ depends_on }, to) =>
        depends_on.map((id) => ({ from: Number(id), to })),
      );
      const nodes = tasks.map(() => ({ width: 100, height: 40 }));
      const placed = place({ nodes, edges, across: true, gap: 40 });
      for (const { from, to } of edges)
        expect(placed.nodes[to].x).toBeGreaterThan(placed.nodes[from].x + 100);
      const crowded = placed.nodes.filter((a) =>
        placed.nodes.some((b) => a !== b && Math.abs(a.x - b.x) < 100 && Math.abs(a.y - b.y) < 40),
      );
      expect(crowded).toEqual([]);
      expect(placed.edges.map(({ path }) => path).join()).not.toContain("NaN");
    }),
    seeded,
  );
});
