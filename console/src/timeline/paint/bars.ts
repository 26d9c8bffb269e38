import { duration } from "@/lib/format";
import { rowRange, rowTop } from "../core/bands";
import { eachBar } from "../core/detail";
import type { Row, Track } from "../core/layout";
import { KINDS, NONE, type SpanTable, STATUSES } from "../core/table";
import type { Brush } from "./brush";
import { isSelected, type Scene } from "./scene";
import { traceCross, traceStar, traceWrench } from "./signs";

interface Bar {
  span: number;
  left: number;
  top: number;
  width: number;
  height: number;
}

/** Anything narrower is a sliver, which may merge with its neighbours. */
const NARROWEST_BAR = 8;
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
  "bad-soft": "ink",
};
/** So that a state can be read without its colour. */
const SIGNS: Record<string, string | undefined> = {
  error: "× ",
  lost: "Lost: ",
  cancelled: "Cancelled: ",
  waiting: "Waiting: ",
};

export function fillOf(spans: SpanTable, span: number, width = 0): string {
  const fill = STATUS_FILLS[STATUSES[spans.status[span]]] ?? KIND_FILLS[spans.kind[span]];
  // A failure spreads to the long spans around it. They must not outshout its cause.
  const quiet = fill === "bad-fill" && width > 60 && KIND_FILLS[spans.kind[span]] in INKS;
  return quiet ? "bad-soft" : fill;
}

const barHeight = ({ bands: [{ rowHeight }] }: Scene): number =>
  rowHeight - (rowHeight < 20 ? 2 : 4);

/** The spans in view, then the failures over them, then the selection. */
export function paintBars(brush: Brush, scene: Scene): void {
  const { emphasis } = scene;
  brush.faded(emphasis ? 0.22 : 1, () => paintTracks(brush, scene, (row) => row.spans, 2));
  if (emphasis) paintTracks(brush, scene, (row) => emphasis.get(row), 3);
  paintTracks(brush, scene, (row) => row.failures, 4);
  if (scene.hovered !== scene.selected) outline(brush, scene, scene.hovered, "ink-faint", 1);
  outline(brush, scene, scene.selected, "ink", 2);
  for (const [span, task] of scene.tasks.bars) {
    if (isSelected(scene, "task", task.id)) outline(brush, scene, span, "accent", 2);
  }
}

/** A span's bar on the canvas, cut to a little more than the view. */
export function barBox(scene: Scene, span: number) {
  const { layout, frame, bands, shift } = scene;
  const band = bands[layout.lanes.indexOf(layout.laneOf(span))];
  const left = Math.max(frame.left - 8, frame.x(layout.spans.start[span]));
  const right = Math.min(frame.right + 8, frame.x(layout.spans.end[span]));
  return { left, right, top: rowTop(band, layout.row[span]) + shift + 1, height: barHeight(scene) };
}

function paintTracks(
  brush: Brush,
  scene: Scene,
  trackOf: (row: Row) => Track | undefined,
  thinnest: number,
): void {
  const { frame, shift } = scene;
  const { spans } = scene.layout;
  const height = barHeight(scene);
  /** Narrow bars by fill, as runs of left, top and right. */
  const slivers = new Map<string, number[]>();
  const wide: Bar[] = [];

  for (const band of scene.bands) {
    const [first, last] = rowRange(band, scene.header - shift, scene.height - shift);
    for (let row = first; row < last; row++) {
      const track = trackOf(band.lane.rows[row]);
      if (!track?.length) continue;
      const top = rowTop(band, row) + shift + 1;
      const folded = band.rows < band.lane.rows.length && row >= band.rows - 1;
      eachBar(spans, track, frame, (span, from, to) => {
        const left = Math.round(Math.max(from, frame.left - 4));
        const right = Math.max(left + thinnest, Math.round(Math.min(to, frame.right + 4)));
        if (right - left >= NARROWEST_BAR && !folded) {
          wide.push({ span, left, top, width: right - left - 1, height });
          return;
        }
        const fill = fillOf(spans, span);
        let runs = slivers.get(fill);
        if (!runs) slivers.set(fill, (runs = []));
        const n = runs.length;
        if (runs[n - 2] === top && left >= runs[n - 3] && left <= runs[n - 1]) {
          runs[n - 1] = Math.max(runs[n - 1], right);
        } else runs.push(left, top, right);
      });
    }
  }

  for (const bar of wide) paintBar(brush, scene, bar);
  for (const [fill, runs] of slivers) {
    // Slivers are drawn shorter than bars, but a failure stands out above and below them.
    const inset = fill === "bad-fill" ? -1 : 2;
    brush.ctx.fillStyle = brush.color(fill);
    for (let at = 0; at < runs.length; at += 3) {
      brush.ctx.fillRect(
        runs[at],
        runs[at + 1] + inset,
        runs[at + 2] - runs[at],
        height - 2 * inset,
      );
    }
  }
}

function paintBar(brush: Brush, scene: Scene, { span, left, top, width, height }: Bar): void {
  const { spans } = scene.layout;
  const fill = fillOf(spans, span, width);
  const ink = INKS[fill] ?? "on-accent";
  brush.fill(fill, (path) => path.roundRect(left, top, width, height, Math.min(3, width / 4)));
  if (width < 13) return;

  const title = scene.tasks.bars.get(span)?.title ?? spans.names.values[spans.name[span]];
  const name = (SIGNS[STATUSES[spans.status[span]]] ?? "") + title;
  const x = Math.max(left, scene.frame.left) + 5;
  const y = top + height / 2 + 0.5;
  const room = left + width - x - 3;
  // Half a model's name says less than its sign.
  const hopeless =
    room < (spans.failed(span) ? 44 : 32) ||
    (fill === "kind-llm" && room < Math.min(60, brush.measure(name, "label")));
  const used = hopeless ? 0 : brush.text(name, "label", ink, x, y, room);
  if (used === 0) {
    const middle = left + width / 2;
    if (spans.failed(span)) brush.stroke(ink, 1.5, (path) => traceCross(path, middle, y - 0.5));
    else if (fill === "kind-llm") brush.fill(ink, (path) => traceStar(path, middle, y - 0.5));
    else if (fill === "kind-tool")
      brush.stroke(ink, 1.7, (path) => traceWrench(path, middle, y - 0.5));
  } else if (spans.end[span] !== Infinity && room - used >= 52) {
    brush.text(duration(spans.end[span] - spans.start[span]), "small", ink, x + used + 7, y);
  }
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
