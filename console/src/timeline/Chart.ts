import type { LiveSession } from "@/api/session";
import { now } from "@/lib/clock";
import { coalesce } from "@/lib/coalesce";
import { plural } from "@/lib/format";
import { Store } from "@/lib/store";
import { scheme } from "@/lib/theme";
import type { Selection } from "@/workspace/selection";
import { arrange, fittingRowHeight, heightOf, rowsAt, rowTop } from "./core/bands";
import { pick } from "./core/detail";
import type { Layout, Row, Track } from "./core/layout";
import { type Activity, findActivity, type Frame, Scale } from "./core/scale";
import { clamp } from "./core/search";
import { NONE } from "./core/table";
import { type PlacedTasks, placeTasks, type TaskRun } from "./core/tasks";
import { type Mode, Viewport, wholeFrame } from "./core/viewport";
import { paintArrows } from "./paint/arrows";
import { paintBars } from "./paint/bars";
import { Brush } from "./paint/brush";
import { paintGround, paintHeader } from "./paint/header";
import { paintGutter, paintTasks } from "./paint/lanes";
import { paintMinimap } from "./paint/minimap";
import { AXIS, GUTTER, type Marker, MARKER_LANE, type Scene, type Target } from "./paint/scene";

/** How much of the recent past "follow" shows, unless the view is already closer. */
const FOLLOWED = 30_000;

export interface ChartElements {
  /** Scrolls a spacer as tall as the lanes, under a canvas that stays put. */
  scroller: HTMLElement;
  spacer: HTMLElement;
  canvas: HTMLCanvasElement;
  minimap: HTMLCanvasElement;
  /** Marks the part in view on the minimap. */
  lens: HTMLElement;
}

/** What React knows and the chart draws. */
export interface Overlay {
  live: boolean;
  /** When the session ended, if that is known. */
  end: number | null;
  collapseIdle: boolean;
  selection: Selection | null;
  markers: readonly Marker[];
  tasks: readonly TaskRun[];
  emphasised: Track | null;
}

/** The timeline's canvas. It reads spans straight from the session, and paints only on change. */
export class Chart {
  readonly mode = new Store<Mode>("fit");
  private readonly viewport = new Viewport();
  private readonly opened = new Set<string>();
  private readonly brush: Brush;
  private readonly miniBrush: Brush;
  private readonly stops: (() => void)[];
  private scene?: Scene;
  private hovered = NONE;
  // What follows from the spans, kept until they change.
  private activity?: Activity;
  private tasks?: PlacedTasks;
  private emphasis?: Scene["emphasis"];
  private width: number;
  private request = 0;
  private timer?: ReturnType<typeof setTimeout>;

  constructor(
    private readonly session: LiveSession,
    private readonly elements: ChartElements,
    private overlay: Overlay,
  ) {
    this.width = elements.scroller.clientWidth;
    this.brush = new Brush(elements.canvas);
    this.miniBrush = new Brush(elements.minimap);
    const restyle = () => {
      this.brush.forget();
      this.miniBrush.forget();
      this.changed();
    };
    const resizing = new ResizeObserver(() => this.changed());
    resizing.observe(elements.scroller);
    elements.scroller.addEventListener("scroll", this.invalidate);
    document.fonts.addEventListener("loadingdone", restyle);
    this.stops = [
      scheme.subscribe(restyle),
      session.spanVersion.subscribe(() => {
        this.refreshActivity();
        this.changed();
      }),
      () => resizing.disconnect(),
      () => document.fonts.removeEventListener("loadingdone", restyle),
    ];
  }

  destroy(): void {
    for (const stop of this.stops) stop();
    cancelAnimationFrame(this.request);
    clearTimeout(this.timer);
  }

  update(overlay: Overlay): void {
    this.overlay = overlay;
    this.changed();
  }

  zoom(factor: number, x?: number): void {
    this.move((frame) => this.viewport.zoom(frame, this.overlay.live, factor, x));
  }

  pan(pixels: number): void {
    this.move((frame) => this.viewport.pan(frame, pixels));
  }

  fit(): void {
    this.move(() => (this.viewport.mode = "fit"));
  }

  follow(): void {
    this.move((frame) => this.viewport.follow(Math.min(frame.length, FOLLOWED)));
  }

  zoomTo(start: number, end: number): void {
    this.move(({ scale }) =>
      this.viewport.show(scale, start, end, start === end ? scale.length / 20 : undefined),
    );
  }

  /** Centre the view on a point of the minimap, from 0 to 1. */
  jump(share: number): void {
    this.move(({ scale, length }) => {
      const time = wholeFrame(scale, this.overlay.live, 0, 1).time(share);
      this.viewport.show(scale, time, time, this.viewport.mode === "fit" ? length / 4 : length);
    });
  }

  /** Pan and scroll, only as far as needed, until this time, and this span if any, is in view. */
  reveal(start: number, end: number, span = NONE): void {
    this.move((frame) => {
      if (frame.x(end) >= frame.left && frame.x(start) <= frame.right) return;
      this.viewport.show(frame.scale, start, start, frame.length);
    });
    if (span === NONE) return;
    const { layout } = this.session;
    const lane = layout.laneOf(span);
    const bandOf = () => {
      this.paint();
      return this.scene!.bands[layout.lanes.indexOf(lane)];
    };
    if (layout.row[span] >= bandOf().rows) this.opened.add(lane.agent);
    const band = bandOf();
    const { scroller } = this.elements;
    const top = rowTop(band, layout.row[span]);
    const room = scroller.clientHeight - this.scene!.header;
    scroller.scrollTop = clamp(scroller.scrollTop, top + band.rowHeight + 4 - room, top - 4);
  }

  toggleFold(agent: string): void {
    if (!this.opened.delete(agent)) this.opened.add(agent);
    this.invalidate();
  }

  /** What is drawn at a point of the canvas: a span's index, some other target, or NONE. */
  at(x: number, y: number): Target | number {
    const { scene } = this;
    if (!scene || scene.layout !== this.session.layout) return NONE;
    if (y < AXIS && x >= GUTTER) {
      const id = String(
        Math.round(clamp(scene.frame.time(x), scene.frame.scale.start, scene.frame.scale.end)),
      );
      return { kind: "moment", id, title: "", box: [x, 0, x, AXIS] };
    }
    const target = scene.targets.findLast(
      ({ box: [left, top, right, bottom], kind }) =>
        x >= left &&
        x <= right &&
        y >= top &&
        y < bottom &&
        y < scene.header === (kind === "intervention"),
    );
    if (target || x < GUTTER || y < scene.header) return target ?? NONE;
    return pick(scene.layout.spans, rowsAt(scene.bands, y - scene.shift), scene.frame, x);
  }

  hover(span: number): void {
    if (span !== this.hovered) this.invalidate();
    this.hovered = span;
  }

  private move(change: (frame: Frame) => void): void {
    change(this.frame(this.session.layout));
    this.mode.set(this.viewport.mode);
    this.invalidate();
  }

  private changed(): void {
    this.tasks = this.emphasis = undefined;
    this.invalidate();
    this.refreshMinimap();
  }

  private readonly invalidate = (): void => {
    this.request ||= requestAnimationFrame(() => {
      this.request = 0;
      this.paint();
    });
  };

  private frame(layout: Layout): Frame {
    const { spans, order } = layout;
    const { live, end, markers, tasks, collapseIdle } = this.overlay;
    const first = Math.min(
      spans.start[order[0]],
      markers[0]?.time ?? Infinity,
      tasks[0]?.start ?? Infinity,
    );
    const last = Math.max(spans.latest, markers.at(-1)?.time ?? 0, live ? now() : (end ?? 0));
    const activity = collapseIdle ? (this.activity ??= findActivity(layout)) : undefined;
    return this.viewport.frame(new Scale(first, last, activity), live, GUTTER, this.width);
  }

  private paint(): void {
    const { scroller, spacer, canvas, lens } = this.elements;
    const { markers, selection, live, emphasised } = this.overlay;
    const { layout } = this.session;
    if (layout.order.length === 0 || !canvas.isConnected) return;
    const tasks = (this.tasks ??= placeTasks(layout.spans, this.overlay.tasks));
    const header = AXIS + (markers.length > 0 ? MARKER_LANE : 0);
    const roomy = arrange(layout.lanes, tasks.brackets, this.opened);
    scroller.style.setProperty("--lanes", `${header + heightOf(roomy)}px`);
    const rowHeight = fittingRowHeight(roomy, scroller.clientHeight - header);
    const bands = arrange(layout.lanes, tasks.brackets, this.opened, rowHeight);
    spacer.style.height = `${header + heightOf(bands)}px`;
    this.width = scroller.clientWidth;
    const frame = this.frame(layout);
    this.emphasis ??= emphasised && byRow(layout, emphasised);
    const scene: Scene = {
      layout,
      frame,
      bands,
      tasks,
      markers,
      live,
      header,
      selection,
      height: scroller.clientHeight,
      shift: header - Math.round(scroller.scrollTop),
      selected: selection?.kind === "span" ? layout.spans.find(selection.id) : NONE,
      hovered: this.hovered < layout.spans.size ? this.hovered : NONE,
      emphasis: this.emphasis,
      targets: [],
    };
    this.brush.clear(frame.right, scene.height, "surface");
    for (const layer of [
      paintGround,
      paintTasks,
      paintArrows,
      paintBars,
      paintGutter,
      paintHeader,
    ]) {
      layer(this.brush, scene);
    }
    this.scene = scene;
    canvas.ariaLabel = `Timeline of ${plural(layout.spans.size, "span")} in ${plural(bands.length, "lane")}`;

    const whole = wholeFrame(frame.scale, live, 0, 100);
    const [left, right] = [frame.left, frame.right].map((x) =>
      clamp(whole.x(frame.time(x)), 0, 100),
    );
    lens.dataset.mode = this.viewport.mode;
    lens.style.left = `${left}%`;
    lens.style.width = `${right - left}%`;

    // Live bars grow. Paint again once they have grown by a visible amount.
    clearTimeout(this.timer);
    if (!live) return;
    this.timer = setTimeout(this.invalidate, clamp(frame.msPerPixel / 2, 8, 500));
    this.refreshMinimap();
  }

  /** Finding gaps reads every span, so it does not keep step with a fast stream. */
  private readonly refreshActivity = coalesce(() => {
    this.activity = undefined;
    this.invalidate();
  }, 500);

  private readonly refreshMinimap = coalesce(() => {
    const { layout } = this.session;
    const { minimap } = this.elements;
    if (layout.order.length === 0 || !minimap.isConnected) return;
    const frame = wholeFrame(this.frame(layout).scale, this.overlay.live, 0, minimap.clientWidth);
    paintMinimap(this.miniBrush, layout, this.overlay.markers, frame, minimap.clientHeight);
  }, 250);
}

function byRow(layout: Layout, track: Track): Map<Row, Track> {
  // A fresh snapshot can be shorter than the one that the track was found in.
  const known = track.filter((span) => span < layout.spans.size);
  return Map.groupBy(known, (span) => layout.laneOf(span).rows[layout.row[span]]);
}
