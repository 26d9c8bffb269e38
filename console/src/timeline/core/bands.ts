/** Where lanes, their rows and their tasks lie from top to bottom, in CSS pixels. */
import type { Lane, Row } from "./layout";
import { RowEnds } from "./rows";
import { clamp } from "./search";
import type { TaskRun } from "./tasks";

/** Rows grow thinner, as far as their labels allow, before the lanes have to scroll. */
const [TIGHTEST, USUAL, ROOMIEST] = [16, 24, 28];
export const TASK_ROW = 18;
const PADDING = 4;
/** Past this many, a lane's rows are drawn on top of each other until it is opened. */
const MOST_ROWS = 10;
const MOST_TASK_ROWS = 4;

export interface Band {
  lane: Lane;
  top: number;
  height: number;
  tasks: { task: TaskRun; top: number }[];
  rowsTop: number;
  rowHeight: number;
  /** The rows on screen. The last also holds any that are folded. */
  rows: number;
  foldable: boolean;
}

/** `tasks` are in order of start. One whose agent has no lane goes in the first. */
export function arrange(
  lanes: readonly Lane[],
  tasks: readonly TaskRun[],
  opened: ReadonlySet<string>,
  rowHeight = USUAL,
): Band[] {
  const agents = new Set(lanes.map((lane) => lane.agent));
  const byAgent = Map.groupBy(tasks, ({ agent }) => (agents.has(agent) ? agent : lanes[0]?.agent));
  let top = 0;
  return lanes.map((lane) => {
    const ends = new RowEnds();
    let rowsTop = top + PADDING;
    const placed = (byAgent.get(lane.agent) ?? []).map((task) => {
      const row = ends.firstFree(0, task.start);
      ends.occupy(row, task.end);
      const taskTop = top + PADDING + Math.min(row, MOST_TASK_ROWS - 1) * TASK_ROW;
      rowsTop = Math.max(rowsTop, taskTop + TASK_ROW);
      return { task, top: taskTop };
    });
    const foldable = lane.rows.length > MOST_ROWS;
    const rows = foldable && !opened.has(lane.agent) ? MOST_ROWS : lane.rows.length;
    const height = rowsTop + rows * rowHeight + PADDING - top;
    const band = { lane, top, height, tasks: placed, rowsTop, rowHeight, rows, foldable };
    top += height;
    return band;
  });
}

export const heightOf = (bands: readonly Band[]): number =>
  bands.reduce((sum, band) => sum + band.height, 0);

/** The row height at which `bands` come closest to fitting into `room`. */
export function fittingRowHeight(bands: readonly Band[], room: number): number {
  const rows = bands.reduce((sum, band) => sum + band.rows, 0);
  return clamp(bands[0].rowHeight - Math.ceil((heightOf(bands) - room) / rows), TIGHTEST, ROOMIEST);
}

export const rowTop = (band: Band, row: number): number =>
  band.rowsTop + Math.min(row, band.rows - 1) * band.rowHeight;

/** The range of a band's rows, folded ones included, that are drawn between two heights. */
export function rowRange(band: Band, top: number, bottom: number): [number, number] {
  const first = Math.max(0, Math.floor((top - band.rowsTop) / band.rowHeight));
  const last = Math.floor((bottom - band.rowsTop) / band.rowHeight);
  if (first >= band.rows || last < 0) return [0, 0];
  return [first, last >= band.rows - 1 ? band.lane.rows.length : last + 1];
}

export const rowsAt = (bands: readonly Band[], y: number): Row[] =>
  bands.flatMap((band) => band.lane.rows.slice(...rowRange(band, y, y)));
