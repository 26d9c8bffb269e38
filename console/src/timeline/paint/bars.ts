import { duration } from "@/lib/format";
import { ROW, rowRange, rowTop } from "../core/bands";
import { eachBar } from "../core/detail";
import type { Row, Track } from "../core/layout";
import { KINDS, NONE, type SpanTable, STATUSES } from "../core/table";
import type { Brush } from "./brush";
import type { Scene } from "./scene";

const HEIGHT = ROW - 4;
const NARROWEST_LABEL = 30;
const KIND_FILLS = KINDS.map((kind) => `kind-${kind}`);
const STATUS_FILLS: Partial<Record<(typeof STATUSES)[number], string>> = {
  error: "bad-fill",
  lost: "bad-fill",
  waiting: "warn-fill",
  cancelled: "line-strong",
};
const INKS: Record<string, string | undefined> = {
  "kind-agent": "ink",
  "kind-other": "ink",
  "line-strong": "ink",
  "warn-fill": "hull",
};
/** So that a state can be read without its colour. */
const SIGNS: Record<string, string | undefined> = {
  error: "× ",
  lost: "Lost: ",
  cancelled: "Cancelled: ",
  waiting: "Waiting: ",
};

export const fillOf = (spans: SpanTable, span: number): string =>
  STATUS_FILLS[STATUSES[spans.status[span]]] ?? KIND_FILLS[spans.kind[span]];

/** The spans in view, then the failures over them, then the selection. */
export function paintBars(brush: Brush, scene: Scene): void {
  const { emphasis } = scene;
  brush.faded(emphasis ? 0.22 : 1, () => paintTracks(brush, scene, (row) => row.spans, 1.5));
  if (emphasis) paintTracks(brush, scene, (row) => emphasis.get(row), 3);
  paintTracks(brush, scene, (row) => row.failures, 4);
  if (scene.hovered !== scene.selected) outline(brush, scene, scene.hovered, "ink-faint", 1);
  outline(brush, scene, scene.selected, "ink", 2);
}

/** A span's bar on the canvas, cut to a little more than the view. */
export function barBox({ layout, frame, bands, shift }: Scene, span: number) {
  const band = bands[layout.lanes.indexOf(layout.laneOf(span))];
  const left = Math.max(frame.left - 8, frame.x(layout.spans.start[span]));
  const right = Math.min(frame.right + 8, frame.x(layout.spans.end[span]));
  return { left, right, top: rowTop(band, layout.row[span]) + shift + 2, height: HEIGHT };
}

function paintTracks(
  brush: Brush,
  scene: Scene,
  trackOf: (row: Row) => Track | undefined,
  thinnest: number,
): void {
  const { frame, shift } = scene;
  const { spans } = scene.layout;
  /** For each fill: left, top and width of each bar. */
  const bars = new Map<string, number[]>();
  const labels: [span: number, left: number, top: number, width: number][] = [];

  for (const band of scene.bands) {
    const [first, last] = rowRange(band, scene.header - shift, scene.height - shift);
    for (let row = first; row < last; row++) {
      const track = trackOf(band.lane.rows[row]);
      if (!track?.length) continue;
      const top = rowTop(band, row) + shift + 2;
      const folded = band.rows < band.lane.rows.length && row >= band.rows - 1;
      eachBar(spans, track, frame, (span, from, to) => {
        const left = Math.max(from, frame.left - 4);
        const width = Math.max(
          thinnest,
          Math.min(to, frame.right + 4) - left - (to - from > 5 ? 1 : 0),
        );
        const fill = fillOf(spans, span);
        let list = bars.get(fill);
        if (!list) bars.set(fill, (list = []));
        // A bar that touches the one before it, in a dense or folded row, only lengthens it.
        const n = list.length;
        if (list[n - 2] === top && left >= list[n - 3] && left <= list[n - 3] + list[n - 1]) {
          list[n - 1] = Math.max(list[n - 1], left + width - list[n - 3]);
        } else list.push(left, top, width);
        if (width >= NARROWEST_LABEL && !folded) labels.push([span, left, top, width]);
      });
    }
  }

  for (const [fill, list] of bars) {
    brush.ctx.fillStyle = brush.color(fill);
    for (let at = 0; at < list.length; at += 3) {
      if (list[at + 2] < 10) brush.ctx.fillRect(list[at], list[at + 1], list[at + 2], HEIGHT);
      else
        brush.fill(fill, (path) => path.roundRect(list[at], list[at + 1], list[at + 2], HEIGHT, 3));
    }
  }
  for (const label of labels) paintLabel(brush, scene, ...label);
}

function paintLabel(
  brush: Brush,
  { layout, frame }: Scene,
  span: number,
  left: number,
  top: number,
  width: number,
): void {
  const { spans } = layout;
  const ink = INKS[fillOf(spans, span)] ?? "on-accent";
  const name = (SIGNS[STATUSES[spans.status[span]]] ?? "") + spans.names.values[spans.name[span]];
  const x = Math.max(left, frame.left) + 6;
  const y = top + HEIGHT / 2 + 0.5;
  const room = left + width - x - 3;
  const used = brush.text(name, "label", ink, x, y, room);
  if (spans.end[span] === Infinity || room - used < 52) return;
  brush.text(duration(spans.end[span] - spans.start[span]), "small", ink, x + used + 7, y);
}

function outline(brush: Brush, scene: Scene, span: number, color: string, weight: number): void {
  if (span === NONE) return;
  const { left, right, top, height } = barBox(scene, span);
  if (right < left) return;
  const width = Math.max(2, right - left - 1);
  brush.stroke("surface", 1, (path) =>
    path.roundRect(left - 0.5, top - 0.5, width + 1, height + 1, 3),
  );
  const out = 1 + weight / 2;
  brush.stroke(color, weight, (path) =>
    path.roundRect(left - out, top - out, width + 2 * out, height + 2 * out, 4.5),
  );
}
