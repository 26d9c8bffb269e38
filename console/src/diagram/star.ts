import type { Placement, Point, Size, Structure } from "./layout";

type Box = Point & Size;

/** Fewer read well as a column, and more leave a ring too small to read. */
const [FEWEST, MOST] = [7, 16];
const MAX_RIM_EDGES = 3;
const ROOM = 20;
/** How far an edge between two spokes swings out from the ring. */
const SWING = 80;

/** A ring around the one node that touches every other. Null if the graph is no such star. */
export function placeStar({ nodes, edges }: Structure): Placement | null {
  const spokes = nodes.length - 1;
  if (spokes < FEWEST || spokes > MOST) return null;
  const touching = (node: number) => edges.filter(({ from, to }) => from === node || to === node);
  const hub = nodes.findIndex(
    (_, node) => new Set(touching(node).flatMap(({ from, to }) => [from, to])).size > spokes,
  );
  const rim = edges.filter(({ from, to }) => from !== hub && to !== hub);
  const straight = edges.length - rim.length;
  // A second edge on one spoke would lie on top of the first.
  if (hub < 0 || straight > spokes || rim.length > MAX_RIM_EDGES) return null;

  const ring = nodes.map((_, node) => node).filter((node) => node !== hub);
  for (const { from, to } of rim) {
    ring.splice(ring.indexOf(to), 1);
    ring.splice(ring.indexOf(from) + 1, 0, to);
  }
  if (rim.some(({ from, to }) => ring.indexOf(to) !== ring.indexOf(from) + 1)) return null;

  const around = (radius: number): Box[] =>
    nodes.map((size, node) => {
      const angle = Math.PI * (1 + (2 * ring.indexOf(node)) / spokes);
      const reach = node === hub ? 0 : radius;
      return { ...size, x: reach * Math.cos(angle), y: 0.58 * reach * Math.sin(angle) };
    });
  let radius = 320;
  while (crowded(around(radius))) radius += 10;
  const boxes = around(radius);

  const lines = edges.map(({ from, to }) => {
    const [a, b] = [boxes[from], boxes[to]];
    if (from === hub || to === hub) return [border(a, b), border(a, b), border(b, a), border(b, a)];
    const outward = { x: a.x + b.x, y: a.y + b.y };
    const [start, end] = [a, b].map((box) => border(box, along(box, outward, 1)));
    return [start, along(start, outward, SWING), along(end, outward, SWING), end];
  });
  const middle = ([a, b, c, d]: Point[]) => ({
    x: (a.x + 3 * b.x + 3 * c.x + d.x) / 8,
    y: (a.y + 3 * b.y + 3 * c.y + d.y) / 8,
  });
  const all = [...boxes, ...lines.map((line) => ({ ...middle(line), width: 110, height: 18 }))];
  const left = Math.min(...all.map(({ x, width }) => x - width / 2)) - ROOM;
  const top = Math.min(...all.map(({ y, height }) => y - height / 2)) - ROOM;
  const moved = ({ x, y }: Point) => ({ x: x - left, y: y - top });
  return {
    width: Math.max(...all.map(({ x, width }) => x + width / 2)) + ROOM - left,
    height: Math.max(...all.map(({ y, height }) => y + height / 2)) + ROOM - top,
    nodes: boxes.map(moved),
    edges: lines.map((line) => {
      const [a, b, c, d] = line.map(moved).map(({ x, y }) => `${x},${y}`);
      return { path: c === d ? `M${a}L${d}` : `M${a}C${b} ${c} ${d}`, label: moved(middle(line)) };
    }),
  };
}

function crowded(boxes: Box[]): boolean {
  const close = (a: Box, b: Box) =>
    Math.abs(a.x - b.x) < (a.width + b.width) / 2 + ROOM / 2 &&
    Math.abs(a.y - b.y) < (a.height + b.height) / 2 + ROOM / 2;
  return boxes.some((a, at) => boxes.slice(0, at).some((b) => close(a, b)));
}

/** Where a line from the box's centre to a point leaves the box. */
function border({ x, y, width, height }: Box, toward: Point): Point {
  const [dx, dy] = [toward.x - x, toward.y - y];
  const part = Math.min(width / Math.abs(dx), height / Math.abs(dy)) / 2;
  return { x: x + dx * part, y: y + dy * part };
}

function along(from: Point, way: Point, distance: number): Point {
  const part = distance / Math.hypot(way.x, way.y);
  return { x: from.x + way.x * part, y: from.y + way.y * part };
}
