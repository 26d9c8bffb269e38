import { duration, offset, plural } from "@/lib/format";
import type { Tone } from "@/ui";
import { ticks } from "../core/scale";
import { firstIndex } from "../core/search";
import { type Brush, TONE_COLORS } from "./brush";
import { AXIS, GUTTER, isSelected, type Marker, MARKER_LANE, type Scene } from "./scene";

const TICK_SPACING = 84;
const MARKER_SPACING = 13;
const MOST_GUIDES = 12;
/** When markers crowd together, the last of these is the one that shows. */
const URGENCY: Tone[] = ["neutral", "good", "live", "person", "warn", "bad"];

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
  for (const time of times) {
    const x = Math.round(frame.x(time));
    brush.rect("line-strong", x, AXIS - 8, 1, 7);
    const text = offset(time - frame.scale.start, step);
    if (x + 6 + brush.measure(text, "small") > frame.right) continue;
    brush.text(text, "small", "ink-faint", x + 4, AXIS / 2);
  }
  for (const [left, right, length] of gapsInView(scene)) {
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

function paintPlumb(brush: Brush, { frame, height }: Scene, time: number, color: string): void {
  const x = frame.x(time);
  if (x < frame.left) return;
  brush.rect(color, x - 0.75, AXIS - 4, 1.5, height);
  brush.fill(color, (path) => path.arc(x, AXIS - 4, 3.5, 0, 2 * Math.PI));
}

function paintMarkers(brush: Brush, scene: Scene): void {
  const { frame, header, height } = scene;
  const clusters: { x: number; marker: Marker; size: number }[] = [];
  const rank = (marker: Marker) =>
    isSelected(scene, "intervention", marker.id) ? URGENCY.length : URGENCY.indexOf(marker.tone);
  for (const marker of scene.markers) {
    const x = frame.x(marker.time);
    if (x < frame.left || x > frame.right) continue;
    const last = clusters.at(-1);
    if (!last || x - last.x >= MARKER_SPACING) clusters.push({ x, marker, size: 1 });
    else {
      last.size++;
      if (rank(marker) > rank(last.marker)) last.marker = marker;
    }
  }

  const y = AXIS + MARKER_LANE / 2 - 1;
  clusters.forEach(({ x, marker, size }, at) => {
    const color = TONE_COLORS[marker.tone];
    const selected = isSelected(scene, "intervention", marker.id);
    if (selected || clusters.length <= MOST_GUIDES) {
      brush.ctx.setLineDash([3, 3]);
      brush.faded(selected ? 1 : 0.45, () =>
        brush.stroke(color, 1, (path) => {
          path.moveTo(Math.round(x) + 0.5, header - 7);
          path.lineTo(Math.round(x) + 0.5, height);
        }),
      );
      brush.ctx.setLineDash([]);
    }
    brush.fill(color, (path) => traceShape(path, marker.shape, x, y));
    if (selected) brush.stroke("ink", 1.5, (path) => path.arc(x, y, 9, 0, 2 * Math.PI));
    const title = size > 1 ? `${marker.title}, and ${plural(size - 1, "other")}` : marker.title;
    const room = Math.min(360, (clusters[at + 1]?.x ?? frame.right + 8) - x - 23);
    const used = brush.text(title, "label", color, x + 12, y + 0.5, room);
    scene.targets.push({
      kind: "intervention",
      id: marker.id,
      title,
      box: [x - 7, AXIS, x + 7 + (used && used + 5), header],
    });
  });
}

function traceShape(path: CanvasPath, shape: Marker["shape"], x: number, y: number): void {
  if (shape === "circle") return path.arc(x, y, 5, 0, 2 * Math.PI);
  const corners =
    shape === "triangle"
      ? [
          [0, -6],
          [6, 4.5],
          [-6, 4.5],
        ]
      : [
          [0, -6],
          [6, 0],
          [0, 6],
          [-6, 0],
        ];
  for (const [right, down] of corners) path.lineTo(x + right, y + down);
}
