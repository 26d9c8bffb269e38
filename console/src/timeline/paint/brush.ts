import { tokenColor } from "@/lib/theme";
import type { Tone } from "@/ui";
import { firstIndex } from "../core/search";

const FONTS = {
  small: '11px "Plex Sans", sans-serif',
  label: '500 11.5px "Plex Sans", sans-serif',
  name: '600 12px "Plex Sans", sans-serif',
};
type Font = keyof typeof FONTS;

export const TONE_COLORS: Record<Tone, string> = {
  neutral: "ink-faint",
  live: "accent",
  good: "good",
  warn: "warn",
  bad: "bad",
  person: "person",
};

/** A canvas that draws in CSS pixels, with colours named as in tokens.css. */
export class Brush {
  readonly ctx: CanvasRenderingContext2D;
  private readonly colors = new Map<string, string>();
  private readonly widths = new Map<string, number>();
  private font?: Font;

  constructor(private readonly canvas: HTMLCanvasElement) {
    this.ctx = canvas.getContext("2d", { alpha: false })!;
  }

  /** Call this when the theme or the fonts have changed. */
  forget(): void {
    this.colors.clear();
    this.widths.clear();
    this.font = undefined;
  }

  clear(width: number, height: number, color: string): void {
    const { canvas, ctx } = this;
    const [across, down] = [width, height].map((size) => Math.round(size * devicePixelRatio));
    if (canvas.width !== across || canvas.height !== down) {
      [canvas.width, canvas.height] = [across, down];
      canvas.style.height = `${height}px`;
      this.font = undefined;
    }
    ctx.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    ctx.textBaseline = "middle";
    this.rect(color, 0, 0, width + 1, height + 1);
  }

  color(token: string): string {
    let color = this.colors.get(token);
    if (!color) this.colors.set(token, (color = tokenColor(token)));
    return color;
  }

  rect(color: string, x: number, y: number, width: number, height: number): void {
    this.ctx.fillStyle = this.color(color);
    this.ctx.fillRect(x, y, width, height);
  }

  fill(color: string, trace: (path: CanvasPath) => void): void {
    this.ctx.beginPath();
    trace(this.ctx);
    this.ctx.fillStyle = this.color(color);
    this.ctx.fill();
  }

  stroke(color: string, width: number, trace: (path: CanvasPath) => void): void {
    this.ctx.beginPath();
    trace(this.ctx);
    this.ctx.strokeStyle = this.color(color);
    this.ctx.lineWidth = width;
    this.ctx.stroke();
  }

  faded(alpha: number, draw: () => void): void {
    const before = this.ctx.globalAlpha;
    this.ctx.globalAlpha = before * alpha;
    draw();
    this.ctx.globalAlpha = before;
  }

  measure(text: string, font: Font): number {
    let width = this.widths.get(font + text);
    if (width === undefined) {
      if (this.widths.size > 20_000) this.widths.clear();
      this.use(font);
      this.widths.set(font + text, (width = this.ctx.measureText(text).width));
    }
    return width;
  }

  /** Shortened to `room`, or left out if too little of it would show. Gives the width drawn. */
  text(text: string, font: Font, color: string, x: number, y: number, room = Infinity): number {
    let shown = text.slice(0, 200);
    if (this.measure(shown, font) > room) {
      // Agents' names often differ only at the end.
      const tail = font === "name" ? text.slice(-6) : "";
      const cut = (length: number) => `${text.slice(0, length).trimEnd()}…${tail}`;
      const length = firstIndex(0, shown.length, (n) => this.measure(cut(n + 1), font) > room);
      if (length < 3) return 0;
      shown = cut(length);
    }
    this.use(font);
    this.ctx.fillStyle = this.color(color);
    this.ctx.fillText(shown, x, y);
    return this.measure(shown, font);
  }

  private use(font: Font): void {
    if (this.font !== font) this.ctx.font = FONTS[(this.font = font)];
  }
}
