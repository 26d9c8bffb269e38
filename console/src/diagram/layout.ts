import { type EdgeLabel, Graph, type GraphLabel, layout, type NodeLabel } from "@dagrejs/dagre";

export interface Point {
  x: number;
  y: number;
}
export interface Size {
  width: number;
  height: number;
}

/** All that a layout depends on. An edge names its ends by their places in `nodes`, and those with `slack` are the ones to stretch. */
export interface Structure {
  nodes: Size[];
  edges: { from: number; to: number; label?: Size; slack?: boolean }[];
  across: boolean;
  /** The room between one rank and the next. */
  gap: number;
}

export interface Placement extends Size {
  /** Centres. */
  nodes: Point[];
  edges: { path: string; label: Point }[];
}

const MARGIN = 20;
const ARROWHEAD = 7;

export function place({ nodes, edges, across, gap }: Structure): Placement {
  const graph = new Graph<GraphLabel, NodeLabel, EdgeLabel>({ multigraph: true });
  graph.setGraph({
    rankdir: across ? "LR" : "TB",
    ranksep: gap,
    nodesep: 14,
    edgesep: 10,
    marginx: MARGIN,
    marginy: MARGIN,
  });
  nodes.forEach((size, index) => graph.setNode(`n${index}`, { ...size }));
  edges.forEach(({ from, to, label, slack }, index) =>
    graph.setEdge(
      `n${from}`,
      `n${to}`,
      { ...label, labelpos: "c", weight: slack ? 1 : 3 },
      `e${index}`,
    ),
  );
  layout(graph);

  const { width = 0, height = 0 } = graph.graph();
  const [axis, side] = across ? (["x", "y"] as const) : (["y", "x"] as const);
  const found = nodes.map((_, index) => graph.node(`n${index}`) as Point);
  // A layout is as good in the mirror. Take the one that keeps more of each rank in its order.
  const ranks = [...Map.groupBy(found, (point) => point[axis]).values()];
  const rises = ranks.flatMap((rank) =>
    rank.slice(1).map((point, at) => Math.sign(point[side] - rank[at][side])),
  );
  const mirrored = rises.reduce((a, b) => a + b, 0) < 0;
  const turn = ({ x, y }: Point): Point =>
    !mirrored ? { x, y } : across ? { x, y: height - y } : { x: width - x, y };
  const centres = found.map(turn);
  /** The middle of the side of a node that faces a point. */
  const port = (node: number, toward: Point): Point => {
    const { x, y } = centres[node];
    const half = nodes[node][across ? "width" : "height"] / 2;
    const reach = toward[axis] > centres[node][axis] ? half : -half;
    return across ? { x: x + reach, y } : { x, y: y + reach };
  };
  return {
    width,
    height,
    nodes: centres,
    edges: edges.map(({ from, to, label, slack }, index) => {
      const edge = graph.edge(`n${from}`, `n${to}`, `e${index}`);
      const bends = edge.points!.slice(1, -1).map(turn);
      // Every other bend lies between two ranks, where only a label needs the line to pass.
      const kept = label ? bends : bends.filter((_, at) => at % 2 === 1);
      const points = [port(from, bends[0]), ...kept, port(to, bends.at(-1)!)];
      const [a, b] = points.slice(-2);
      const midway = { x: (a.x + b.x) / 2, y: (a.y + b.y) / 2 };
      return {
        path: curve(points, across, gap, slack),
        label: label ? turn(edge as Point) : midway,
      };
    }),
  };
}

/** Passes each point along the direction of flow, and turns only in the room between ranks. */
function curve(points: Point[], across: boolean, gap: number, late = false): string {
  const [along, aside] = across ? (["x", "y"] as const) : (["y", "x"] as const);
  const at = (main: number, cross: number) => (across ? `${main},${cross}` : `${cross},${main}`);
  let path = `M${at(points[0][along], points[0][aside])}`;
  points.slice(1).forEach((end, index) => {
    const start = points[index];
    const last = index === points.length - 2;
    const way = Math.sign(end[along] - start[along]);
    // The last stretch is straight, for the arrowhead.
    const stop = end[along] - (last ? way * ARROWHEAD : 0);
    const room = Math.abs(stop - start[along]);
    const turn = Math.min(room, gap * 1.5);
    const lead =
      index === 0 ? (last && late ? room - turn : 0) : last ? room - turn : (room - turn) / 2;
    const [from, middle, to] = [0, 0.5, 1].map((part) => start[along] + way * (lead + turn * part));
    path += `L${at(from, start[aside])}C${at(middle, start[aside])} ${at(middle, end[aside])} ${at(to, end[aside])}`;
    path += `L${at(end[along], end[aside])}`;
  });
  return path;
}
