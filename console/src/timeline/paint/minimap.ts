import { eachBar } from "../core/detail";
import type { Layout } from "../core/layout";
import type { Frame } from "../core/scale";
import { fillOf } from "./bars";
import { type Brush, TONE_COLORS } from "./brush";
import type { Marker } from "./scene";

/** The whole session in small: a stripe for each lane, and each failure from top to bottom. */
export function paintMinimap(
  brush: Brush,
  { spans, lanes }: Layout,
  markers: readonly Marker[],
  frame: Frame,
  height: number,
): void {
  brush.clear(frame.right, height, "sunken");
  const pitch = Math.min(6, (height - 8) / lanes.length);
  const thickness = Math.max(1, pitch - 1);
  const failures = new Set<number>();
  lanes.forEach((lane, index) => {
    const top = (height - pitch * lanes.length) / 2 + index * pitch + 1;
    // Each pixel takes the colour of its innermost span, and is then drawn once.
    const fills = new Array<string | undefined>(Math.ceil(frame.right));
    for (const row of lane.rows) {
      eachBar(spans, row.spans, frame, (span, left, right) => {
        fills.fill(fillOf(spans, span), Math.floor(left), Math.ceil(right + 0.01));
      });
      eachBar(spans, row.failures, frame, (_, __, right) => failures.add(Math.round(right)));
    }
    for (let left = 0, right = 1; left < fills.length; right++) {
      if (right < fills.length && fills[right] === fills[left]) continue;
      const fill = fills[left];
      if (fill) brush.rect(fill, left, top, right - left, thickness);
      left = right;
    }
  });
  for (const marker of markers)
    brush.rect(TONE_COLORS[marker.tone], frame.x(marker.time) - 1.5, 0, 3, 4);
  for (const x of failures) brush.rect("bad-fill", x - 1, 0, 2, height);
}
