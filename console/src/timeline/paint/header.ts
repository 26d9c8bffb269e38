import { duration, offset } from "@/lib/format";

import { ticks } from "../core/scale";
import { firstIndex } from "../core/search";
import type { Brush } from "./brush";
import { paintGuides, paintMarkers } from "./markers";
import { AXIS, GUTTER, MARKER_LANE, type Scene } from "./scene";

const TICK_SPACING = 84;

/** Left, right and length of each shortened gap that is wide enough to see. */
function gapsInView({ frame }: Scene): [number, number, number][] {
  const { gaps } = frame.scale;
  const [from, to] = [frame.time(frame.left), frame.time(frame.right)];
  return gaps
    .slice(
      firstIndex(0, gaps.length, (at) => gaps[at].end > from),
      firstIndex(0, gaps.length, (at) => gaps[at].start > to),
    )
    .map(({ start, end }): [number, number, number] => [
      Math.max(frame.left, frame.x(start)),
      Math.min(frame.right, frame.x(end)),
      end - start,
    ])
    .filter(([left, right]) => right - left >= 2);
}

/** Behind the bars: grid lines, and hatching where idle time is shortened. */
export function paintGround(brush: Brush, scene: Scene): void {
  const { frame, height } = scene;
  brush.faded(0.5, () => {
    for (const time of ticks(frame, TICK_SPACING).times)
      brush.rect("line", Math.round(frame.x(time)), 0, 1, height);
  });
  for (const [left, right] of gapsInView(scene)) {
    const width = right - left;
    brush.rect("sunken", left, 0, width, height);
    if (width < 8) continue;
    brush.stroke("line", 1, (path) => {
      for (let y = 0; y < height + width; y += 9) {
        path.moveTo(left, y);
        path.lineTo(right, y - width);
      }
    });
  }
  paintGuides(brush, scene);
}

/** Over the lanes: the axis, the lane of drift and interventions, and the present moment. */
export function paintHeader(brush: Brush, scene: Scene): void {
  const { frame, header, height, selection } = scene;
  brush.rect("surface", 0, 0, frame.right, header);
  paintAxis(brush, scene);
  if (scene.markers.length > 0) paintMarkers(brush, scene);
  brush.rect("surface", 0, 0, GUTTER, header);
  if (scene.markers.length > 0)
    brush.text("Drift and steering", "small", "ink-faint", 12, AXIS + MARKER_LANE / 2);
  for (const y of [AXIS, header]) brush.rect("line", 0, y - 1, frame.right, 1);
  brush.rect("line", GUTTER - 1, 0, 1, height);
  if (scene.live) paintPlumb(brush, scene, frame.scale.end, "accent");
  if (selection?.kind === "moment") paintPlumb(brush, scene, Number(selection.id), "ink");
}

function paintAxis(brush: Brush, scene: Scene): void {
  const { frame } = scene;
  const { step, times } = ticks(frame, TICK_SPACING);
  const gaps = gapsInView(scene);
  for (const time of times) {
    const x = Math.round(frame.x(time));
    brush.rect("line-strong", x, AXIS - 8, 1, 7);
    const text = offset(time - frame.scale.start, step);
    const end = x + 6 + brush.measure(text, "small");
    if (end > frame.right || gaps.some(([left, right]) => left < end && right > x + 4)) continue;
    brush.text(text, "small", "ink-faint", x + 4, AXIS / 2);
  }
  for (const [left, right, length] of gaps) {
    brush.rect("hover", left, 0, right - left, AXIS);
    const title = `${duration(length)} idle`;
    const text = [title, duration(length)].find(
      (text) => brush.measure(text, "small") < right - left - 4,
    );
    if (text)
      brush.text(
        text,
        "small",
        "ink-soft",
        (left + right - brush.measure(text, "small")) / 2,
        AXIS / 2,
      );
  }
}

function paintPlumb(
  brush: Brush,
  { frame, header, height }: Scene,
  time: number,
  color: string,
): void {
  const x = frame.x(time);
  if (x < frame.left) return;
  brush.rect(color, x - 0.75, header, 1.5, height);
  brush.fill(color, (path) => path.arc(x, header, 3.5, 0, 2 * Math.PI));
}
