import { Frame, type Scale } from "./scale";
import { clamp } from "./search";

export type Mode = "fit" | "follow" | "free";

/** The least that can fill the screen, in milliseconds. */
const CLOSEST = 0.05;
/** A session that has only just begun is given room to grow into. */
const YOUNG = 8000;
const MARGIN = 0.015;
const AHEAD = 0.04;

/** Which part of the session is in view: all of it, its latest part, or a part that stays put. */
export class Viewport {
  mode: Mode = "fit";
  /** A time, not a distance, so that the view holds still when gaps before it change. */
  private start = 0;
  private length = 1;

  frame(scale: Scale, live: boolean, left: number, right: number): Frame {
    const { mode, start, length } = this;
    if (mode === "fit") return wholeFrame(scale, live, left, right);
    const from = mode === "follow" ? scale.length - length * (1 - AHEAD) : scale.distance(start);
    return new Frame(scale, from, length, left, right);
  }

  /** A factor above 1 zooms out. What is under `x` stays there; without one, following goes on. */
  zoom(frame: Frame, live: boolean, factor: number, x?: number): void {
    const length = Math.max(CLOSEST, frame.length * factor);
    if (length >= wholeFrame(frame.scale, live, 0, 1).length) this.mode = "fit";
    else if (x === undefined && live && this.mode !== "free") this.follow(length);
    else {
      const anchor = frame.distance(x ?? (frame.left + frame.right) / 2);
      this.place(frame.scale, anchor - ((anchor - frame.from) * length) / frame.length, length);
    }
  }

  pan(frame: Frame, pixels: number): void {
    this.place(frame.scale, frame.from + pixels * frame.msPerPixel, frame.length);
  }

  follow(length: number): void {
    this.mode = "follow";
    this.length = length;
  }

  /** Put a stretch of time in the middle: zoomed to fill the view, unless `length` is given. */
  show(scale: Scale, start: number, end: number, length?: number): void {
    const [from, to] = [scale.distance(start), scale.distance(Math.min(end, scale.end))];
    length ??= Math.max(CLOSEST, (to - from) * 1.3);
    this.place(scale, (from + to - length) / 2, length);
  }

  /** Never so far that the session leaves the screen. */
  private place(scale: Scale, from: number, length: number): void {
    this.mode = "free";
    this.length = length;
    this.start = scale.time(clamp(from, -length * 0.8, scale.length - length * 0.2));
  }
}

export function wholeFrame(scale: Scale, live: boolean, left: number, right: number): Frame {
  const room = live ? YOUNG - (scale.end - scale.start) : 0;
  const length = Math.max(CLOSEST, scale.length + Math.max(0, room));
  return new Frame(
    scale,
    -length * MARGIN,
    length * (1 + MARGIN + (live ? AHEAD : MARGIN)),
    left,
    right,
  );
}
