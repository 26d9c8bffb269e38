/** Level of detail: the work of drawing or picking a row follows its pixels, not its spans. */
import type { Row, Track } from "./layout";
import type { Frame } from "./scale";
import { firstIndex } from "./search";
import { NONE, type SpanTable } from "./table";

/** Spans narrower than this many pixels are merged with their neighbours. */
const CELL = 2;
/** How far from a bar the pointer may be. */
const REACH = 4;

/** Calls `bar` for each span of one row that is in view, or for the first of a merged cell. */
export function eachBar(
  spans: SpanTable,
  track: Track,
  frame: Frame,
  bar: (span: number, left: number, right: number) => void,
  [left, right] = [frame.left, frame.right],
): void {
  const { start, end } = spans;
  const { scale } = frame;
  // Cells are fixed to the scale, not the screen, so that panning does not make them shimmer.
  const cell = 2 ** Math.ceil(Math.log2(CELL * frame.msPerPixel));
  const wide = (span: number) =>
    (frame.x(end[span]) - frame.x(start[span])) * frame.msPerPixel >= cell;
  const first = scale.time(Math.floor(frame.distance(left) / cell) * cell);
  const last = frame.time(right);

  let at = firstIndex(0, track.length, (index) => end[track[index]] >= first);
  while (at < track.length && start[track[at]] <= last) {
    const span = track[at];
    let next = at + 1;
    if (!wide(span)) {
      const edge = scale.time((Math.floor(scale.distance(start[span]) / cell) + 1) * cell);
      if (start[track[next]] < edge) {
        next = firstIndex(next, track.length, (index) => start[track[index]] >= edge);
        // Only the last span that starts in a cell can reach out of it.
        if (wide(track[next - 1])) next--;
      }
    }
    bar(span, frame.x(start[span]), frame.x(end[track[next - 1]]));
    at = next;
  }
}

/** The span drawn at `x` in these rows, or NONE. A failure wins, as it does on screen. */
export function pick(spans: SpanTable, rows: readonly Row[], frame: Frame, x: number): number {
  let [found, nearest] = [NONE, Infinity];
  const search = (track: Track, advantage: number) =>
    eachBar(
      spans,
      track,
      frame,
      (span, left, right) => {
        const away = Math.max(left - x, x - right, 0);
        if (away <= REACH && away - advantage <= nearest)
          [found, nearest] = [span, away - advantage];
      },
      [x - REACH, x + REACH],
    );
  for (const row of rows) {
    search(row.spans, 0);
    search(row.failures, REACH / 2);
  }
  return found;
}
