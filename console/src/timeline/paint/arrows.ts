import { firstIndex } from "../core/search";
import { NONE, STATUSES } from "../core/table";
import { barBox } from "./bars";
import type { Brush } from "./brush";
import type { Scene } from "./scene";

/** With more in view, arrows would hide the bars, so only the selection's are drawn. */
const MOST_SPANS = 3000;
const MOST_ARROWS = 60;
/** How many spans after a hand-off to search for the one that took over. */
const LOOK_AHEAD = 200;

type Arrow = [from: number, to: number];

/** An arrow wherever one agent passed work to another. */
export function paintArrows(brush: Brush, scene: Scene): void {
  const { layout, frame, selected } = scene;
  const { spans, order } = layout;
  const [first, last] = [frame.left, frame.right].map((x) => {
    const time = frame.time(x);
    return firstIndex(0, order.length, (at) => spans.start[order[at]] >= time);
  });

  /** By the span that it points to, where a named hand-off beats mere nesting. */
  const sources = new Map<number, number>();
  const look = (at: number) => {
    const span = order[at];
    const parent = spans.parent[span];
    if (parent !== NONE && spans.agent[parent] !== spans.agent[span] && !sources.has(span)) {
      sources.set(span, parent);
    }
    const agent = spans.handoffTo[span];
    if (agent === 0 || agent === spans.agent[span]) return;
    // A refused hand-off started nothing.
    if (STATUSES[spans.status[span]] === "error") return;
    const next = order.slice(at + 1, at + LOOK_AHEAD).find((other) => spans.agent[other] === agent);
    if (next !== undefined) sources.set(next, span);
  };
  if (last - first <= MOST_SPANS) for (let at = first; at < last; at++) look(at);
  else if (selected !== NONE) look(layout.position(order, selected));

  const arrows = Array.from(sources, ([to, from]): Arrow => [from, to]);
  if (arrows.length <= MOST_ARROWS) {
    brush.faded(scene.emphasis ? 0.2 : 0.55, () => {
      for (const arrow of arrows) paintArrow(brush, scene, arrow, "kind-handoff");
    });
  }
  for (const arrow of arrows.filter((ends) => ends.includes(selected)).slice(0, MOST_ARROWS)) {
    paintArrow(brush, scene, arrow, "ink");
  }
}

function paintArrow(brush: Brush, scene: Scene, [from, to]: Arrow, color: string): void {
  const [source, target] = [barBox(scene, from), barBox(scene, to)];
  const down = target.top > source.top;
  const x0 = Math.max(source.left + 1, Math.min(source.right - 2, target.left - 9));
  const y0 = down ? source.top + source.height : source.top;
  const [x1, y1] = [target.left - 1, target.top + target.height / 2];
  // The line must turn to the right, even when both spans start together.
  const bend = Math.min(x0, x1 - 8);
  const turn = y1 + (down ? -5 : 5);
  brush.stroke(color, 1.2, (path) => {
    path.moveTo(x0, y0);
    path.lineTo(bend, y0 + (down ? 4 : -4));
    path.lineTo(bend, turn);
    path.quadraticCurveTo(bend, y1, bend + 4, y1);
    path.lineTo(x1 - 3, y1);
  });
  brush.fill(color, (path) => {
    path.moveTo(x1 + 1, y1);
    path.lineTo(x1 - 4, y1 - 3.2);
    path.lineTo(x1 - 4, y1 + 3.2);
  });
}
