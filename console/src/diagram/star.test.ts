import { expect, test } from "vitest";
import { placeStar } from "./star";

const CARD = { width: 184, height: 70 };

function star(spokes: number, ...more: { from: number; to: number }[]) {
  const edges = Array.from({ length: spokes }, (_, at) => ({ from: 0, to: at + 1 }));
  const nodes = Array.from({ length: spokes + 1 }, () => CARD);
  return { nodes, edges: [...edges, ...more], across: true, gap: 50 };
}

test.each([7, 9, 12, 13, 16])("%i spokes are all inside, and none covers another", (spokes) => {
  const { nodes, edges, width, height } = placeStar(star(spokes, { from: 6, to: 2 }))!;
  const boxes = [...nodes, edges.at(-1)!.label];
  expect(boxes.every(({ x, y }) => x > 0 && x < width && y > 0 && y < height)).toBe(true);
  for (const [at, a] of nodes.entries()) {
    const over = nodes.filter(
      (b) => Math.abs(a.x - b.x) < CARD.width && Math.abs(a.y - b.y) < CARD.height,
    );
    expect(over).toEqual([nodes[at]]);
  }
});

test("other shapes are left to the layered layout", () => {
  expect(placeStar(star(3))).toBeNull();
  expect(placeStar(star(8, { from: 1, to: 0 }))).toBeNull();
  expect(placeStar({ ...star(8), edges: star(7, { from: 7, to: 8 }).edges })).toBeNull();
});
