import { plural } from "@/lib/format";
import type { Tone } from "@/ui";
import { type Brush, TONE_COLORS } from "./brush";
import { AXIS, isSelected, type Marker, MARKER_LANE, type Scene, type Target } from "./scene";

const MARKER_SPACING = 13;
const MOST_GUIDES = 12;
/** When markers crowd together, the last of these is the one that shows. */
const URGENCY: Tone[] = ["neutral", "good", "live", "person", "warn", "bad"];

/** A dashed line down from each marker, to show what it met. With many, only the selected one. */
export function paintGuides(brush: Brush, scene: Scene): void {
  const { frame, height } = scene;
  const [from, to] = [frame.time(frame.left), frame.time(frame.right)];
  const inView = scene.markers.filter(({ time }) => time >= from && time <= to);
  brush.ctx.setLineDash([3, 3]);
  for (const { id, time, tone } of inView) {
    const selected = isSelected(scene, "intervention", id);
    if (!selected && inView.length > MOST_GUIDES) continue;
    const x = Math.round(frame.x(time)) + 0.5;
    brush.faded(selected ? 1 : 0.45, () =>
      brush.stroke(TONE_COLORS[tone], 1, (path) => {
        path.moveTo(x, 0);
        path.lineTo(x, height);
      }),
    );
  }
  brush.ctx.setLineDash([]);
}

export function paintMarkers(brush: Brush, scene: Scene): void {
  const { frame, header } = scene;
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
  let taken = frame.left;
  clusters.forEach(({ x, marker, size }, at) => {
    const color = TONE_COLORS[marker.tone];
    const selected = isSelected(scene, "intervention", marker.id);
    brush.fill(marker.tone === "warn" ? "warn-fill" : color, (path) =>
      traceShape(path, marker.shape, x, y),
    );
    if (selected) brush.stroke("ink", 1.5, (path) => path.arc(x, y, 9, 0, 2 * Math.PI));
    const title = size > 1 ? `${marker.title}, and ${plural(size - 1, "other")}` : marker.title;
    // The title goes on the right, or on the left if only there it fits.
    const wanted = brush.measure(title, "label");
    const room = Math.min(360, (clusters[at + 1]?.x ?? frame.right + 8) - x - 23);
    const before = wanted > room && wanted <= x - 12 - taken;
    const start = before ? x - 12 - wanted : x + 12;
    const used = brush.text(title, "label", color, start, y + 0.5, before ? wanted : room);
    const right = before || !used ? x + 7 : start + used;
    taken = right + 14;
    const box: Target["box"] = [Math.min(start, x - 7), AXIS, right, header];
    scene.targets.push({ kind: "intervention", id: marker.id, title, box });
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
