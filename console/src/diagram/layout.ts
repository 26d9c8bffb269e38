import { type EdgeLabel, Graph, type GraphLabel, layout, type NodeLabel } from "@dagrejs/dagre";

export interface Point {
  x: number;
  y: number;
}
export interface Size {
  width: number;
  height: number;
}

/** All that a layout depends on. An edge names its ends by their places in `nodes`. */
export interface Structure {
  nodes: Size[];
  edges: { from: number; to: number; label?: Size }[];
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
  edges.forEach(({ from, to, label }, index) =>
    graph.setEdge(`n${from}`, `n${to}`, { ...label, labelpos: "c" }, `e${index}`),
  );
  layout(graph);

  const centres = nodes.map((_, index) => graph.node(`n${index}`) as Point);
  const axis = across ? "x" : "y";
  /** The middle of the side of a node that faces a point. */
  const port = (node: number, toward: Point): Point => {
    const { x, y } = centres[node];
    const half = nodes[node][across ? "width" : "height"] / 2;
    const reach = toward[axis] > centres[node][axis] ? half : -half;
    return across ? { x: x + reach, y } : { x, y: y + reach };
  };
  return {
    width: graph.graph().width ?? 0,
    height: graph.graph().height ?? 0,
    nodes: centres.map(({ x, y }) => ({ x, y })),
    edges: edges.map(({ from, to, label }, index) => {
      const bends = graph.edge(`n${from}`, `n${to}`, `e${index}`).points!.slice(1, -1);
      const middle = graph.edge(`n${from}`, `n${to}`, `e${index}`) as Point;
      // Every other bend lies between two ranks, where only a label needs the line to pass.
      const kept = label ? bends : bends.filter((_, at) => at % 2 === 1);
      const points = [port(from, bends[0]), ...kept, port(to, bends.at(-1)!)];
      return { path: curve(points, across, gap), label: { x: middle.x, y: middle.y } };
    }),
  };
}

/** Passes each point along the direction of flow, and turns only in the room between ranks. */
function curve(points: Point[], across: boolean, gap: number): string {
  const [along, aside] = across ? (["x", "y"] as const) : (["y", "x"] as const);
  const at = (main: number, cross: number) => (across ? `${main},${cross}` : `${cross},${main}`);
  let path = `M${at(points[0][along], points[0][aside])}`;
  points.slice(1).forEach((end, index) => {
    const start = points[index];
    const distance = end[along] - start[along];
    const turn = Math.sign(distance) * Math.min(Math.abs(distance), gap * 1.5);
    const last = index === points.length - 2;
    const from = last
      ? end[along] - turn
      : index === 0
        ? start[along]
        : start[along] + (distance - turn) / 2;
    const [middle, to] = [from + turn / 2, from + turn];
    path += `L${at(from, start[aside])}C${at(middle, start[aside])} ${at(middle, end[aside])} ${at(to, end[aside])}`;
    if (!last) path += `L${at(end[along], end[aside])}`;
  });
  return path;
}
