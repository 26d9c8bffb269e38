import { count, plural } from "@/lib/format";
import { toneOf } from "@/ui";
import { type Band, TASK_ROW } from "../core/bands";
import { type Brush, TONE_COLORS } from "./brush";
import { GUTTER, isSelected, type Scene } from "./scene";

const inView = ({ bands, shift, header, height }: Scene): Band[] =>
  bands.filter((band) => band.top + shift < height && band.top + band.height + shift > header);

/** A titled bracket over the work done for each task that has no bar of its own. */
export function paintTasks(brush: Brush, scene: Scene): void {
  const { frame, shift } = scene;
  for (const band of inView(scene)) {
    for (const { task, top } of band.tasks) {
      const left = Math.max(frame.left - 2, frame.x(task.start));
      const right = Math.min(frame.right + 2, frame.x(task.end) - 1);
      if (right < left - 1) continue;
      const [y, width] = [top + shift, Math.max(2, right - left)];
      const tone = toneOf(task.status);
      const color = tone === "good" ? "ink-soft" : TONE_COLORS[tone];
      if (isSelected(scene, "task", task.id)) {
        brush.rect("accent-wash", left, band.top + shift, width, band.height - 1);
      }
      const middle = y + TASK_ROW / 2 - 1;
      const used =
        width > 40 ? brush.text(task.title, "small", color, left + 7, middle, width - 12) : 0;
      const rule = left + (used && used + 12);
      brush.faded(0.55, () => {
        brush.rect(color, left, middle - 4, 1, 9);
        brush.rect(color, rule, middle, Math.max(0, left + width - rule), 1);
        if (task.end !== Infinity) brush.rect(color, left + width - 1, middle - 4, 1, 9);
      });
      scene.targets.push({
        kind: "task",
        id: task.id,
        title: task.title,
        box: [left, y, left + width, y + TASK_ROW],
      });
    }
  }
}

/** The agents' names, which stay in view while their lane is, and the lines between lanes. */
export function paintGutter(brush: Brush, scene: Scene): void {
  const { frame, shift, header, height } = scene;
  brush.rect("surface", 0, 0, GUTTER, height);
  for (const band of inView(scene)) {
    const { lane } = band;
    const [top, bottom] = [band.top + shift, band.top + band.height + shift];
    const y = Math.min(Math.max(top, header) + Math.min(15, band.height / 2), bottom - 12);
    if (isSelected(scene, "agent", lane.agent))
      brush.rect("accent-wash", 0, top, GUTTER, band.height);
    if (band !== scene.bands.at(-1)) brush.rect("line", 0, bottom - 1, frame.right, 1);

    const failed = lane.failures > 0 ? `${count(lane.failures)} failed` : "";
    const roomy = bottom - y >= 25;
    const mark = failed && !roomy ? 14 : 0;
    const used = brush.text(lane.agent, "name", "ink", 12, y, GUTTER - 20 - mark);
    if (mark) brush.text("×", "name", "bad", 17 + used, y);
    if (roomy && failed) brush.text(failed, "small", "bad", 12, y + 15, GUTTER - 20);
    else if (roomy) brush.text(plural(lane.size, "step"), "small", "ink-faint", 12, y + 15);
    scene.targets.push({
      kind: "agent",
      id: lane.agent,
      title: lane.agent,
      box: [0, top, GUTTER, bottom],
    });

    if (!band.foldable) continue;
    const hidden = lane.rows.length - band.rows;
    const title = hidden ? `Unfold ${plural(hidden, "row")}` : "Fold rows";
    const at = hidden ? bottom - 4 - band.rowHeight / 2 : y + 36;
    brush.text(title, "label", "accent", 12, at, GUTTER - 16);
    scene.targets.push({
      kind: "fold",
      id: lane.agent,
      title,
      box: [0, at - 9, GUTTER, at + 9],
    });
  }
}
